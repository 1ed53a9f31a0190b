"""This module tells from a Python traceback whether its exception ended the program."""

import re
from enum import Enum, auto

from queues.failures import lines

START = "Traceback (most recent"

_IGNORED = re.compile("Exception ignored|--- Logging error|Error in atexit")
_OUTERMOST = re.compile(r", in (?:<module>|_run_module_as_main)")


class Fate(Enum):
    UNKNOWN = auto()
    IGNORED = auto()
    REPORTED = auto()  # it ended only a thread, or the program logged it as a warning
    UNCAUGHT = auto()


def fate(text_before: str) -> Fate:
    """A traceback starts at the frame that caught the exception, or else at the outermost."""
    start = text_before.rfind(START)
    if start < 0:
        return Fate.UNKNOWN
    heading = "".join(text_before[:start].rsplit("\n", 2)[-2:])[-400:]
    frames = text_before[start:][:400]
    if _IGNORED.search(heading) or "_run_finalizers" in frames[:300]:
        return Fate.IGNORED
    if "ERROR" in heading and lines.is_warning(heading):  # such as one that says "falling back"
        return Fate.REPORTED
    if _OUTERMOST.search("".join(frames.split("\n")[1:2])):
        return Fate.UNCAUGHT
    if "Exception in thread" in heading or lines.is_warning(heading):
        return Fate.REPORTED
    return Fate.UNKNOWN
