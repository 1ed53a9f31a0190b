"""A step's exit code, which an older sacct prints without its 128."""

import pytest

from queues.models import Cluster, Job
from queues.scheduler.records import StepRecord
from queues.web.jobs import exit_status


@pytest.mark.parametrize(
    ("version", "step_id", "printed", "of_job", "is_in_doubt", "shown"),
    [
        ("24.11.5", "batch", 9, 137, False, "137"),
        ("24.11.5", "batch", 0, 128, False, "128"),
        ("24.11.5", "batch", 9, 9, False, "9"),
        ("24.11.5", "batch", 9, 9, True, "9 or 137"),
        ("24.11.5", "0", 72, 1, False, "72 or 200"),
        ("25.11.0", "0", 72, 1, False, "72"),
    ],
)
def test_a_step_has_its_whole_code_or_both(version, step_id, printed, of_job, is_in_doubt, shown):
    job = Job(cluster=Cluster(version=version), exit_code=of_job, is_exit_code_in_doubt=is_in_doubt)
    step = StepRecord(step_id=step_id, name="", state="FAILED", exit_code=printed)
    assert exit_status.of_step(step, job)[0] == shown
