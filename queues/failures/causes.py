"""This module lists the kinds of failure, with what is said of each when a log gives no detail."""

from dataclasses import dataclass
from enum import StrEnum


class CauseType(StrEnum):
    GPU_OOM = "gpu_oom"
    HOST_OOM = "host_oom"
    DISK_FULL = "disk_full"
    MISSING_FILE = "missing_file"
    MISSING_PACKAGE = "missing_package"
    MISSING_COMMAND = "missing_command"
    PERMISSION = "permission"
    MISSING_LIBRARY = "missing_library"
    GPU_UNUSABLE = "gpu_unusable"
    NCCL = "nccl"
    MPI = "mpi"
    SEGFAULT = "segfault"
    ILLEGAL_INSTRUCTION = "illegal_instruction"
    LICENCE = "licence"
    NETWORK = "network"
    EXCEPTION = "exception"
    TIME_LIMIT = "time_limit"
    PREEMPTED = "preempted"
    NODE_FAIL = "node_fail"

    @property
    def label(self) -> str:
        return _WORDS[self][0]

    @property
    def summary(self) -> str:
        return _WORDS[self][1]

    @property
    def advice(self) -> str:
        return _WORDS[self][2]


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    type: CauseType
    summary: str
    advice: str
    lines: tuple[str, ...] = ()
    line_number: int = 0  # how many newlines come before the key line
    node: str = ""  # one that the log names as failed, or as having a faulty GPU
    script_went_on: bool = False  # whether it is the shell's, and a later command printed more
    more_memory_helps: bool = False  # whether asking Slurm for more host memory does


_WORDS = {
    CauseType.GPU_OOM: (
        "GPU out of memory",
        "A GPU ran out of memory.",
        "Use a smaller batch or model, or ask for GPUs with more memory.",
    ),
    CauseType.HOST_OOM: (
        "Out of memory",
        "The program ran out of memory.",
        "Ask for more memory with --mem, or keep less data in memory at once.",
    ),
    CauseType.DISK_FULL: (
        "Disk full",
        "A disk had no space left.",
        "Free some space, or write elsewhere; check /tmp and caches in your home too.",
    ),
    CauseType.MISSING_FILE: (
        "Missing file",
        "A file or directory was not found.",
        "Check the path, and that the compute nodes can see it.",
    ),
    CauseType.MISSING_PACKAGE: (
        "Missing package",
        "A package that the program needs is not installed.",
        "Install it, or have the job's script activate an environment that has it.",
    ),
    CauseType.MISSING_COMMAND: (
        "Command not found",
        "A command was not found.",
        "Give its full path, or load its module.",
    ),
    CauseType.PERMISSION: (
        "Permission denied",
        "The job was denied access to a file or directory.",
        "Check its owner and mode with `ls -ld`, or use a path of your own.",
    ),
    CauseType.MISSING_LIBRARY: (
        "Missing library",
        "A shared library is missing or has the wrong version.",
        "Load the modules that the program was built with, or rebuild it on this cluster.",
    ),
    CauseType.GPU_UNUSABLE: (
        "GPU unusable",
        "The program could not use a GPU.",
        "Check that the job asks for GPUs, and that `nvidia-smi` or `rocm-smi` works in it.",
    ),
    CauseType.NCCL: (
        "NCCL error",
        "NCCL failed.",
        "Run it again with NCCL_DEBUG=INFO, which makes NCCL say more.",
    ),
    CauseType.MPI: (
        "MPI error",
        "MPI failed.",
        "Start the program with the MPI that it was built with, and check `srun --mpi=list`.",
    ),
    CauseType.SEGFAULT: (
        "Segmentation fault",
        "The program crashed with a segmentation fault.",
        "Try `ulimit -s unlimited`, then run a debug build to see where it crashes.",
    ),
    CauseType.ILLEGAL_INSTRUCTION: (
        "Illegal instruction",
        "The program used an instruction that the node's CPU does not have.",
        "Rebuild it for this CPU, or choose newer nodes with --constraint.",
    ),
    CauseType.LICENCE: (
        "No licence",
        "The program could not get a licence.",
        "Check the licence and its server, or wait for a free one with --licenses.",
    ),
    CauseType.NETWORK: (
        "Network error",
        "A network connection failed.",
        "Check the address; if compute nodes have no internet, download beforehand.",
    ),
    CauseType.EXCEPTION: (
        "Program error",
        "The program stopped with an error.",
        "Correct the code or the input that the error points to.",
    ),
    CauseType.TIME_LIMIT: (
        "Time limit",
        "The job reached its time limit.",
        "Ask for more time with --time, or save checkpoints and resume from them.",
    ),
    CauseType.PREEMPTED: (
        "Preempted",
        "Slurm preempted or requeued the job.",
        "Save checkpoints and use --requeue, or choose a partition or QOS without preemption.",
    ),
    CauseType.NODE_FAIL: (
        "Node failure",
        "A node failed.",
        "Submit the job again, and tell the admins if the same node fails twice.",
    ),
}
