import json
import random
import time
import tracemalloc
from itertools import chain, repeat

import pytest

from queues.failures.causes import CauseType
from queues.failures.finder import NEEDLES, find_cause


def raised(message):
    return f'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    g()\n{message}\n'


def stopped(why="", what="JOB 7"):
    return f"slurmstepd: error: *** {what} ON n2 CANCELLED AT 2026-01-02T03:04:05 {why} ***\n"


BUG = raised("KeyError: 'x'")
GPU_OOM = raised("torch.OutOfMemoryError: CUDA out of memory.")
WATCHDOG = "[E] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
PEER = raised("RuntimeError: Connection reset by peer")
OOM_KILL = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.\n"
NO_CONDA = "job.sh: line 2: conda: command not found\n"
EXITED = "srun: error: n1: task 0: Exited with exit code 1\n"
TORCHRUN = raised("torch.distributed.elastic.multiprocessing.errors.ChildFailedError:")
CHAINED = "\nDuring handling of the above exception, another exception occurred:\n\n"
WORK = "".join(f"step {n} loss 0.5\n" for n in range(5))
UNCAUGHT = BUG.replace("in f", "in <module>")
NO_INIT = "CondaError: Run 'conda init' before 'conda activate'\n"
PREEMPTED = stopped("DUE TO PREEMPTION")


def kind(log, **known):
    cause = find_cause([log], **known)
    return cause and cause.type


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        (WATCHDOG + PEER + GPU_OOM + TORCHRUN + EXITED, "gpu_oom"),
        (PEER + BUG + TORCHRUN, "exception"),
        (BUG + raised("FileNotFoundError: No such file or directory: 'out'"), "exception"),
        (BUG + OOM_KILL, "host_oom"),
        ("tee: a: Disk quota exceeded\n" + BUG, "disk_full"),
        (stopped("DUE TO TIME\nLIMIT"), "time_limit"),
        (NO_CONDA + BUG, "exception"),
        (NO_CONDA + EXITED, "missing_command"),
        (NO_CONDA + WATCHDOG, "nccl"),
        (BUG + "MPI_ABORT was invoked on rank 0\nSegmentation fault\n", "exception"),
        (BUG + CHAINED + raised("OSError: [Errno 101] Network is unreachable"), "network"),
        (GPU_OOM + CHAINED + BUG, "gpu_oom"),
        (BUG + WORK + "Done\n", "exception"),
        (BUG + WORK * 100 + GPU_OOM, "gpu_oom"),
        (UNCAUGHT + "Job completed successfully\n", "exception"),
        (NO_INIT + raised("ModuleNotFoundError: No module named 'a'"), "missing_package"),
        ("Exception in thread Thread-1:\n" + BUG + GPU_OOM, "gpu_oom"),
        ("WARNING: no cache\n" + BUG + GPU_OOM, "gpu_oom"),
        ("ERROR: bad mesh\n" + "a\n" * 8 + EXITED + "a\n" * 8, "exception"),
        ("Fatal error:\nbad option\n  No such file or directory\n" + "a\n" * 9, "missing_file"),
        (GPU_OOM + stopped(), "gpu_oom"),
        (PREEMPTED + PEER + TORCHRUN, "preempted"),
        (PREEMPTED + WORK + GPU_OOM, "gpu_oom"),
        (WATCHDOG + stopped("DUE TO TIME LIMIT"), "time_limit"),
    ],
)
def test_the_first_real_error_is_the_cause(log, expected):
    assert kind(log) == expected


@pytest.mark.parametrize(
    "log",
    [
        "",
        NO_CONDA + WORK,
        NO_CONDA + "a\n" * 50 + EXITED,
        NO_CONDA + stopped(),
        stopped("DUE to SIGNAL Terminated") + PEER + BUG,
        "WARNING: Received 15 death signal\n" + PEER,
        "Exception ignored in: <function A.__del__>\n" + BUG,
        "CUDA out of memory\n" + WORK,
        BUG + WORK * 100,
        BUG + "Job completed successfully\n",
        TORCHRUN + EXITED,
        UNCAUGHT + WORK + "Job completed successfully\n",
        NO_INIT + stopped(),
        "Exception in thread Thread-1:\n" + BUG + stopped(),
        "ERROR: no plot\n" + "a\n" * 20,
        "ERROR: no plot\n" + stopped(),
    ],
)
def test_no_cause_is_guessed(log):
    assert kind(log) is None


@pytest.mark.parametrize("why", ["PREEMPTION", "JOB REQUEUE", "TIME LIMIT", "NODE FAILURE"])
def test_a_failed_job_is_not_explained_by_its_earlier_run(why):
    earlier = GPU_OOM + stopped(f"DUE TO {why}") + stopped(f"DUE TO {why}", "STEP 7.0")
    assert kind(earlier + BUG, state="FAILED") == "exception"
    assert kind(earlier + EXITED, state="FAILED") is None


