import uuid

import pytest

from launcher.models import Run, Sweep
from launcher.running import dispatch, lifecycle
from portal.doctor import clusters
from queues.access import keys
from queues.models import AuditEntry, UnixUser
from queues.scheduler.backend import BackendError
from tests.support.pages import Page

FORM = "/benchmarks/node-check/"
FILLED = {
    "cluster": "alpha",
    "partition": "main",
    "account": "ml",
    "qos": "normal",
    "action": "submit",
}
FILLED |= {"memory": "1G", "time": "5m", "seconds": 1, "disk": "8M"}


def test_a_run_is_sent_as_its_owner_into_their_home_and_audited(slurm, as_):
    as_("bob").send(FORM, **FILLED)
    assert {user for user, _ in slurm.acted_as} == {"bob"}
    assert slurm.submissions[0].directory.startswith("/home/bob/nodeglass/runs/")
    found = as_("dana").visit("/admin/audit/?q=SUBMIT+bob")
    assert found.column("Unix user", "#audit-table") == ["bob on alpha"]


def test_acting_is_off_until_it_is_configured(cluster, slurm, as_):
    cluster.settings.options.clear()
    slurm.add_node("n1")
    slurm.add_job(job_id=1, on="n1", user="bob", directory="/scratch")
    bob = as_("bob")
    assert "not set up to act" in Page(bob.send(FORM, **FILLED)).text("#preview")
    assert not bob.visit("/clusters/alpha/jobs/1/").all("#verbs, #output")
    bob.send("/jobs/actions/", verb="cancel", job=cluster.jobs.get().pk, batch=uuid.uuid4())
    assert not {"submit", "act", "read_file"} & set(slurm.calls)


@pytest.mark.parametrize("change", ["disabled", "support", "relinked"])
def test_a_right_taken_away_stops_what_was_not_yet_sent(slurm, as_, change):
    bob = as_("bob")
    bob.post(FORM, FILLED)
    if change == "relinked":
        UnixUser.objects.update(name="carol")
    else:
        bob.user.is_active, bob.user.role = (
            change != "disabled",
            "support" if change == "support" else "user",
        )
        bob.user.save()
    lifecycle.advance(*dispatch.release_runs(Sweep.objects.get().pk))
    assert (Run.objects.get().state, slurm.submissions) == ("refused", [])


def test_output_is_read_as_its_owner_and_by_nobody_else(slurm, as_):
    slurm.add_node("n1")
    slurm.add_job(job_id=1, on="n1", user="bob", directory="/scratch")
    slurm.files["/scratch/slurm-1.out"] = "loss 0.3"
    seen = {}
    for who in ("bob", "alice", "dana"):
        as_(who).visit("/clusters/alpha/jobs/1/")
        seen[who] = as_(who).visit("/clusters/alpha/jobs/1/").all("#log")
    assert seen == {"bob": ["loss 0.3"], "alice": [], "dana": []}
    assert {user for user, _ in slurm.acted_as} == {"bob"}
    assert AuditEntry.objects.filter(action="read output").count() == 1


def test_a_users_key_is_made_on_request_and_stored_sealed(cluster, slurm, as_, settings):
    cluster.settings.options["act_as"] = "ssh"
    bob = as_("bob")
    assert "First make your key" in bob.visit(FORM).text("#preview")
    bob.send("/profile/keys/alpha/")
    assert bob.visit("/profile/").text("#key-alpha").startswith("restrict ssh-ed25519 ")
    bob.send(FORM, **FILLED)
    _, private = slurm.acted_as[0]
    assert "BEGIN OPENSSH PRIVATE KEY" in private
    assert private.splitlines()[3] not in str(list(UnixUser.objects.values()))
    settings.SEALING_KEY = "another"
    with pytest.raises(BackendError, match="cannot be opened"):
        keys.private_key(UnixUser.objects.get())


def test_an_admin_drains_a_node_as_themselves_with_a_reason(slurm, as_):
    slurm.add_node("n1")
    dana, url, batch = as_("dana"), "/clusters/alpha/change/drain/n1/", uuid.uuid4()
    assert "required" in Page(dana.send(url, reason=" ", batch=batch)).text(".error")
    for _ in range(2):
        answer = dana.send(url, reason="fan\r\n2", batch=batch)
    assert dana.visit(answer.url).text("h1") == "Drain: done"
    assert (slurm.acted, slurm.acted_as) == (["drain n1 fan 2"], [("dana", "")])
    assert AuditEntry.objects.get(action="ask to drain").address == "127.0.0.1"
    assert AuditEntry.objects.get(action="drain").detail == "Done: fan 2"


def test_a_site_never_submits_as_its_service_account(slurm, as_):
    slurm.add_user("portal")
    assert "system account" in Page(as_("portal").send(FORM, **FILLED)).text("#preview")
    assert not Run.objects.exists()


def test_anothers_run_cannot_fill_my_form(as_):
    as_("bob").send(FORM, **FILLED)
    as_("carol").visit(f"{FORM}?again={Sweep.objects.get().pk}", status=404)


def test_doctor_tries_to_act_as_somebody_who_has_logged_in(cluster, slurm, as_):
    def last_finding():
        *_, last = clusters.check(cluster.settings, personal=False, interactive=False)
        return f"{last.level} {last.text}"

    assert "once somebody has logged in" in last_finding()
    as_("bob")
    assert (last_finding(), slurm.acted_as) == (
        "ok Acting as a user works: tried as bob",
        [("bob", "")],
    )
    slurm.failures["find"] = BackendError("sudo: a password is required")
    assert last_finding().startswith("FIX Nothing can be done as bob: sudo: a password")
