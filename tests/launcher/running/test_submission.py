from dataclasses import replace

import pytest
from django.db import OperationalError

from launcher import tasks
from launcher.models import Run
from launcher.running import lifecycle, submission
from queues.clusters import worker_slots
from queues.db import leases
from queues.models import AuditEntry
from queues.scheduler.backend import Unreachable
from queues.scheduler.submissions import Outcome, SubmitResult

TIMEOUT = SubmitResult(outcome=Outcome.UNKNOWN, message="Socket timed out on send/recv operation")


def test_a_run_becomes_a_job_in_its_own_directory(run, advance, slurm):
    assert advance() == Run.State.QUEUED
    (sent,) = slurm.submissions
    assert sent.directory == f"/home/ines/nodeglass/runs/node-check-{run.tag}"
    assert slurm.all_jobs[run.job_id].name == sent.name
    assert [file.path for file in sent.files] == ["node_check.py", "job.sh"]


def test_a_repeated_message_makes_no_second_job(advance, slurm):
    for _ in range(3):
        advance()
    assert len(slurm.submissions) == 1


def test_two_workers_that_both_read_a_ready_run_send_it_once(run, slurm):
    for copy in (Run.objects.get(), Run.objects.get()):
        submission.send(copy)
    assert len(slurm.submissions) == 1


def test_a_lost_message_is_made_up_for(run, slurm, monkeypatch, django_capture_on_commit_callbacks):
    monkeypatch.setitem(tasks.advance_run.app.conf, "task_always_eager", True)
    with django_capture_on_commit_callbacks(execute=True):
        tasks.follow_runs()
    assert len(slurm.submissions) == 1


def test_after_a_timeout_the_job_is_found_not_sent_again(run, advance, slurm):
    slurm.receipts = [(TIMEOUT, True)]
    assert advance() == Run.State.UNCONFIRMED
    assert advance(minutes=10) == Run.State.QUEUED
    assert list(slurm.all_jobs) == [run.job_id]


def test_a_job_that_came_and_went_is_found_in_accounting(run, advance, slurm):
    slurm.receipts = [(TIMEOUT, True)]
    advance()
    slurm.forget_job(slurm.last_id, state="FAILED", exit_code=2)
    assert [advance(minutes=10) for _ in range(3)][-1] == Run.State.FAILED
    assert len(slurm.submissions) == 1


@pytest.mark.parametrize(("version", "code"), [("24.11.5", None), ("25.11.0", 9)])
def test_an_exit_code_that_sacct_may_have_cut_is_not_known(run, advance, slurm, version, code):
    slurm.about = replace(slurm.about, version=version)
    advance()
    slurm.forget_job(slurm.last_id, state="FAILED", exit_code=9, is_exit_code_in_doubt=True)
    assert [advance(minutes=10) for _ in range(3)][-1] == Run.State.FAILED
    assert Run.objects.get().exit_code == code


def test_without_accounting_its_log_proves_that_it_ran(run, advance, slurm):
    slurm.about = replace(slurm.about, has_accounting=False)
    slurm.receipts = [(TIMEOUT, False)]
    advance()
    slurm.files[run.log_path] = ""
    assert [advance(minutes=10) for _ in range(3)][-1] == Run.State.UNKNOWN
    assert len(slurm.submissions) == 1


def test_it_is_sent_again_only_once_no_copy_can_arrive(advance, slurm):
    slurm.receipts = [(TIMEOUT, False)]
    for _ in range(10):
        advance(minutes=1)
    assert len(slurm.submissions) == 1
    assert [advance(minutes=1) for _ in range(2)][-1] == Run.State.QUEUED
    assert len(slurm.all_jobs) == 1


def test_the_wait_begins_when_sbatch_has_stopped_trying(advance, slurm, wait):
    submit, slurm.receipts = slurm.submit, [(TIMEOUT, False)]
    slurm.submit = lambda sent: (wait(minutes=2), submit(sent))[1]
    assert {advance(minutes=1) for _ in range(10)} == {Run.State.UNCONFIRMED}


def test_an_sbatch_that_outlives_its_worker_is_waited_for_until_its_credential_expires(
    run, advance, slurm
):
    submit = slurm.submit

    def dies(sent):
        slurm.submit = submit
        raise SystemExit

    slurm.submit = dies
    with pytest.raises(SystemExit):
        advance()
    for _ in range(7):  # three commands of a minute each, and most of the credential's five
        advance(minutes=1)
    late = slurm.add_job(name=run.job_name)
    assert (advance(), run.job_id, slurm.submissions) == (Run.State.QUEUED, late.job_id, [])


def test_it_is_never_sent_again_while_slurm_cannot_be_asked(run, advance, slurm):
    slurm.receipts = [(TIMEOUT, False)]
    advance()
    slurm.go_down()
    assert {advance(hours=1) for _ in range(5)} == {Run.State.UNCONFIRMED}
    assert "does not answer" in run.trouble


def test_after_an_outage_it_has_to_be_missing_for_a_while_to_be_sent_again(advance, slurm):
    slurm.receipts = [(TIMEOUT, False)]
    advance()
    advance()
    slurm.go_down()
    advance(hours=1)
    slurm.come_back()
    assert [advance(), advance()] == [Run.State.UNCONFIRMED] * 2


