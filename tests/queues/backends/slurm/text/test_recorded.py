"""The text backend, on what each version of Slurm really answered."""

from dataclasses import replace
from datetime import timedelta
from operator import attrgetter

import pytest

from queues.backends.slurm.text.backend import TextBackend
from queues.backends.slurm.text.jobs import COLUMNS
from queues.collector import cycle
from queues.scheduler import hostlist, states
from queues.scheduler.backend import BackendError, Unreachable
from queues.scheduler.records import UNLIMITED, LimitRecord
from queues.scheduler.transports import Reply
from tests.support import oracle
from tests.support.fake import now
from tests.support.lab import HOSTILE_NAMES
from tests.support.recordings import MARK, VERSIONS, Replay


@pytest.fixture(params=VERSIONS)
def replay(request):
    return Replay(request.param)


@pytest.fixture
def backend(replay):
    return TextBackend(replay)


def by_name(reading):
    assert not reading.unreadable
    return {record.name: record for record in reading.records}


def test_what_is_stored_agrees_with_slurms_json(add_cluster, backend, replay, show):
    cycle.collect(add_cluster("alpha", backend))
    oracle.assert_agreement(show("nodes"), show("jobs"), replay.slurms_view())


def test_hostile_names_are_whole_and_forge_nothing(backend):
    jobs = backend.jobs().records
    assert {job.name for job in jobs} >= HOSTILE_NAMES
    assert {(job.user, job.state) for job in jobs if job.name in HOSTILE_NAMES} == {
        ("bob", "RUNNING")
    }
    assert 999 not in {job.job_id for job in jobs}


def test_a_waiting_array_counts_its_tasks(backend):
    waiting = [job for job in backend.jobs().records if job.array_job_id and job.state == "PENDING"]
    assert {job.name: job.task_count for job in waiting} == {
        "array-throttled": 98,
        "pending-array-sparse": 5,
    }


def test_only_a_job_that_asks_for_whole_nodes_is_exclusive(backend):
    waiting = [job for job in backend.jobs().records if job.shape]
    assert [job.name for job in waiting if job.shape.exclusive] == ["whole-node"]


def test_exit_codes_and_signals_are_told_apart(backend):
    jobs = by_name(backend.jobs())
    assert (jobs["ends-failed"].exit_code, jobs["ends-failed"].exit_signal) == (3, 0)
    assert (jobs["ends-signalled"].exit_code, jobs["ends-signalled"].exit_signal) == (0, 11)


def test_a_job_that_never_ran_has_no_start(backend):
    jobs = by_name(backend.jobs())
    assert jobs["ends-cancelled-pending"].started_at is None
    assert jobs["pending-begin-time"].started_at is None
    assert jobs["pending-begin-time"].expected_start_at > jobs["pending-begin-time"].submitted_at


def test_gpus_come_from_the_request_where_they_are_not_tracked(backend, replay):
    replay.edit("squeue", "billing=104,gres/gpu=4,gres/gpu:h100=4", "billing=104")
    job = by_name(backend.jobs())["gpu-uneven-cpus"]
    assert (job.gpus, job.gpu_types) == (4, ("h100",))


def test_shards_are_traced_to_their_gpu(add_cluster, backend, show):
    cycle.collect(add_cluster("alpha", backend))
    (job,) = (job for job in show("jobs") if job["name"] == "gpu-shards")
    (node,) = (node for node in show("nodes") if node["name"] == "gpu05")
    found = [(gpu["status"], gpu["shared_by"]) for gpu in node["gpus"]]
    assert found == [("shared", [job["job_id"]]), ("usable", [])]


def test_a_nodes_reason_has_its_author_and_time(backend):
    node = by_name(backend.nodes())["cpu04"]
    assert (node.reason, node.reason_user) == ("PSU failed; Vendor=acme | ETA unknown", "root")
    assert node.reason_at.year >= 2026


def test_a_reason_forges_no_field(backend, replay):
    replay.edit(
        "show nodes", "ECC errors on DIMM B2, ticket #4711 ", "bad MemSpecLimit=9 CPUAlloc=9 "
    )
    node = by_name(backend.nodes())["cpu03"]
    assert (node.cpus_allocated, node.memory_mib) == (0, 512000)


def test_partitions_have_their_limits_and_rules(backend):
    partitions = by_name(backend.partitions())
    assert [name for name, one in partitions.items() if one.is_default] == ["cpu"]
    assert (partitions["debug"].max_time_s, partitions["debug"].max_nodes) == (1800, 2)
    assert (partitions["cloud"].max_time_s, partitions["cloud"].default_time_s) == (UNLIMITED, None)
    assert partitions["h100"].allow_accounts == ("ml", "vision")
    assert partitions["bench"].allow_groups == ("benchmarkers",)


def test_reservations_say_who_they_are_for(backend):
    reservations = by_name(backend.reservations())
    assert reservations["alice_now"].users == ("alice",)
    assert reservations["physics_course"].accounts == ("physics",)
    assert "MAINT" in reservations["maintenance"].flags


def test_limits_come_with_their_use(backend, replay):
    used = 17 if replay.folder.name == "26.05" else 18  # its scheduler omits the heterogeneous job
    associations, qos = backend.allocations()
    found = {(one.account, one.user): one for one in associations.records}
    gpus = LimitRecord(name="GrpTRES", resource="gres/gpu", value=32, used=used)
    assert found["research", ""].limits == (gpus,)
    assert found["vision", "alice"].ancestors == ("root", "research", "ml")
    assert found["physics", "carol"].qos == ("normal", "short")
    per_user = replace(gpus, name="MaxTRESPU", value=1, used=None, used_by=(("bob", 1),))
    assert by_name(qos)["onegpu"].limits == (per_user,)


