"""This module describes an error that was found in a log, and picks the lines that show it."""

import re

from queues.failures import lines
from queues.failures.causes import Cause, CauseType
from queues.failures.rule import Priority
from queues.failures.scanner import Hit

_SUMMARY = 200  # characters
_OPEN_ENDS = (":", ",", "...", " are", " the", " CANCELLED AT")
_OF_SHELL_OR_SLURM = re.compile(r": line [0-9]+: |srun: |slurmstepd|\] error: ")
_FRAME = re.compile(r'File "([^"]*)", line [0-9]')
_LIBRARY = re.compile(r"-packages/|/lib(?:64)?/python|^<")


def cause(hit: Hit, kind: CauseType) -> Cause:
    return Cause(
        type=kind,
        summary=summary(hit),
        advice=advice(hit),
        lines=(
            *(_own_frame(hit) or _last_words(hit)),
            key_line(hit),
            *map(lines.clip, _continuation(hit)),
        ),
        line_number=hit.line_number,
        node=node(hit),
        script_went_on=_script_went_on(hit),
        more_memory_helps=kind is CauseType.HOST_OOM and hit.rule.more_memory_helps,
    )


def summary(hit: Hit) -> str:
    rule = hit.rule
    if rule.summary and "{}" not in rule.summary:
        return rule.summary
    wrapped = " ".join([hit.message, *map(lines.without_prefixes, _continuation(hit))])
    match = re.search(rule.detail, hit.message) or re.search(rule.detail, wrapped)
    if not match or not (detail := next(filter(None, match.groups()), "")):
        return rule.type.summary if rule.type else ""
    if rule.summary.endswith("{}"):
        detail = detail.partition(". ")[0].rstrip(".: ") + "."
    return lines.clip(rule.summary.format(detail), _SUMMARY)


def advice(hit: Hit) -> str:
    return hit.rule.advice or (hit.rule.type.advice if hit.rule.type else "")


def node(hit: Hit) -> str:
    match = re.search(hit.rule.node, hit.line) if hit.rule.node else None
    return match[1] if match else ""


def key_line(hit: Hit) -> str:
    found = (hit.line.lower().find(needle) for needle in hit.rule.needles)
    return lines.clip(hit.line, keep=min((at for at in found if at >= 0), default=0))


def _script_went_on(hit: Hit) -> bool:
    later = (line for line in hit.after if not _OF_SHELL_OR_SLURM.search(line))
    return not hit.stops_program and bool(re.search(": line [0-9]+: ", hit.message)) and any(later)


def _own_frame(hit: Hit) -> list[str]:
    """Returns the innermost frame of a Python traceback that is not in a library."""
    frames = []
    following = hit.line
    for distance, line in enumerate(reversed(hit.before)):
        if frame := _FRAME.search(line):
            is_code = following is not hit.line and not _FRAME.search(following)
            frames.append([line, following] if is_code else [line])
            if not _LIBRARY.search(frame[1]):
                return [lines.clip(one) for one in frames[-1]]
        elif "Traceback (most" in line or (distance > 4 and not frames):
            break
        following = line
    return [lines.clip(one) for one in frames[0]] if frames else []


def _last_words(hit: Hit) -> list[str]:
    """Returns the few lines before a hit that only reports some earlier error."""
    if hit.rule.priority is not Priority.SYMPTOM:
        return []
    return [lines.clip(line) for line in hit.before[-6:] if re.search("[A-Za-z]", line)][-3:]


def _continuation(hit: Hit) -> list[str]:
    """Returns the next lines, if the message seems to go on in them."""
    is_open = hit.message.endswith(_OPEN_ENDS) or "Lmod has" in hit.message
    return hit.after[:2] if is_open else []