def test_sending_again_is_bounded(advance, slurm):
    slurm.receipts = [(TIMEOUT, False)] * 10
    assert [advance(minutes=6) for _ in range(15)][-1] == Run.State.REFUSED
    assert len(slurm.submissions) == submission.MAX_SENDS


def test_a_worker_that_dies_after_sbatch_leaves_one_job(advance, slurm):
    submit = slurm.submit

    def dies(sent):
        submit(sent)
        raise SystemExit

    slurm.submit = dies
    with pytest.raises(SystemExit):
        advance()
    assert advance(minutes=10) == Run.State.QUEUED
    assert len(slurm.all_jobs) == 1


def test_slurms_refusal_is_on_the_form_with_what_was_typed(run, advance, slurm, web):
    slurm.receipts = [
        (SubmitResult(outcome=Outcome.REJECTED, message="sbatch: error: <QOSMax>"), False)
    ]
    advance()
    page = web.get(run.get_absolute_url(), follow=True).text
    assert "sbatch: error: &lt;QOSMax&gt;" in page
    assert 'value="8 MB"' in page
    assert 'name="token" value="t"' not in page


def test_a_cluster_that_cannot_be_reached_refuses(run, advance, slurm):
    slurm.failures["submit"] = Unreachable("ssh failed")
    assert (advance(), run.message) == (Run.State.REFUSED, "ssh failed")


def test_a_hung_cluster_holds_only_its_share_of_the_workers(run, slurm):
    for slot in range(worker_slots.FOR_ACTING):
        leases._take(f"act alpha {slot}")
    lifecycle.advance(run.pk)
    assert not slurm.submissions


def test_cancelled_before_it_is_sent_it_is_never_sent(run, advance, slurm, web):
    web.post(f"/runs/{run.pk}/change/", {"action": "cancel"})
    assert advance() == Run.State.CANCELLED
    assert not slurm.submissions


@pytest.mark.parametrize("receipts", [[], [(TIMEOUT, True)], [(TIMEOUT, False)]])
def test_cancelled_after_it_is_sent_it_leaves_no_job(run, advance, slurm, web, receipts):
    slurm.receipts = list(receipts)
    advance()
    web.post(f"/runs/{run.pk}/change/", {"action": "cancel"})
    assert [advance(minutes=6) for _ in range(3)][-1] == Run.State.CANCELLED
    assert {job.state for job in slurm.all_jobs.values()} <= {"CANCELLED"}
    assert len(slurm.submissions) == 1


def test_a_database_that_fails_after_sbatch_delays_the_run_no_longer(run, advance, slurm):
    submit = slurm.submit

    def then_fails(sent):
        submit(sent)
        raise OperationalError("No space left on device")

    slurm.submit = then_fails
    with pytest.raises(OperationalError):
        advance()
    assert (advance(), run.trouble) == (Run.State.QUEUED, "")
    assert AuditEntry.objects.get(action="submit").target == str(run.job_id)


def test_a_sender_that_wakes_up_late_does_not_undo_what_happened_since(run, slurm):
    def overtaken(sent):
        Run.objects.update(state=Run.State.SUCCEEDED)
        return SubmitResult(outcome=Outcome.REJECTED, may_pass_later=True)

    slurm.submit = overtaken
    lifecycle.advance(run.pk)
    assert Run.objects.get().state == Run.State.SUCCEEDED


def test_a_job_that_is_accepted_after_it_was_given_up_on_is_kept(run, advance, slurm):
    submit = slurm.submit
    slurm.submit = lambda sent: Run.objects.update(state=Run.State.PLANNED) and submit(sent)
    assert [advance(), advance()] == [Run.State.QUEUED] * 2
    assert len(slurm.submissions) == 1


def test_a_searcher_that_wakes_up_late_does_not_have_it_sent_a_third_time(advance, slurm):
    slurm.receipts = [(TIMEOUT, False)]
    advance()
    advance()
    late = Run.objects.get()
    assert [advance(minutes=11), advance()][-1] == Run.State.QUEUED
    slurm.find = lambda *_, **__: None  # what it had heard before it slept
    submission.confirm(late)
    advance()
    assert len(slurm.all_jobs) == 1


def test_a_searcher_that_wakes_up_late_does_not_give_up_on_the_next_sbatch(advance, slurm):
    slurm.receipts = [(TIMEOUT, False)] * 2
    advance()
    advance()
    late = Run.objects.get()
    assert [advance(minutes=11), advance()] == [Run.State.PLANNED, Run.State.UNCONFIRMED]
    submission.confirm(late)
    assert (advance(), len(slurm.submissions)) == (Run.State.UNCONFIRMED, 2)


def test_a_cluster_with_a_long_timeout_is_waited_for_longer(cluster, advance, slurm):
    cluster.settings.options["timeout_s"] = 600
    slurm.receipts = [(TIMEOUT, False)]
    assert {advance(minutes=10) for _ in range(6)} == {Run.State.UNCONFIRMED}
    assert [advance(minutes=10) for _ in range(2)][-1] == Run.State.QUEUED
