"""The ssh key that a person makes on their profile page."""

import uuid
from dataclasses import replace

import pytest

from portal.logins import unix_users
from queues.access import acting
from queues.backends.slurm.connect import text_backend
from queues.collector import cycle
from queues.scheduler.backend import NotConnected
from tests.queues.scheduler.test_transports import ssh_that  # noqa: F401
from tests.support.api import Api


@pytest.fixture
def bob(cluster, slurm, as_):
    cluster.settings.options["act_as"] = "ssh"
    slurm.add_job(user="bob")
    browser = as_("bob")
    browser.send("/profile/keys/alpha/")
    return browser


@pytest.mark.parametrize("by", ["page", "token"])
def test_a_refused_key_is_tried_again_when_its_owner_asks_but_not_by_workers_alone(
    bob,
    cluster,
    ssh_that,  # noqa: F811
    tmp_path,
    by,
):
    logins = tmp_path / "logins"
    note = f'case "$*" in *"-l bob"*) echo "$*" >> {logins};; esac'
    ssh_that(f"{note}; echo 'Permission denied (publickey).' >&2; exit 255")
    vars(cluster.settings)["backend"] = text_backend(
        runtime_dir=tmp_path / "run", ssh="portal@login", act_as="ssh"
    )
    program, job = Api(bob.user), cluster.jobs.get()
    for tries in (1, 2):
        if by == "page":
            bob.send("/jobs/actions/", verb="cancel", job=job.pk, batch=uuid.uuid4())
        else:
            with bob.workers():
                program.client.post(f"/api/v1/clusters/alpha/jobs/{job.job_id}/cancel")
        assert len(logins.read_text().splitlines()) == tries
        with pytest.raises(NotConnected, match="Install the key"):
            acting.backend_for(bob.user, cluster, "bob").read_file("log", 1)
    assert logins.read_text().count("BatchMode=yes") == 2


@pytest.mark.parametrize("slip", [{}, {"local:bob": "carol"}])
def test_a_slip_in_the_rule_for_unix_users_loses_no_key(bob, cluster, settings, slip):
    key, right = bob.visit("/profile/").text("#key-alpha"), settings.CLUSTERS["alpha"]
    settings.CLUSTERS["alpha"] = replace(right, unix_users=slip)
    unix_users.link_everyone()
    assert not cluster.unix_users.exclude(sealed_key="").exists()
    settings.CLUSTERS["alpha"] = right
    unix_users.link_everyone()
    cycle.collect(cluster)
    assert bob.visit("/profile/").all("#key-alpha") == [key]
