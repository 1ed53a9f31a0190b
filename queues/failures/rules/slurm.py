"""These rules know the messages of slurmstepd and srun, whose prefixes differ between versions."""

from functools import partial

from queues.failures.causes import CauseType
from queues.failures.rule import Priority, Rule

# Slurm writes in the middle of whatever line the program was writing.
_slurm = partial(Rule, in_warnings=True)
_NODES = r"([\w.\[\],-]{0,200}[\w\]])"
_STATE = r"(?:State|[Ss]tatus(?: is)?) ?[:=] ?'?"

STEP_TIME_LIMIT = _slurm(
    CauseType.TIME_LIMIT,
    "DUE TO TIME LIMIT",
    when=r"\bSTEP [0-9]",
    priority=Priority.ENDED_BY_SLURM,
)
CANCELLED = _slurm(
    None,
    " CANCELLED AT ",
    "The job was cancelled.",
    when="CANCELLED AT",
    unless=" DUE TO (?!SIGNAL)",
    priority=Priority.CANCELLED,
)

RULES = (
    _slurm(
        CauseType.NODE_FAIL,
        "Node failure on ",
        "Node {} failed.",
        f"Node failure on {_NODES}",
        node=f"Node failure on {_NODES}",
        when="Node failure on ",
        priority=Priority.NODE_LOST,
    ),
    # The node after ON in this line is the one that reports it, not the one that failed.
    _slurm(
        CauseType.NODE_FAIL,
        "DUE TO NODE FAILURE | Job killed due node failure",
        when="DUE TO|killed due",
        priority=Priority.ENDED_BY_SLURM,
    ),
    _slurm(
        CauseType.PREEMPTED,
        "DUE TO PREEMPTION | DUE TO JOB REQUEUE",
        when="DUE TO",
        priority=Priority.ENDED_BY_SLURM,
    ),
    STEP_TIME_LIMIT,
    _slurm(
        CauseType.TIME_LIMIT,
        "DUE TO TIME LIMIT | exceeded its time limit and its allocation",
        when="DUE TO|allocation",
        priority=Priority.ENDED_BY_SLURM,
    ),
    _slurm(
        CauseType.HOST_OOM,
        "oom_kill event | oom-kill event | : Out Of Memory | Exceeded job memory limit"
        " | Exceeded step memory limit | exceeded memory limit ( | exceeded virtual memory limit",
        "A task was killed for using more memory than the job was given.",
        when=r"kill event|[0-9]: Out Of Memory|(?:job|step|exceeded|virtual) memory limit",
        unless="Detected 0 |at some point",
        priority=Priority.KILLED_FOR_MEMORY,
    ),
    # Old versions also print this when only the page cache reached the limit.
    _slurm(
        CauseType.HOST_OOM,
        "memory limit at some point",
        near="Killed|Bus error|oom-kill|died by signal",
        priority=Priority.HINT,
    ),
    # A log that was copied from a terminal or a mail may be wrapped.
    *(
        _slurm(kind, " CANCELLED AT ", when="[^*]$", near=why, priority=Priority.ENDED_BY_SLURM)
        for kind, why in (
            (CauseType.TIME_LIMIT, r"DUE\s+TO\s+TIME\s+LIMIT"),
            (CauseType.PREEMPTED, r"DUE\s+TO\s+(?:PREEMPTION|JOB\s+REQUEUE)"),
            (CauseType.NODE_FAIL, r"DUE\s+TO\s+NODE\s+FAILURE"),
        )
    ),
    CANCELLED,
    # submitit catches the signal that Slurm sends first.
    _slurm(
        CauseType.TIME_LIMIT,
        "timed-out and not checkpointable | timed-out too many times | this job is timed-out",
        priority=Priority.ENDED_BY_SLURM,
    ),
    _slurm(CauseType.PREEMPTED, "this job is preempted", priority=Priority.ENDED_BY_SLURM),
    # Epilogues and workflow managers repeat a job's state.
    _slurm(CauseType.TIME_LIMIT, "TIMEOUT", when=_STATE + "TIMEOUT", priority=Priority.HINT),
    _slurm(CauseType.NODE_FAIL, "NODE_FAIL", when=_STATE + "NODE_FAIL", priority=Priority.HINT),
    _slurm(CauseType.PREEMPTED, "PREEMPTED", when=_STATE + "PREEMPTED", priority=Priority.HINT),
    _slurm(
        CauseType.NODE_FAIL,
        "Task launch for ",
        "Node {} did not start the job's tasks.",
        f"failed on node {_NODES}",
        when="failed on node .*(?:Communication connection|Socket timed out|Zero Bytes)",
        node=f"failed on node {_NODES}",
        priority=Priority.PEER_LOST,
    ),
)
