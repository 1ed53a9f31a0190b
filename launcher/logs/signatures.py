"""This module lists the error messages that identify a failure, whichever program printed them."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import partial

from launcher.logs.log_result import Status


class Priority(IntEnum):
    """The failure with the lowest value explains the others. In a tie the earliest one does."""

    NODE_LOST = auto()
    ENDED_BY_SLURM = auto()
    HOST_MEMORY = auto()
    GPU_MEMORY = auto()
    SETUP = auto()
    OWN_ERROR = auto()
    PEER_LOST = auto()  # what the other ranks report when one has died
    VAGUE = auto()
    CANCELLED = auto()


@dataclass(frozen=True)
class Signature:
    status: Status
    priority: Priority
    message: str  # {} stands for what `pattern` captures
    needles: tuple[str, ...]  # plain text, which is many times faster to look for than a pattern
    pattern: str = ""
    unless: str = ""
    survivable: bool = False  # programs print it and carry on
    only_at_start: bool = False  # it explains nothing once the benchmark runs


_bad_setup = partial(Signature, Status.CONFIG_ERROR, Priority.SETUP)
_setup_warning = partial(_bad_setup, survivable=True, only_at_start=True)
_gpu_oom = partial(Signature, Status.GPU_OOM, Priority.GPU_MEMORY, "A GPU ran out of memory.")
_crash = partial(Signature, Status.CRASHED, Priority.OWN_ERROR)
_vague_crash = partial(Signature, Status.CRASHED, Priority.VAGUE)

_EXCEPTION = r"^((?:[\w.]{0,100}(?:Error|Exception)): .{0,200})"
# Exceptions that only pass on a signal, or the loss of another rank.
_SECONDARY_ERRORS = (
    r"(?i)ChildFailed|SignalException|Rendezvous|Dist[a-z]{1,10}Error|nccl|socket|watchdog"
    r"|by peer|Broken ?pipe|Address already|Timed out|Connection (?:refused|reset|closed)"
)

FAILURES = (
    Signature(
        Status.NODE_FAIL,
        Priority.NODE_LOST,
        "Node {} failed.",
        ("Node failure on ",),
        r"Node failure on ([\w.\[\],-]{0,200}[\w\]])",
    ),
    # The node after ON in this line is the one that reports it, not the one that failed.
    Signature(
        Status.NODE_FAIL, Priority.ENDED_BY_SLURM, "A node failed.", ("DUE TO NODE FAILURE",)
    ),
    Signature(
        Status.PREEMPTED,
        Priority.ENDED_BY_SLURM,
        "Slurm preempted or requeued the job.",
        ("DUE TO PREEMPTION", "DUE TO JOB REQUEUE"),
    ),
    Signature(
        Status.TIME_LIMIT,
        Priority.ENDED_BY_SLURM,
        "The job reached its time limit.",
        ("DUE TO TIME LIMIT",),
    ),
    Signature(
        Status.HOST_OOM,
        Priority.HOST_MEMORY,
        "A task was killed for using more memory than the job was given.",
        ("oom_kill event", "oom-kill event", ": Out Of Memory", "Exceeded job memory limit"),
        unless=r"Detected 0 ",
    ),
    _gpu_oom(
        (
            "CUDA out of memory",
            "HIP out of memory",
            "OutOfMemoryError",
            "CUDA error: out of memory",
            "CUDA_ERROR_OUT_OF_MEMORY",
            "CUBLAS_STATUS_ALLOC_FAILED",
        ),
        unless=r"java\.lang",
    ),
    _gpu_oom(("out of memory'",), r"(?i)(?:cuda|hip) failure"),
    _bad_setup(
        "srun does not know the container options, so pyxis is not installed on this cluster. "
        "Use Apptainer, or no container.",
        ("unrecognized option",),
        r"unrecognized option ['\"`‘]?--container-",
    ),
    _setup_warning(
        "Slurm does not have the MPI plugin that was asked for. Choose one from `srun --mpi=list`.",
        (
            "plugin name for mpi/",
            "cannot find mpi plugin",
            "Invalid MPI type",
            "invalid MPI type",
            "Cannot create context for mpi/",
        ),
    ),
    _setup_warning(
        "The module {} does not exist on this cluster. Look for its name with `module avail`.",
        ("module(s) are unknown", "Unable to locate a modulefile"),
        r"(?:unknown:|modulefile for) ['\"]?([^\s'\"]{1,100})",
    ),
    # Lmod wraps its messages to the terminal's width.
    _setup_warning(
        "A module could not be loaded. Look for its name with `module spider`.",
        ("Lmod has detected the following error",),
        unless=r"unknown: \S",
    ),
    _bad_setup(
        "The program {} was not found on the node. Give its full path, or load its module.",
        ("execve(): ",),
        r"execve\(\): (.{1,200}?): No such file",
    ),
    _setup_warning(
        "The program {} was not found on the node. Give its full path, or load its module.",
        (": command not found", ": not found"),
        r"(?:^|: )([^\s:]{1,200}): (?:command )?not found$",
        unless=r"\.bashrc|profile|NCCL",
    ),
    _setup_warning(
        "The job's script could not find {} on the node. Check the path.",
        (": No such file or directory",),
        r": line [0-9]{1,6}: (?:exec: )?([^\s:]{1,200}): No such file",
        unless=r"\.bashrc|profile",
    ),
    _bad_setup(
        "The library {} was not found on the node. Load the modules the program was built with.",
        ("error while loading shared libraries",),
        r"shared libraries: ([^\s:]{1,200})",
        survivable=True,
    ),
    _bad_setup(
        "The Python module {} is not installed. Use an environment or an image that has it.",
        ("No module named ",),
        r"(?:^ModuleNotFoundError|python[0-9.]{0,5}):.{0,200}?No module named '?([\w.]{1,100})",
        survivable=True,
    ),
    _crash(
        "The program crashed: {}.",
        ("Segmentation fault", "Bus error", "Illegal instruction", "Floating point exception"),
        r"(Segmentation fault|Bus error|Illegal instruction|Floating point exception)",
    ),
    _crash(
        "The program crashed: {}.",
        ("(SIGSEGV)", "(SIGBUS)", "(SIGILL)", "illegal memory access"),
        r"(SIGSEGV|SIGBUS|SIGILL|illegal memory access)",
        unless="Test (?:CUDA|HIP) failure|NCCL WARN",
    ),
    _crash(
        "The program stopped with {}",
        ("Error: ", "Exception: "),
        _EXCEPTION,
        unless=_SECONDARY_ERRORS + "|^Error: |ModuleNotFound|OutOfMemory",
        survivable=True,
    ),
    Signature(
        Status.NCCL_ERROR,
        Priority.OWN_ERROR,
        "NCCL failed. NCCL_DEBUG=INFO makes it say more.",
        (
            "Test NCCL failure",
            "unhandled system error",
            "unhandled cuda error",
            "NCCL error in",
            "ncclSystemError",
            "ncclInternalError",
            "ncclUnhandledCudaError",
        ),
        unless="remote process exited|NCCL (?:INFO|WARN)",
    ),
    Signature(
        Status.NCCL_ERROR,
        Priority.PEER_LOST,
        "NCCL lost a rank: its process ended, or the network failed.",
        ("remote process exited", "ncclRemoteError"),
        unless="NCCL (?:INFO|WARN)",
    ),
    Signature(
        Status.NCCL_TIMEOUT,
        Priority.PEER_LOST,
        "A collective operation timed out, waiting for a rank that never joined it.",
        ("Watchdog caught collective operation timeout", ": Test timeout ("),
    ),
    Signature(
        Status.RENDEZVOUS_ERROR,
        Priority.PEER_LOST,
        "The ranks could not reach each other at the head node's address.",
        (
            "RendezvousConnectionError",
            "RendezvousTimeoutError",
            "client socket has timed out",
            "DistStoreError",
        ),
        # Agents also lose the head when it is simply the first to finish.
        survivable=True,
    ),
    Signature(
        Status.RENDEZVOUS_ERROR,
        Priority.PEER_LOST,
        "The port on which the ranks meet is already in use.",
        ("Address already in use", "EADDRINUSE"),
        survivable=True,
        only_at_start=True,
    ),
    _vague_crash(
        "The program stopped with a Python traceback.",
        ("Traceback (most recent call last)",),
        survivable=True,
    ),
    _vague_crash(
        "A task ended with exit status {}.",
        ("Exited with exit code",),
        r"srun: error: .{0,300}Exited with exit code ([0-9]{1,3})",
    ),
    _vague_crash(
        "A task failed, and the others were stopped.",
        (
            "DUE TO TASK FAILURE",
            "MPI_ABORT was invoked",
            "called MPI_Abort",
            "BAD TERMINATION OF ONE OF YOUR",
            "exited on signal",
            "exited with non-zero status",
            "ChildFailedError",
            "terminate called after throwing",
            ": Aborted",
        ),
    ),
    Signature(
        Status.CANCELLED,
        Priority.CANCELLED,
        "The job was cancelled.",
        (" CANCELLED AT ",),
        unless=" DUE TO (?!SIGNAL)",
    ),
)
