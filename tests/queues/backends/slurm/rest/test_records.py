"""The REST backend, on what each version of slurmrestd really answered."""

import json
from datetime import UTC, datetime

import pytest

from queues.backends.slurm.rest import fields, job_fields
from queues.scheduler import states
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import BackendError, NoAccounting, Unreachable
from queues.scheduler.records import UNLIMITED, Unreported
from tests.support import agreement
from tests.support.lab import HOSTILE_NAMES
from tests.support.recordings import VERSIONS
from tests.support.slurmrestd import NOT_FOUND, backend_on, jwt, text_twin

on_every_version = pytest.mark.parametrize("replies", VERSIONS, indirect=True)
on_the_oldest = pytest.mark.parametrize("replies", VERSIONS[:1], indirect=True)
NOW = datetime(2030, 1, 1, tzinfo=UTC)


def failure(number, text="It failed", status=200, **more):
    errors = [{"error": text, "error_number": number, **more.pop("error", {})}]
    return status, json.dumps({"errors": errors, **more}).encode()


@on_every_version
def test_records_are_those_of_the_text_backend_but_for_the_gaps(backend):
    version = backend.describe().version[:5]
    theirs, ours = agreement.everything(text_twin(version)), agreement.everything(backend)
    assert agreement.unexplained(theirs, ours, version) == {}
    assert {job.name for job in ours["jobs"].values()} >= HOSTILE_NAMES
    assert all(ours.values())


@pytest.mark.parametrize(
    ("replies", "found"), [("22.05", 38), ("24.11", 42), ("26.05", 45)], indirect=["replies"]
)
def test_the_newest_version_is_found_once(backend, replies, found):
    backend.nodes()
    backend.nodes()
    pings = [f"/slurm/v0.0.{version}/ping" for version in range(45, found - 1, -1)]
    assert replies.asked == [*pings, *[f"/slurm/v0.0.{found}/nodes"] * 2]


def test_an_upgrade_is_noticed(backend, replies):
    before = backend.nodes()
    replies.answers = {key.replace(".42/", ".43/"): said for key, said in replies.answers.items()}
    assert backend.nodes() == before


def test_a_server_without_any_version_is_named(backend, replies):
    replies.answers.clear()
    with pytest.raises(Unreachable, match=r"none of the versions v0\.0\.38 to v0\.0\.45"):
        backend.jobs()


