"""An action is sent once, and can be asked for again when it applies again."""

import pytest

from queues.models import AuditEntry
from queues.scheduler.backend import BackendError
from tests.support.fake import now


@pytest.mark.parametrize("since", ["nothing", "collected", "forgotten"])
def test_back_shows_what_was_done(cluster, slurm, ask, collect, since):
    slurm.add_job(job_id=1)
    question = ask("cancel")
    cluster.refresh_asked_at = now()
    cluster.save()
    question.confirm()
    if since == "collected":
        collect()
    elif since == "forgotten":
        cluster.jobs.all().delete()
    for page in (question.back(), question.confirm()):
        assert (page.response.status_code, page.text("h1")) == (200, "Cancel: done")
    assert slurm.acted == ["cancel 1"]
    assert AuditEntry.objects.filter(action="ask to cancel").count() == 1


def test_the_same_thing_can_be_asked_for_again_once_it_applies_again(slurm, ask):
    slurm.add_job(job_id=1, priority=5)
    ask("hold").confirm()
    ask("release").confirm()
    question = ask("hold")
    assert question.page.text("#earlier").endswith("Hold: done")
    question.confirm()
    assert slurm.acted == ["hold 1", "release 1", "hold 1"]


def test_what_was_refused_can_be_tried_again(slurm, ask):
    slurm.add_job(job_id=1)
    slurm.failures["act"] = BackendError("No.")
    ask("cancel").confirm()
    slurm.come_back()
    question = ask("cancel")
    assert question.page.text("#earlier").endswith("Cancel: refused")
    assert question.confirm().text("h1") == "Cancel: done"
