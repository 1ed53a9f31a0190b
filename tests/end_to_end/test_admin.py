"""An admin's actions on others' jobs, on lists of nodes and on reservations, with real Slurm."""

from urllib.parse import urlencode

import pytest

from queues.collector import cycle
from queues.models import AuditEntry, Cluster
from tests.support.confirming import JobForm, Question
from tests.support.lab import Lab
from tests.support.machine import eventually

SMALL = ("-t", "10", "--mem=100M")
BASE = "/clusters/alpha"


@pytest.fixture(scope="module")
def quiet(version):
    with Lab(f"{version}-testadmin").started("PrivateData=jobs,events") as lab:
        yield lab


@pytest.fixture
def user():
    return "dana"


@pytest.fixture
def slurm(quiet, tmp_path_factory, user):
    backend = quiet.backend(user, tmp_path_factory.mktemp("s"))
    yield backend
    backend.disconnect()
    quiet.run("scancel", "--user=bob")


@pytest.fixture
def read(cluster):
    names = ["settings", "privacy", "partitions", "reservations", "jobs", "nodes", "placements"]
    return lambda: cycle.collect(cluster, names)


@pytest.fixture
def ask(read, web, workers):
    def asking(path, **query):
        read()
        return Question(web, workers, f"{BASE}/{path}/?{urlencode(query)}")

    return asking


def answer(question, **typed):
    return question.confirm_ticked(**typed).text()


def hold_all(read, web, workers):
    read()
    question = Question.from_list(web, workers, "hold", "who=all&state=waiting")
    assert not question.page.all("#skipped")
    return question.confirm().text("#answers li")


def test_anyones_job_is_held_released_reprioritised_extended_requeued_and_cancelled(
    quiet, read, web, workers
):
    job = quiet.submit("bob", *SMALL, "--begin=now+1day", "--requeue")

    def now(columns):
        return quiet.run("squeue", "-h", "-t", "all", "-j", str(job), "-o", columns).strip()

    def act(verb):
        read()
        question = Question.from_list(web, workers, verb, f"who=all&q={job}&state=active")
        assert "jobs of bob" in question.page.text("#owners")
        assert "Done" in question.confirm().text("#answers li")

    def adjust(**typed):
        read()
        return JobForm(web, workers, job, "adjust").send(**typed).text("#answers li")

    act("hold")
    assert now("%r") == "JobHeldAdmin"
    act("release")
    assert "Done" in adjust(Nice="-1,000")
    assert now("%y") == "-1000"
    assert "Done" in adjust(Priority="123456")
    assert now("%Q") == "123456"
    quiet.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    eventually(lambda: now("%T") == "RUNNING")
    assert "Done" in adjust(TimeLimit="+2h30m")
    assert now("%l") == "2:40:00"
    act("requeue")
    eventually(lambda: now("%T") == "PENDING")
    act("cancel")
    assert now("%T") == "CANCELLED"
    assert AuditEntry.objects.filter(target=f"{job} of bob").count() == 2 * 7


@pytest.mark.parametrize("more", [(), ("--array=1-3",), (":", *SMALL, "--hold")])
def test_an_admins_hold_replaces_the_owners(quiet, read, web, workers, more):
    job = quiet.submit("bob", *SMALL, "--hold", *more)
    assert hold_all(read, web, workers).endswith(" held.")
    assert set(quiet.run("squeue", "-h", "-j", str(job), "-o", "%r").split()) == {"JobHeldAdmin"}


def test_an_admin_holds_a_job_that_its_owner_requeued_as_held(quiet, read, web, workers):
    job = quiet.submit("bob", *SMALL, "--requeue")
    eventually(lambda: quiet.state_of(job) == "RUNNING")
    quiet.run("scontrol", "requeuehold", str(job), user="bob")
    eventually(lambda: quiet.state_of(job) == "PENDING")
    assert "does not show whether the owner can undo" in hold_all(read, web, workers)
    said = quiet.run("sh", "-c", f"scontrol release {job} 2>&1 || true", user="bob")
    assert "permission denied" in said


def test_an_admin_holds_the_one_component_that_its_owner_holds(quiet, read, web, workers):
    job = quiet.submit("bob", *SMALL, "--hold", ":", *SMALL, "--hold")
    quiet.run("scontrol", "hold", f"{job}+0")
    assert "It was held." in hold_all(read, web, workers)
    assert quiet.run("squeue", "-h", "-j", str(job), "-o", "%r").split() == ["JobHeldAdmin"] * 2


@pytest.mark.parametrize(
    ("actor", "said", "reason"),
    [
        ("alice", "It was held, but the owner can undo that", "JobHeldUser"),  # a coordinator
        ("carol", "Only a Slurm operator can do this", "BeginTime"),
    ],
)
def test_a_hold_without_an_operators_rights_says_what_it_did(
    quiet, slurm, read, web, workers, monkeypatch, tmp_path, actor, said, reason
):
    """As on a site, the collector's user reads the job and the admin's own sends the command."""
    job, own = quiet.submit("bob", *SMALL, "--begin=now+1day"), quiet.backend(actor, tmp_path)
    monkeypatch.setattr(slurm, "act", own.act)
    answered = hold_all(read, web, workers)
    own.disconnect()
    assert said in answered
    assert quiet.run("squeue", "-h", "-j", str(job), "-o", "%r").strip() == reason


def test_a_coordinator_cannot_replace_the_owners_hold(
    quiet, slurm, read, web, workers, monkeypatch, tmp_path
):
    quiet.submit("bob", *SMALL, "--hold")
    own = quiet.backend("alice", tmp_path)
    monkeypatch.setattr(slurm, "act", own.act)
    answered = hold_all(read, web, workers)
    own.disconnect()
    assert "It is still held by the owner, since only an operator can" in answered


