"""The pages that change a waiting job and signal a running one."""

import pytest

from queues.models import AuditEntry
from queues.scheduler.backend import BackendError
from queues.scheduler.records import JobDetailsRecord, ShapeRecord, StepRecord
from tests.queues.web.action_outcomes.steps import finish, said, start
from tests.support.confirming import JobForm

SHAPE = ShapeRecord(max_nodes=1, cpus_per_task=4, memory_mib=8192, gpus=2, gpu_model="h100")


@pytest.fixture
def form(collect, web, workers):
    def opening(verb="change", job_id=1):
        collect()
        return JobForm(web, workers, job_id, verb)

    return opening


@pytest.fixture
def waiting(slurm):
    slurm.add_node("g1", gpus=4, model="a100")
    return slurm.add_job(job_id=1, shape=SHAPE, qos="normal", dependency="afterok:9(unfulfilled)")


def test_the_fields_hold_what_the_job_has(waiting, form):
    expected = {"TimeLimit": "2 h", "NumNodes": "1", "CPUsPerTask": "4", "Gres": "h100:2"}
    expected |= {"MinMemoryNode": "8 GiB", "MinMemoryCPU": "", "Dependency": "afterok:9"}
    assert expected.items() <= form().shown.items()


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ({"TimeLimit": "2h30m", "JobName": "a b"}, "'JobName=a b' TimeLimit=02:30:00"),
        ({"TimeLimit": "120", "MinMemoryNode": "64 GB"}, "MinMemoryNode=65536"),
        ({"MinMemoryNode": "", "MinMemoryCPU": "1g"}, "MinMemoryCPU=1024"),
        ({"Gres": "4 A100, shard:2"}, "Gres=gpu:a100:4,shard:2"),
        ({"NumNodes": "2"}, "NumNodes=2-2 NumTasks=2 NumCPUs=8 MinMemoryNode=8192"),
        ({"CPUsPerTask": "2"}, "CPUsPerTask=2 MinCPUsNode=2 NumCPUs=2 MinMemoryNode=8192"),
        ({"StartTime": "2099-01-20 12:30"}, "StartTime=2099-01-20T11:30:00"),
        ({"Dependency": ""}, "Dependency="),
        ({"other": 'comment = "a b"\r\nRequeue=no'}, "'Comment=a b' Requeue=0"),
        ({"other": "MemPerTres=gres/gpu:100"}, "MemPerTres=gres:gpu:100"),
    ],
)
def test_only_what_was_edited_is_sent(slurm, waiting, form, web, typed, sent):
    web.cookies["zone"] = "Europe/Berlin"
    form().send(**typed)
    assert slurm.acted == [f"change 1 {sent}"]


@pytest.mark.parametrize(
    ("field", "text", "cause"),
    [
        ("TimeLimit", "2:30", "hours and minutes, or minutes and seconds"),
        ("MinMemoryNode", "64", "64 MB or 64 GB"),
        ("MinMemoryNode", "0", "all of a node’s memory"),
        ("NumNodes", "4-2", "a range like"),
        ("Gres", "0", "may still give it GPUs"),
        ("Gres", "b200:1", "There are a100."),
        ("Nice", "-5", "from 0"),
        ("Partition", "", "Write a name"),
        ("JobName", "a\u200bb", "invisible"),
        ("ReqNodeList", "n[2-", "n[2-"),
        ("Dependency", "12", "afterok:12"),
        ("StartTime", "01/02", "Write it like"),
        ("StartTime", "2031-02-30", "Write it like"),
        ("StartTime", "2020-01-01", "has passed"),
        ("StartTime", "2031-03-30 02:30", "clocks change"),
        ("other", "Deadline=now+1day", "submit it again"),
        ("other", "Coment=x", "Did you mean Comment?"),
        ("other", "timelimit=5", "in the field “Time limit”"),
        ("other", "Requeue=1 JobId=2", "yes or no"),
        *(("other", f"{name}=2", "not one of") for name in ("JobId", "Name", "UserId", "NodeName")),
    ],
)
def test_a_bad_value_is_explained_and_kept(slurm, waiting, form, web, field, text, cause):
    web.cookies["zone"] = "Europe/Berlin"
    page = form().send(**{"QOS": "high", field: text})
    assert cause in page.text(f"#id_{field}_error")
    assert (page.attributes("#id_QOS", "value"), slurm.acted) == (["high"], [])