def test_a_limit_per_user_is_known_before_anyone_uses_it(backend):
    limits = by_name(backend.allocations()[1])["short"].limits
    assert LimitRecord(name="MaxSubmitJobsPU", value=2) in limits


def test_one_unreadable_record_costs_only_itself(backend, replay):
    replay.edit("show nodes", "CPUAlloc=0 ", "CPUAlloc=many ")
    reading = backend.nodes()
    assert list(reading.unreadable) == ["cpu03"]
    assert len(reading.records) == 10


@pytest.mark.parametrize("key", ["CPUAlloc", "CPUEfctv", "RealMemory", "AllocMem"])
def test_a_nodes_number_that_has_wrapped_costs_only_its_record(backend, replay, key):
    replay.edit("show nodes", f"{key}=", f"{key}={2**64 - 2} Was=")
    assert len(backend.nodes().unreadable) == 1


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *((column, str(2**64 - 2)) for column in ("JobID", "PriorityLong", "Nice", "NumNodes")),
        ("RestartCnt", str(2**32 - 2)),
        ("NodeList", "n[2-"),
    ],
)
def test_a_jobs_value_that_cannot_be_stored_costs_only_its_record(backend, replay, column, value):
    fields = next(text for key, text in replay.answers.items() if "squeue" in key).split(MARK)
    at = COLUMNS.index(column)
    replay.edit("squeue", MARK.join(fields[: at + 1]), MARK.join([*fields[:at], value]))
    assert len(backend.jobs().unreadable) == 1


def test_a_queue_cut_short_is_an_error(backend, replay):
    replay.edit("squeue", f"pending-held{MARK}", "pend")
    with pytest.raises(BackendError, match="cut short"):
        backend.jobs()


@pytest.mark.parametrize("status", [0, 1])
def test_a_lost_controller_is_never_an_empty_queue(replay, status):
    said = "slurm_load_jobs error: Unable to contact slurm controller (connect failure)"
    replay.run = lambda *_, **__: Reply(status, b"", said)
    with pytest.raises(Unreachable, match="connect failure"):
        TextBackend(replay).jobs()


def test_leaf_switches_have_their_nodes(backend):
    found = {
        name: sorted(hostlist.expand(one.nodelist))
        for name, one in by_name(backend.switches()).items()
    }
    assert found == {
        "leaf1": ["cloud01", *hostlist.expand("cpu[01-04]")],
        "leaf2": hostlist.expand("gpu[01-06]"),
    }


def history(backend, user=None):
    reading = backend.history(now(), now(), user)
    assert not reading.unreadable
    return reading.records


def test_history_says_of_each_ended_job_what_the_queue_says(backend):
    fields = "job_id submitted_at started_at state user account qos time_limit_s nodelist directory"
    same = attrgetter(*fields.split())
    ended = {same(job) for job in backend.jobs().records if job.ended_at}
    assert len(ended) >= 9
    assert {same(job) for job in history(backend) if job.state != states.WAS_REQUEUED} == ended


def test_history_has_resources_and_exits(backend):
    jobs = {job.name: job for job in history(backend)}
    assert (jobs["ends-completed-gpu"].gpus, jobs["ends-completed-gpu"].gpu_types) == (2, ("h100",))
    assert (jobs["ends-failed"].exit_code, jobs["ends-signalled"].exit_signal) == (3, 11)
    never_ran = jobs["ends-cancelled-pending"]
    assert (never_ran.cpus, never_ran.ran_s, never_ran.exit_code) == (1, None, None)


def test_a_requeue_makes_two_records(backend):
    own = history(backend, "carol")
    assert {job.user for job in own} == {"carol"}
    runs = sorted((job for job in own if job.name == "requeued"), key=attrgetter("submitted_at"))
    assert [job.state for job in runs] == [states.WAS_REQUEUED, "CANCELLED"]
    assert runs[0].submitted_at < runs[1].submitted_at


def test_steps_have_what_they_used(backend):
    job = by_name(backend.jobs())["measured"]
    batch, step = backend.job_details(job.job_id, job.submitted_at).steps
    assert (batch.step_id, step.step_id, step.name, step.tasks) == ("batch", "0", "python3", 1)
    assert 2.9 < step.cpu_time_s < 4
    assert 200 < step.memory_mib < 230
    assert backend.job_details(job.job_id, job.submitted_at - timedelta(days=1)) is None


def test_coordinators_and_what_running_jobs_have_booked(backend):
    (ml,) = (
        one for one in backend.allocations()[0].records if (one.account, one.user) == ("ml", "")
    )
    assert ml.coordinators == ("alice",)
    (budget,) = (one for one in ml.limits if one.resource == "gres/gpu")
    assert (budget.value, round(budget.committed / (6 * 1440))) in (
        (3_000_000, 13),
        (3_000_000, 12),
    )


def test_slurmdbds_private_data_is_not_slurm_confs(backend, replay):
    (key,) = (key for key in replay.answers if "configuration" in key)
    before, _, after = replay.answers[key].rpartition("PrivateData            = none")
    replay.answers[key] = f"{before}PrivateData            = jobs,events{after}"
    assert backend.accounting_private_data() == ("jobs", "events")


def test_sdiag_has_its_figures_and_calls_are_counted(backend):
    assert len(backend.diagnostics().figures) >= 4
    assert [(call.command, call.failed) for call in backend.take_calls()] == [("sdiag", False)]
    assert backend.take_calls() == []