def test_placements_cost_no_second_request(backend, replies):
    running = [job for job in backend.jobs().records if job.state == "RUNNING"]
    replies.asked.clear()
    assert (len(backend.placements(running)), replies.asked) == (len(running), [])
    assert len(backend_on(replies).placements(running)) == len(running)


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (failure(0, jobs=[]), "It failed"),
        (failure(-1, status=500), "It failed"),
        ((200, b""), "nothing"),
        ((304, b""), "status 304"),
        ((200, b"{}"), "no list of jobs"),
        ((200, b'{"jobs": null}'), "no list of jobs"),
        ((200, b'{"jobs": [{"job_id": 1'), "cut short"),
        ((200, b"<html>Log in</html>"), "In place of JSON"),
        ((200, b'{"jobs": ' + b"[" * 100_000), "not JSON"),
        ((302, b""), "redirects"),
        ((401, b"Authentication failure"), "refuses the token"),
        ((500, b"Authentication does not apply to request"), "refuses the token"),
        (failure(1007, status=511, jobs=[]), "refuses the token"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_is_never_an_empty_queue(backend, replies, answer, said):
    replies.say("slurm/jobs", answer)
    with pytest.raises(BackendError, match=said):
        backend.jobs()


@on_every_version
def test_an_empty_queue_is_believed_only_of_a_controller_that_answers(backend, replies):
    replies.edit("slurm/jobs", lambda reply: reply["jobs"].clear())
    assert backend.jobs().records == []
    replies.edit("slurm/ping", lambda reply: reply.update(pings=[{"pinged": "DOWN"}]))
    with pytest.raises(Unreachable, match="controller does not answer"):
        backend.jobs()


@on_the_oldest
def test_an_expired_token_is_named_though_slurm_does_not_say_so(replies):
    replies.say("slurm/ping", failure(-1, "Unspecified error", 500))
    with pytest.raises(Unreachable, match=r"token expired at .* scontrol token"):
        backend_on(replies, jwt(lasts_s=-60)).jobs()


@pytest.mark.parametrize("status", [400, 401, 502])
def test_a_server_that_quotes_the_token_does_not_get_it_into_the_error(replies, status):
    secret = jwt(signature="SECRETSIGNATURE")
    replies.say("slurm/jobs", (status, f"{'x' * 400} {secret} SECRETSIGNATURE".encode()))
    with pytest.raises(BackendError, match=r"\[token\]") as raised:
        backend_on(replies, secret).jobs()
    assert not any(part in str(raised.value) for part in secret.split("."))


def test_a_record_without_a_figure_is_unreadable_and_costs_only_itself(backend, replies):
    replies.edit("slurm/nodes", lambda reply: reply["nodes"][1].pop("alloc_cpus"))
    replies.edit("slurm/jobs", lambda reply: reply["jobs"][0].pop("submit_time"))
    nodes, jobs = backend.nodes(), backend.jobs()
    assert (list(nodes.unreadable.values()), len(nodes.records)) == (["alloc_cpus is missing"], 10)
    assert list(jobs.unreadable.values()) == ["it has no submit time"]


@pytest.mark.parametrize(
    ("path", "field", "read"),
    [
        ("slurm/jobs", "nice", lambda slurm: slurm.jobs()),
        ("slurm/jobs", "restart_cnt", lambda slurm: slurm.jobs()),
        ("slurm/partitions", "minimums", lambda slurm: slurm.partitions()),
        ("slurmdb/qos", "priority", lambda slurm: slurm.allocations()[1]),
    ],
)
def test_a_figure_that_is_left_out_is_not_read_as_zero(backend, replies, path, field, read):
    replies.edit(path, lambda reply: reply[path.partition("/")[2]][0].pop(field))
    (why,) = read(backend).unreadable.values()
    assert why.startswith(field)


def test_a_limit_that_is_not_told_is_unknown(backend, replies):
    replies.edit("slurm/partitions", lambda reply: reply["partitions"][0].pop("maximums"))
    replies.edit("slurm/jobs", lambda reply: reply["jobs"][0].pop("time_limit"))
    partition = backend.partitions().records[0]
    assert (partition.max_time_s, partition.max_nodes, partition.is_default) == (None, None, None)
    assert (partition.max_memory_per_node_mib, partition.max_memory_per_cpu_mib) == (None, None)
    assert backend.jobs().records[0].time_limit_s is None


def test_json_that_is_not_strict_is_read(backend, replies):
    (key,) = replies.keys("slurm/nodes")
    body = replies.answers[key][1].replace(b"ECC errors", b"ECC\t\xff\\u0000\\ud800", 1)
    replies.answers[key] = 200, body.replace(b"0.0", b"Infinity", 1)
    reasons = {node.reason[:7] for node in backend.nodes().records}
    assert "ECC\t\ufffd\ufffd\ufffd" in reasons


@pytest.mark.parametrize(
    ("value", "meaning"),
    [
        ({"set": True, "infinite": False, "number": 0}, 0),
        ({"set": False, "infinite": False, "number": 0}, None),
        ({"set": False, "infinite": True, "number": 0}, UNLIMITED),
        ({"set": True, "infinite": False, "number": 0xFFFFFFFE}, None),
        (0xFFFFFFFF, UNLIMITED),
        (-1, UNLIMITED),
        (float("nan"), None),
        ("12", None),
    ],
)
def test_unset_unlimited_and_zero_stay_apart(value, meaning):
    assert fields.amount({"n": value}, "n") == meaning


@pytest.mark.parametrize(
    ("tasks", "shown"), [("0x23E", "7_[1-5,9]"), ("1,3,5,...%2", "7_[1,3,5,...%2]")]
)
def test_waiting_tasks_are_shown_as_slurm_prints_them(tasks, shown):
    assert job_fields.display_id(7, (7, None, tasks), (0, 0)) == shown


@on_the_oldest
def test_cores_of_unlike_nodes_become_cpus_by_each_nodes_threads(backend, replies):
    def without_threads(reply):
        next(node for node in reply["nodes"] if node["name"] == "gpu02").update(threads=1, cpus=32)

    def with_fewer_cpus(reply):
        job = next(job for job in reply["jobs"] if job["name"] == "gpu-uneven-cpus")
        job["tres_alloc_str"] = job["tres_alloc_str"].replace("cpu=20", "cpu=18")

    replies.edit("slurm/nodes", without_threads)
    replies.edit("slurm/jobs", with_fewer_cpus)
    (job,) = (job for job in backend.jobs().records if job.name == "gpu-uneven-cpus")
    assert [one.cpus for one in backend.placements([job])[job.job_id]] == [16, 2]


@on_the_oldest
def test_nothing_found_is_an_empty_history(backend, replies):
    replies.say("slurmdb/jobs", failure(9003, "Nothing found with query", jobs=[]))
    assert backend.history(NOW, NOW, None).records == []


@on_every_version
def test_associations_of_other_clusters_are_left_out(backend, replies):
    before = backend.allocations()

    def add_another(reply):
        reply["associations"].append({**reply["associations"][-1], "cluster": "x", "user": "eve"})

    replies.edit("slurmdb/associations", add_another)
    backend.jobs()
    assert backend.allocations() == before


def test_without_slurmdbd_there_are_still_settings_and_partitions(backend, replies):
    before = backend.partitions()
    for path in ("qos", "associations"):
        replies.say(f"slurmdb/{path}", failure(7000, status=502))
    error = {"error_number": 111, "source": "slurmdb_tres_get"}
    replies.edit("slurm/partitions", lambda reply: reply.update(errors=[error]))
    assert (backend.describe().has_accounting, backend.partitions()) == (True, before)
    with pytest.raises(NoAccounting):
        backend.allocations()


def needing_slurmdbd(replies):
    """As 23.11's newer versions answer without it."""
    for version in (39, 40):
        for path in ("ping", "nodes"):
            replies.answers[f"/slurm/v0.0.{version}/{path}"] = failure(7000, status=500)


@on_the_oldest
def test_the_map_outlasts_slurmdbd_where_only_an_old_version_does(backend, replies):
    replies.answers["/slurm/v0.0.40/ping"] = replies.answers["/slurm/v0.0.38/ping"]
    replies.answers["/slurm/v0.0.40/nodes"] = replies.answers["/slurm/v0.0.38/nodes"]
    before = backend.nodes()
    needing_slurmdbd(replies)
    assert backend.nodes() == backend_on(replies).nodes() == before


def test_the_controller_is_not_blamed_for_slurmdbd(backend, replies):
    replies.answers.clear()
    needing_slurmdbd(replies)
    with pytest.raises(Unreachable, match="accounting database does not answer"):
        backend.nodes()


def test_partitions_that_wait_for_slurmdbd_are_no_outage(backend, replies):
    replies.say("slurm/partitions", Unreachable("It did not answer."))
    with pytest.raises(BackendError, match="waiting for the accounting") as raised:
        backend.partitions()
    assert not isinstance(raised.value, Unreachable)


def test_accounting_that_is_not_offered_is_unknown_and_no_error(backend, replies):
    replies.say("slurmdb/qos", NOT_FOUND)
    about = backend.describe()
    assert (about.has_accounting, Unreported.ACCOUNTING in about.untold) == (False, True)


@on_every_version
def test_an_operator_is_recognised(backend):
    assert backend.is_operator("portal")


def test_it_does_not_act(backend, replies):
    with pytest.raises(BackendError, match="local or ssh route"):
        backend.act(ActionType.CANCEL, "1")
    assert replies.asked == []


def test_a_job_that_is_requeued_in_haste_waits():
    state = job_fields.state({"job_state": ["PENDING", "REQUEUED", "EXPEDITING"]}, "job_state")
    assert state == "EXPEDITING"
    assert state in states.WAITING