def test_what_changed_since_the_page_was_opened_is_not_put_back(slurm, waiting, form, collect):
    page = form()
    slurm.change_job(1, time_limit_s=600)
    collect()
    assert "Nothing differs" in page.send().text("#problem")
    page.send(QOS="high")
    assert slurm.acted == ["change 1 QOS=high"]


def test_the_answer_tells_what_was_set_ignored_and_not_checked(waiting, form):
    answer = form().send(TimeLimit="1h", Nice="5", other="MailType=END")
    assert answer.text("h1") == "Change: partly done"
    assert said(answer) == (
        "It was partly changed. Time limit: 1 h (was 2 h). Nice: still 0, not 5. "
        "MailType: END (accepted, not checked). Slurm reported no error."
    )


def test_after_a_refusal_what_cannot_be_read_is_not_known(slurm, waiting, form):
    slurm.failures["act"] = BackendError("No.")
    assert said(form().send(QOS="high", other="Comment=x")) == (
        "It may have been partly changed. QOS: still normal, not high. "
        "Comment: not known whether it was set. Slurm said: No."
    )


@pytest.mark.parametrize("is_collected", [False, True])
def test_a_job_that_has_started_is_not_changed(slurm, waiting, form, collect, is_collected):
    page = form()
    start(slurm, 1)
    if is_collected:
        collect()
    assert ("It has started" in page.send(TimeLimit="5").text(), slurm.acted) == (True, [])


def test_a_throttle_goes_to_the_array_and_the_rest_to_its_waiting_tasks(slurm, form):
    slurm.add_job(job_id=1, array_job_id=1, display_id="1_[2-9%1]", task_count=8, shape=SHAPE)
    slurm.add_job(job_id=2, array_job_id=1, display_id="1_1", on="n1")
    form().send(TimeLimit="5", ArrayTaskThrottle="")
    assert slurm.acted == ["change 1_[2-9] TimeLimit=00:05:00", "change 1 ArrayTaskThrottle=0"]


def test_the_job_of_a_benchmarks_run_keeps_its_name(slurm, form):
    slurm.add_job(job_id=1, name="hpl-0123456789ab")
    assert "JobName" not in form().shown


@pytest.mark.parametrize(("verb", "typed"), [("change", {"QOS": "high"}), ("signal", {})])
def test_a_double_click_back_and_reload_send_nothing_more(slurm, form, collect, visit, verb, typed):
    slurm.add_job(job_id=1, on="n1" if verb == "signal" else None)
    page = form(verb)
    page.send(**typed)
    collect()
    assert page.send(**typed).text("h1") == f"{verb.capitalize()}: done"
    assert visit(page.url).text("#earlier").endswith("done")
    assert len(slurm.acted) == AuditEntry.objects.filter(action=f"ask to {verb}").count() == 1


@pytest.mark.parametrize(
    ("steps", "outcome", "doubt"),
    [
        (["batch", "0"], "done", ""),
        (["batch", "extern"], "not confirmed", "no running step"),
        (None, "done", "is not known"),
    ],
)
def test_a_signal_to_steps_says_whether_there_were_any(slurm, form, steps, outcome, doubt):
    slurm.add_job(job_id=1, on="n1")
    if steps:
        found = tuple(StepRecord(step_id=one, name=one, state="RUNNING") for one in steps)
        slurm.reports[1] = JobDetailsRecord(requested_tres="", steps=found)
    answer = form("signal").send()
    assert (answer.text("h1"), doubt in said(answer)) == (f"Signal: {outcome}", True)
    assert slurm.acted == ["signal 1 USR1 steps"]


@pytest.mark.parametrize("is_requeued", [False, True])
def test_a_job_that_no_longer_runs_is_not_signalled(slurm, form, meanwhile, is_requeued):
    slurm.add_job(job_id=1, on="n1")
    page = form("signal")
    meanwhile(lambda: slurm.requeue(1) if is_requeued else finish(slurm, 1))
    assert ("It is waiting" if is_requeued else "It has ended") in page.send().text()


def test_kill_is_not_a_signal(slurm, form):
    slurm.add_job(job_id=1, on="n1")
    assert (bool(form("signal").send(signal="KILL").all("#problem")), slurm.acted) == (True, [])
