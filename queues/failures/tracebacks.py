"""This module tells from a Python traceback whether its exception ended the program."""

import re
from enum import Enum, auto

from queues.failures import lines

START = "Traceback (most recent"

_IGNORED = re.compile("Exception ignored|--- Logging error|Error in atexit")
_OUTERMOST = re.compile(r", in (?:<module>|_run_module_as_main)")


class Handling(Enum):
    UNKNOWN = auto()
    IGNORED = auto()
    REPORTED = auto()  # it ended only a thread, or the program logged it as a warning
    UNCAUGHT = auto()


def handling(text_before: str) -> Handling:
    """Says how the exception was handled, going by the frame at which its traceback starts.

    That is the frame that caught the exception, or else the outermost.
    """
    start = text_before.rfind(START)
    if start < 0:
        return Handling.UNKNOWN
    heading = "".join(text_before[:start].rsplit("\n", 2)[-2:])[-400:]
    frames = text_before[start:][:400]
    if _IGNORED.search(heading) or "_run_finalizers" in frames[:300]:
        return Handling.IGNORED
    if "ERROR" in heading and lines.is_warning(heading):  # such as one that says "falling back"
        return Handling.REPORTED
    if _OUTERMOST.search("".join(frames.split("\n")[1:2])):
        return Handling.UNCAUGHT
    if "Exception in thread" in heading or lines.is_warning(heading):
        return Handling.REPORTED
    return Handling.UNKNOWN
