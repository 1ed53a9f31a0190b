"""What Slurm's commands say when they fail, in the releases that no lab runs too."""

from datetime import UTC, datetime, timedelta

import pytest

from queues.backends.slurm.text import sbatch
from queues.backends.slurm.text.backend import TextBackend
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import BackendError, NoAccounting, Unreachable
from queues.scheduler.submissions import Outcome
from queues.scheduler.transports import Reply

NOW = datetime(2026, 3, 9, tzinfo=UTC)
FAILED = "sbatch: error: Batch job submission failed: "


class Says:
    def __init__(self, status, stderr):
        self.reply = Reply(status, b"", stderr)

    def run(self, command, **options):
        return self.reply


class NarrowAccounting:
    """With a MaxQueryTimeRange, and one job that ended three days ago."""

    def __init__(self, widest, state="COMPLETED", end="3"):
        self.widest, self.answered = widest, []
        self.row = f"7|7|ines||cpu||{state}|1|1|1|2|{end}|1|01:00|1|1|||n1||0:0|/|a|\n"

    def run(self, command, **options):
        if command[0] != "sacct":
            return Reply(0, b"%d\n" % NOW.timestamp() if command[0] == "sh" else b"", "")
        given = dict(word.partition("=")[::2] for word in command)
        start, end = (
            datetime.fromisoformat(f"{given[name]}Z") if name in given else NOW
            for name in ("--starttime", "--endtime")
        )
        if end - start > self.widest:
            return Reply(1, b"", "sacct: error: Too wide of a date range in query\n")
        self.answered.append((start, end))
        has_it = "--name" in given and start <= NOW - timedelta(days=3) < end
        row = self.row.replace("|", given["--delimiter"])
        return Reply(0, row.encode() * has_it, "")


@pytest.mark.parametrize(
    "said",
    [
        f"{FAILED}Header lengths are longer than data received",
        f"{FAILED}No route to host",
        f"{FAILED}Transport endpoint is not connected",
        f"{FAILED}No error",
        f"sbatch: error: auth_g_verify: bad clock\n{FAILED}Protocol authentication error",
    ],
)
def test_a_job_may_exist_if_the_answer_could_not_be_read(said):
    assert sbatch.parse(Reply(1, b"", said)).outcome == Outcome.UNKNOWN


@pytest.mark.parametrize(
    ("said", "may_pass_later"),
    [
        (f"sbatch: error: Slurm job queue full\n{FAILED}MaxJobCount limit reached", True),
        (f"{FAILED}Resource temporarily unavailable", True),
        (f"sbatch: Job creation temporarily disabled\n{FAILED}Requested nodes are busy", True),
        (f"{FAILED}Rate limit exceeded, please retry later", True),
        (f"{FAILED}Unspecified error", False),
        (f"sbatch: error: auth_g_create: no munge\n{FAILED}Protocol authentication error", False),
    ],
)
def test_a_busy_controller_has_not_refused_the_job_for_good(said, may_pass_later):
    receipt = sbatch.parse(Reply(1, b"", said))
    assert (receipt.outcome, receipt.may_pass_later) == (Outcome.REJECTED, may_pass_later)


@pytest.mark.parametrize("said", ["Connection reset by peer", "Unexpected missing socket error"])
def test_an_action_whose_answer_was_lost_is_not_called_refused(said):
    with pytest.raises(Unreachable):
        TextBackend(Says(1, f"{said} for job 12\n")).act(ActionType.REQUEUE, "12")


def test_a_controller_in_standby_has_not_said_that_there_are_no_switches():
    said = "slurm_load_topo error: Slurm backup controller in standby mode\n"
    with pytest.raises(Unreachable):
        TextBackend(Says(0, said)).switches()


def test_a_failed_query_is_no_empty_history_even_with_exit_status_zero():
    backend = TextBackend(Says(0, "sacct: error: DBD_GET_JOBS_COND failure: Unspecified error\n"))
    with pytest.raises(NoAccounting):
        backend.history(NOW - timedelta(hours=1), NOW, None)


def test_an_empty_answer_is_no_cluster_without_associations():
    with pytest.raises(BackendError, match="listed no associations"):
        TextBackend(Says(0, "")).allocations()


def test_no_ids_ask_for_no_jobs():
    backend = TextBackend(Says(1, "It was asked."))
    assert (backend.usage([]), backend.recall([]).records) == ([], [])


def test_a_job_that_has_just_ended_needs_no_cancelling():
    said = "scancel: error: Kill job error on job id 12: "
    TextBackend(Says(1, f"{said}Invalid job id specified\n")).cancel(12, "a")
    with pytest.raises(BackendError, match="denied"):
        TextBackend(Says(210, f"{said}Access/permission denied\n")).cancel(12, "a")


def test_columns_that_an_older_squeue_lacks_are_no_part_of_its_error():
    lacks = "squeue: error: Invalid job format specification: "
    with pytest.raises(BackendError, match=r"^squeue: out of memory$"):
        TextBackend(Says(1, f"{lacks}Exclusive\n{lacks}ExcNodes\nout of memory\n")).jobs()


def test_a_job_is_found_further_back_than_one_query_may_reach():
    backend = TextBackend(NarrowAccounting(timedelta(days=1)))
    assert backend.find("a", since=NOW - timedelta(days=9), in_accounting=True).job_id == 7


@pytest.mark.parametrize(("state", "end"), [("RUNNING", "Unknown"), ("REQUEUED", "3")])
def test_a_job_that_accounting_has_not_seen_finish_is_found_without_an_exit_code(state, end):
    backend = TextBackend(NarrowAccounting(timedelta(days=30), state, end))
    job = backend.find("a", since=NOW - timedelta(days=9), in_accounting=True)
    assert (job.job_id, job.state, job.exit_code) == (7, state, None)


def test_history_that_is_too_wide_is_read_in_parts():
    slurm, days = NarrowAccounting(timedelta(days=1)), [NOW - timedelta(days=n) for n in (2, 1, 0)]
    TextBackend(slurm).history(days[0], NOW, None)
    assert slurm.answered == [(days[0], days[1]), (days[1], NOW)]


def test_a_window_is_not_halved_without_end():
    with pytest.raises(NoAccounting, match="Too wide"):
        TextBackend(NarrowAccounting(timedelta(minutes=1))).history(NOW - timedelta(7), NOW, None)
