import pytest

from launcher.logs.diagnosis import diagnose
from launcher.logs.log_result import LogResult
from launcher.logs.readers import READERS
from tests.launcher.logs import samples

GOOD = samples.stream()
CUT = samples.stream(end="")
TRACEBACK = "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'x'\n"
WATCHDOG = "[rank1]:[E] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n"
GPU_OOM = "[rank2]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
OOM_KILL = "slurmstepd-n1: error: Detected 2 oom-kill event(s) in StepId=7.0 cgroup.\n"
EXITED = "srun: error: n1: task 0: Exited with exit code 3\n"
PEER = "n2: Test NCCL failure common.cu:1 'remote process exited or there was a network error'\n"


def cancelled(why="", what="JOB 7"):
    return f"slurmstepd: error: *** {what} ON n2 CANCELLED AT 2026-01-02T03:04:05 {why}***\n"


def verdict(log, state=None, exit_code=None):
    return diagnose(log, READERS["stream"], {}, state, exit_code)


@pytest.mark.parametrize("reader", [*READERS.values(), lambda log, asked: LogResult()])
@pytest.mark.parametrize(
    ("log", "status"),
    [
        (GPU_OOM, "gpu_oom"),
        (WATCHDOG + GPU_OOM, "gpu_oom"),
        (OOM_KILL + cancelled(what="STEP 7.0"), "host_oom"),
        (GPU_OOM + cancelled("DUE TO TIME LIMIT "), "time_limit"),
        (cancelled(what="STEP 7.0") + cancelled("DUE TO PREEMPTION "), "preempted"),
        (cancelled("DUE TO JOB REQUEUE "), "preempted"),
        (cancelled("DUE TO NODE FAILURE "), "node_fail"),
        (WATCHDOG + "terminate called after throwing an instance\n" + EXITED, "nccl_timeout"),
        (WATCHDOG + "torch.distributed.DistBackendError: ncclRemoteError\n", "nccl_timeout"),
        (WATCHDOG + "api.RendezvousConnectionError: The connection has failed.\n", "nccl_timeout"),
        (TRACEBACK + WATCHDOG, "crashed"),
        (PEER + "srun: error: n1: task 0: Segmentation fault\n", "crashed"),
        (PEER + EXITED, "nccl_error"),
        ("RuntimeError: NCCL error in: a.cpp:1, unhandled system error\n", "nccl_error"),
        ("TimeoutError: The client socket has timed out after 60s\n" + EXITED, "rendezvous_error"),
        ("RuntimeError: failed to listen (errno: 98 - Address already in use)", "rendezvous_error"),
        ("RuntimeError: CUDA error: an illegal memory access was encountered\n", "crashed"),
        (EXITED + cancelled(), "crashed"),
        (cancelled("DUE TO TASK FAILURE ", "STEP 7.0"), "crashed"),
        (cancelled("DUE to SIGNAL Terminated "), "cancelled"),
        (cancelled() + TRACEBACK + EXITED, "cancelled"),
    ],
)
def test_the_log_alone_names_the_first_cause(log, status, reader):
    found = diagnose(log, reader, {})
    assert found.status == status
    assert found.message
    assert found.lines


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("/var/spool/slurm_script: line 9: xhpl: command not found", "xhpl"),
        ("sh: 1: fio: not found", "fio"),
        ("/var/spool/slurm_script: line 9: /opt/ior: No such file or directory", "/opt/ior"),
        ("slurmstepd: error: execve(): osu_bw: No such file or directory", "osu_bw"),
        ("ModuleNotFoundError: No module named 'torch'", "torch"),
        ("/usr/bin/python3: No module named nanotron", "nanotron"),
        (
            'Lmod has detected the following error: The following module(s) are unknown: "a/1"',
            "a/1",
        ),
        (
            'Lmod has detected the following error: The following module(s) are\nunknown: "a"',
            "modu",
        ),
        ("ERROR: Unable to locate a modulefile for 'cuda/99'", "cuda/99"),
        ("srun: unrecognized option '--container-image=a.sqsh'", "pyxis"),
        ("srun: error: Invalid MPI type 'pmix', --mpi=list for acceptable types", "--mpi=list"),
        ("ior: error while loading shared libraries: libmpi.so.40: cannot open", "libmpi.so.40"),
    ],
)
def test_what_is_missing_is_named(line, named):
    found = verdict(f"{line}\n{EXITED}", "FAILED", 2)
    assert found.status == "config_error"
    assert named in found.message


