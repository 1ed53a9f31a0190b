"""These functions describe how a job or a step ended."""

from queues.models import Job
from queues.scheduler import states
from queues.scheduler.records import StepRecord

# Linux's numbers, whatever system Nodeglass itself runs on.
_SIGNALS = {
    1: "SIGHUP, a hang-up",
    2: "SIGINT, an interrupt",
    3: "SIGQUIT, a request to quit",
    4: "SIGILL, an illegal instruction: was it built for another CPU?",
    6: "SIGABRT, an abort by the program itself",
    7: "SIGBUS, a bus error",
    8: "SIGFPE, an arithmetic error",
    9: "SIGKILL, often for want of memory",
    10: "SIGUSR1",
    11: "SIGSEGV, a segmentation fault",
    12: "SIGUSR2",
    13: "SIGPIPE, a broken pipe",
    14: "SIGALRM, an alarm",
    15: "SIGTERM, a request to stop",
    24: "SIGXCPU, a limit on CPU time",
    25: "SIGXFSZ, a limit on file size",
}
_NOT_SIGNALS = {
    53: "It could not be launched: check that its output could be written, and its input read.",
    125: "",
}
_CODES = {126: "a command could not be executed", 127: "a command was not found"}


def describe_code(code: int | None, signal: int | None) -> str:
    if signal in _NOT_SIGNALS:  # Slurm's own error numbers, where the signal should be
        return _NOT_SIGNALS[signal]
    if signal:
        return f"It was ended by signal {signal}{_aside(_SIGNALS.get(signal))}."
    if not code:
        return "" if code is None else "It ended normally, with exit code 0."
    return f"It exited with code {_explained(code)}."


def _explained(code: int) -> str:
    meaning = _CODES.get(code)
    if code - 128 in _SIGNALS:
        meaning = f"a command was ended by {_SIGNALS[code - 128]}"
    return f"{code}{_aside(meaning)}"


def _aside(text: str | None) -> str:
    return f" ({text})" if text else ""


def describe(job: Job) -> str:
    if job.state == Job.UNKNOWN:
        why = "Accounting has no record of" if job.cluster.has_accounting else "Nothing records"
        return f"It left the queue before Nodeglass saw it end. {why} its outcome."
    if not job.has_ended:
        return ""
    cause = states.STOPPED_BECAUSE.get(job.state, "")
    if job.other_exit_code:
        codes = " or ".join(map(_explained, (job.exit_code or 0, job.other_exit_code)))
        return f"{cause} It exited with code {codes}; sacct prints both alike.".strip()
    # Slurm gives a job that it stopped an exit code of 0, which would read as success.
    status = job.exit_code or job.exit_signal or job.state == "COMPLETED"
    return f"{cause} {describe_code(job.exit_code, job.exit_signal) if status else ''}".strip()


def in_brief(code: int, *, is_in_doubt: bool | None) -> str:
    return f"{code} or {code + 128}" if is_in_doubt else str(code)


def of_step(step: StepRecord, job: Job) -> tuple[str, str]:
    """Returns a step's exit status for a table's cell, and in words.

    Steps are read from accounting, so a step's code may lack the 128 that its job's code has.
    """
    code = step.exit_code
    if step.exit_signal or code is None:
        signal = f"signal {step.exit_signal}" if step.exit_signal else ""
        return signal, describe_code(code, step.exit_signal)
    is_in_doubt = step.state == "FAILED" and code < 128 and job.cluster.cuts_exit_codes
    if step.step_id == "batch" and job.exit_code in (code, code + 128):
        code, is_in_doubt = job.exit_code or 0, bool(job.is_exit_code_in_doubt)
    words = "sacct prints both alike." if is_in_doubt else describe_code(code, None)
    return in_brief(code, is_in_doubt=is_in_doubt), words
