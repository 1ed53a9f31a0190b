import pytest

from queues.backends.slurm.text import actions
from queues.scheduler.actions import ActionType
from queues.scheduler.backend import BackendError
from queues.scheduler.transports import Reply


@pytest.mark.parametrize(
    ("printed", "argument"),
    [
        ("12", "12"),
        ("12_3", "12_3"),
        ("12_[4%2]", "12_4"),
        ("12_[1,4-9%2]", "12_[1,4-9]"),
        ("12_[0-10:5]", "12_[0,5,10]"),
    ],
)
def test_ids_are_given_in_a_form_that_slurm_reads(printed, argument):
    assert actions.command(ActionType.HOLD, printed) == ["scontrol", "uhold", argument]


def test_tasks_that_slurm_did_not_list_are_not_widened_to_the_array():
    with pytest.raises(BackendError, match="whole array"):
        actions.command(ActionType.CANCEL, "12_[1,3,5...]")


def test_an_error_is_a_refusal_even_with_exit_status_zero():
    said = (
        "scancel: Terminating job 3\nscancel: error: Kill job error on job id 3: Invalid job id\n"
    )
    with pytest.raises(BackendError, match=r"^scancel: error: Kill job error on job id 3"):
        actions.answer(Reply(0, b"", said))


def test_slurm_is_given_the_condition_on_the_state():
    cancel = actions.command(ActionType.CANCEL, "12", state="PENDING")
    assert cancel == ["scancel", "--verbose", "--ctld", "--state=PENDING", "12"]
    requeue = actions.command(ActionType.REQUEUE, "12", state="RUNNING")
    assert requeue == ["scontrol", "requeue", "Incomplete", "12"]