def test_the_failed_node_is_not_the_one_that_reports():
    log = cancelled("DUE TO NODE FAILURE ") + "srun: error: Node failure on gpu-07\n"
    assert verdict(log, "NODE_FAIL").failed_node == "gpu-07"
    assert verdict(cancelled("DUE TO NODE FAILURE ")).failed_node == ""


@pytest.mark.parametrize("state", [None, "COMPLETED"])
@pytest.mark.parametrize(
    "noise",
    [
        TRACEBACK,
        "Timeout: 600\n",
        "n1:1:1 [0] NCCL WARN unhandled system error, trying sockets\n",
        "bash: line 1: conda: command not found\n",
        "[W] failed to bind (errno: 98 - Address already in use)\n",
    ],
)
def test_what_a_run_survived_is_no_failure(noise, state):
    assert verdict(noise + GOOD, state).status == "ok"


@pytest.mark.parametrize(
    ("log", "state", "status"),
    [
        (GOOD, "TIMEOUT", "time_limit"),
        (GPU_OOM, "TIMEOUT", "time_limit"),
        ("", "DEADLINE", "time_limit"),
        ("", "OUT_OF_MEMORY", "host_oom"),
        ("", "BOOT_FAIL", "node_fail"),
        (cancelled(), "PREEMPTED", "preempted"),
        (GPU_OOM, "CANCELLED by 1000", "cancelled"),
        (cancelled("DUE TO PREEMPTION "), "CANCELLED", "preempted"),
        (GOOD, "FAILED", "crashed"),
        (cancelled(what="STEP 7.0"), "FAILED", "crashed"),
        (CUT + GPU_OOM, "FAILED", "gpu_oom"),
        (samples.stream(end="Failed Validation on array a[]") + EXITED, "FAILED", "wrong_result"),
        (GPU_OOM + GOOD, "COMPLETED", "ok"),
        (GOOD + OOM_KILL, "COMPLETED", "host_oom"),
        (CUT, "COMPLETED", "invalid"),
        ("", "COMPLETED", "invalid"),
        (CUT, None, "incomplete"),
    ],
)
def test_slurm_decides_and_the_log_refines(log, state, status):
    found = verdict(log, state)
    assert found.status == status
    assert bool(found.figures) == ("Triad" in log)


def test_a_death_before_the_time_limit_is_noted():
    assert "GPU ran out of memory" in verdict(GPU_OOM, "TIMEOUT").notes[0]


def test_an_unexplained_failure_shows_its_exit_status_and_last_words():
    found = verdict("disk on fire\n" + EXITED + "srun: tidying up\n" * 9, "FAILED", 3)
    assert "exit status 3" in found.message
    assert found.lines == ("disk on fire", EXITED.strip())
    assert verdict("a\nb\n", "FAILED", 3).lines == ("a", "b")


def test_a_login_scripts_complaint_does_not_explain_a_later_crash():
    log = "bash: line 1: conda: command not found\n" + CUT + EXITED
    assert verdict(log, "FAILED", 3).status == "crashed"


def test_telling_lines_are_few_short_and_show_the_cause():
    found = verdict(
        "".join(f"{'x' * 9000} {n} CUDA out of memory {'y' * 9000}\n" for n in range(9))
    )
    assert len(found.lines) == 5
    assert all(len(line) <= 400 and "CUDA out of memory" in line for line in found.lines)
