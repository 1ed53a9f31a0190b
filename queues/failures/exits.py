"""This module says what an exit status proves by itself."""

from queues.failures.causes import Cause, CauseType

# These are Linux's numbers, whatever this server runs. A shell adds 128 to a child's signal.
_SIGNALS = {4: CauseType.ILLEGAL_INSTRUCTION, 11: CauseType.SEGFAULT}
_CODES = {
    126: Cause(
        type=CauseType.PERMISSION,
        summary="A command could not be executed.",
        advice="Check that it is a program for this machine, and executable (`chmod +x`).",
    ),
    127: Cause(
        type=CauseType.MISSING_COMMAND,
        summary="A command, or a library that it needs, was not found.",
        advice=CauseType.MISSING_COMMAND.advice,
    ),
}


def of_exit(code: int | None, signal: int | None) -> Cause | None:
    if kind := _SIGNALS.get(signal or (code or 0) - 128):
        return Cause(type=kind, summary=kind.summary, advice=kind.advice)
    return _CODES.get(code or 0)
