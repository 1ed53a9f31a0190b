"""Commands on this machine that are killed before they have said all."""

import pytest

from queues.backends.slurm.text.backend import TextBackend
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import BackendError, Unreachable
from queues.scheduler.submissions import StagedFile, Submission
from queues.scheduler.transports.local import LocalTransport
from tests.support.recordings import FOLDER

NODES = FOLDER / "24.11" / "scontrol-show-nodes.txt"


@pytest.fixture
def where(tmp_path):
    def replace(program, body):
        (tmp_path / program).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / program).chmod(0o755)
        return TextBackend(LocalTransport(slurm_bin=str(tmp_path)))

    return replace


@pytest.mark.parametrize(
    "body",
    [
        f"sed '/^$/q' {NODES}; kill -KILL $$",  # at the end of a record
        f"head -c 4096 {NODES}",  # behind a wrapper that hides it
    ],
)
def test_some_of_the_nodes_are_not_taken_for_all(where, body):
    with pytest.raises(BackendError):
        where("scontrol", body).nodes()


def test_no_answer_is_not_taken_for_an_empty_queue(where):
    with pytest.raises(BackendError):
        where("squeue", "kill -KILL $$").jobs()


def test_part_of_a_log_is_not_taken_for_all_of_it(where, tmp_path):
    (tmp_path / "log").write_text("first\nsecond\n")
    with pytest.raises(BackendError, match="cut short"):
        where("tail", "exec 2>&-; echo first").read_file(str(tmp_path / "log"), 100)


@pytest.mark.parametrize("program", ["mkdir", "tar"])
def test_a_run_is_not_refused_for_it(where, tmp_path, program):
    files = (StagedFile("job.sh", b"", False),)
    job = Submission(name="a", script="", directory=f"{tmp_path}/a", log_path="", files=files)
    with pytest.raises(Unreachable, match=f"{program} was killed"):
        where(program, "kill -KILL $$").submit(job)


def test_an_action_may_have_happened(where):
    with pytest.raises(Unreachable, match="scancel was killed"):
        where("scancel", "kill -TERM $$").act(ActionType.CANCEL, "12")