def test_a_steps_own_time_limit_can_fail_a_job():
    assert kind(stopped("DUE TO TIME LIMIT", "STEP 7.0"), state="FAILED") == "time_limit"


def test_another_jobs_part_of_the_file_is_left_out():
    assert kind(GPU_OOM + OOM_KILL + BUG, job_id=8) == "exception"
    assert kind(GPU_OOM + OOM_KILL + BUG, job_id=7) == "host_oom"


def test_an_exception_shows_the_users_innermost_frame_of_the_same_rank():
    log = [
        "0: Traceback (most recent call last):",
        '0:   File "/home/a/train.py", line 9, in main',
        "0:     model(x)",
        '1:   File "/home/a/other.py", line 2, in wait',
        '0:   File "/env/site-packages/torch/nn.py", line 5, in forward',
        "0:     raise ValueError(shape)",
        "0: ValueError: bad shape",
    ]
    cause = find_cause(["\n".join(log)])
    assert (cause.lines, cause.line_number) == ((log[1], log[2], log[6]), 6)


def test_an_abort_shows_the_programs_last_words():
    log = "bad mesh\n-----\nMPI_ABORT was invoked on rank 0"
    assert find_cause([log]).lines == ("bad mesh", "MPI_ABORT was invoked on rank 0")


def test_of_chained_exceptions_the_last_is_shown():
    assert "ValueError" in find_cause([BUG + CHAINED + raised("ValueError: y")]).summary


def test_a_long_line_is_clipped_around_the_message():
    cause = find_cause(["a\r\n", "x" * 10**6, "\0\ud800 CUDA out of memory ", "y" * 10**6])
    [line] = cause.lines
    assert "CUDA out of memory" in line
    assert line.isprintable()
    assert (len(line), cause.line_number) == (400, 1)


@pytest.mark.parametrize("length", range((256 << 10) - 120, (256 << 10) + 20, 13))
def test_nothing_depends_on_where_the_text_is_cut(length):
    log = ("İ 5%\r" * 19 + "....\n") * (length // 100) + "." * (length % 100) + "\n"
    log += raised("\x1b[31mKeyError\x1b[0m: 'x'")
    cuts = sorted(random.Random(length).sample(range(len(log) - 90, len(log)), 30))
    pieces = [log[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    cause = find_cause(pieces)
    assert cause == find_cause([log])
    assert (len(cause.lines), cause.line_number) == (3, log.count("\n") - 1)


@pytest.mark.parametrize("piece", ["x" * 10**5, ("." * 5000 + "\n" + BUG) * 20])
def test_memory_does_not_grow_with_the_log(piece):
    tracemalloc.start()
    try:
        cause = find_cause(chain(repeat(piece, 200), [OOM_KILL]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert cause.type == "host_oom"
    assert peak < 6e6


@pytest.mark.parametrize("unit", ["a.", "Error", "\x1b[", "\x1b]", "0: ", " ".join(NEEDLES)])
def test_hostile_text_takes_no_long_time(unit):
    started = time.process_time()
    find_cause([(unit * (500 // len(unit) + 1) + " Error ") * (200_000 // max(len(unit), 500))])
    assert time.process_time() - started < 5


@pytest.mark.corpus
def test_real_logs_get_their_cause_and_its_line(corpus):
    folder = corpus / "job-failures"
    expectations = json.loads((folder / "expected.json").read_text())
    assert set(expectations) == {path.name for path in folder.glob("*.log")} != set()
    for name, expected in expectations.items():
        described = {"source", "slurm", "excerpt", "misleading", "note"}
        assert set(expected) - described == {"cause", "line"}, name
        cause = find_cause([(folder / name).read_bytes().decode(errors="replace")])
        if expected["cause"] == "none":
            assert cause is None, name
        else:
            assert cause.type is CauseType(expected["cause"]), name
            assert any(expected["line"] in line for line in cause.lines), name


@pytest.mark.parametrize(
    ("log", "summary"),
    [
        (
            "ERROR:root:No apex, falling back to torch\nTraceback (most recent call last):\n"
            "  File \"a.py\", line 2, in <module>\nModuleNotFoundError: No module named 'apex'\n"
            "step 1\nTraceback (most recent call last):\n"
            '  File "a.py", line 9, in <module>\nAssertionError: loss is nan\n',
            "loss is nan",
        ),
        (
            "job: line 2: /home/a/.rc: No such file or directory\nusage: a.py --lr LR\n"
            "a.py: error: the following arguments are required: --lr\n",
            "refused its arguments",
        ),
        ("KeyError: 'out of memory'\n", "KeyError"),
        ("job: line 2: 71 Killed   timeout -s KILL 1 sleep 100\n", None),
    ],
)
def test_an_alarming_line_yields_to_what_really_ended_the_job(log, summary):
    cause = find_cause([log])
    assert summary in cause.summary if summary else cause is None