@pytest.mark.parametrize("user", ["bob"])
def test_an_owners_release_says_which_component_an_admin_still_holds(quiet, read, web, workers):
    job = quiet.submit("bob", *SMALL, "--hold", ":", *SMALL, "--hold")
    quiet.run("scontrol", "hold", f"{job}+1")
    read()
    page = Question.from_list(web, workers, "release", "state=waiting").confirm()
    assert page.text("h1") == "Release: partly done"
    assert "Slurm lets only an operator release it" in page.text()
    assert f"{job}+0 is not held. {job}+1 is held by an administrator." in page.text()
    reasons = quiet.run("squeue", "-h", "-j", str(job), "-S", "i", "-o", "%r").splitlines()
    assert [one.startswith("JobHeld") for one in reasons] == [False, True]


def test_every_component_of_a_heterogeneous_job_is_extended(quiet, read, web, workers):
    job = quiet.submit("bob", *SMALL, ":", "-t", "20", "--mem=100M")
    eventually(lambda: quiet.state_of(job) == "RUNNING")
    read()
    JobForm(web, workers, job + 1, "adjust").send(TimeLimit="+1h")
    limits = quiet.run("squeue", "-h", "-j", str(job), "-o", "%l").split()
    assert sorted(limits) == ["1:10:00", "1:20:00"]


def test_a_list_is_drained_and_resumed_but_for_a_node_that_has_failed_since(quiet, ask):
    def reasons():
        return quiet.run("sinfo", "-hR", "-n", "gpu[01-06]", "-o", "%N %E").splitlines()

    question = ask("change/drain", nodes="GPU0[1-2], gpu04")
    assert "gpu[01-02,04] were drained" in answer(question, reason='new "BIOS"; $x')
    assert reasons() == ['gpu[01-02,04] new "BIOS"; $x']
    question = ask("change/resume", nodes="gpu*")
    quiet.run("scontrol", "update", "NodeName=gpu02", "State=DRAIN", "Reason=smoke")
    assert "gpu02: not resumed" in answer(question, reason="done")
    assert reasons() == ["gpu02 smoke"]
    quiet.run("scontrol", "update", "NodeName=gpu02", "State=RESUME")


def test_maintenance_is_planned_changed_and_deleted(quiet, ask, web, workers):
    def shown():
        return dict(
            word.split("=", 1)
            for word in quiet.run("scontrol", "show", "reservation", "fans").split()
        )

    gpus = "-p", "gpu", "-w", "gpu01", "--mem=1G"
    with quiet.running_job("bob", *gpus, "-t", "180", "--gres=gpu:8") as running:
        waiting = quiet.submit("bob", *gpus, "-t", "600", "--gres=gpu:h100:1")
        window = {"nodes": "gpu[01-02]", "duration": "4h", "name": "fans"}
        early = ask("maintenance", start="in 1h", **window)
        assert early.page.column("Job", "#hit-table") == [str(running)]
        assert early.page.column("Job", "#barred-table") == [str(waiting)]

        # Slurm itself accepts the earliest window, and not one that begins two minutes before.
        earliest = Question(web, workers, early.page.link("#take-earliest"))
        start = earliest.page.response.context["plan"].start
        sooner = f"StartTime=now+{int(start.timestamp()) - int(quiet.run('date', '+%s')) - 120}"
        with pytest.raises(AssertionError, match="busy"):
            quiet.run(
                *("scontrol", "create", "ReservationName=x", sooner, "Duration=240"),
                *("Nodes=gpu[01-02]", "Users=root", "Flags=MAINT"),
            )
        assert "Done" in answer(earliest)
        assert (shown()["Nodes"], shown()["Duration"]) == ("gpu[01-02]", "04:00:00")
        assert shown()["StartTime"] == f"{start:%FT%T}"

        change = {"reservation": "fans", "nodes": "gpu01,gpu04", "duration": "90m"}
        assert "Done" in answer(ask("maintenance", start="in 30m", **change), ignore_jobs="on")
        assert (shown()["Nodes"], shown()["Duration"]) == ("gpu[01,04]", "01:30:00")
        assert "MAINT" in shown()["Flags"]
        assert "Done" in answer(
            ask("maintenance", reservation="fans", start="now"), ignore_jobs="on"
        )
        assert shown()["State"] == "ACTIVE"
        assert "Done" in answer(ask("maintenance", reservation="fans", duration="1d"))
        assert shown()["Duration"] == "1-00:00:00"
        assert quiet.state_of(running) == "RUNNING"

    question = ask("maintenance/delete", reservation="fans")
    quiet.run("scontrol", "update", "ReservationName=fans", "Duration=600")
    assert "It changed after you were asked" in answer(question)
    assert "It is deleted" in answer(ask("maintenance/delete", reservation="fans", again=1))
    assert "fans" not in quiet.run("scontrol", "show", "reservations")


@pytest.mark.parametrize("user", ["alice"])
def test_slurm_refuses_one_who_is_no_operator(quiet, ask, collect):
    assert "would hit is not known" in ask("maintenance", nodes="gpu06").page.text()
    question = ask("maintenance/delete", reservation="maintenance")
    assert "Only a Slurm operator can do this, and alice is not" in answer(question)
    question = ask("change/drain", nodes="gpu[05-06]")
    assert "alice is not one" in answer(question, reason="why not")
    collect()
    assert not Cluster.objects.get().sources.exclude(error="").exists()
