"""This module finds the whole number in a log when a metric's pattern matches only a part."""

import math
import re
from enum import Enum, auto

import regex

_NEAR = 80  # characters on each side of a group that may belong to its number

_SIGN = r"(?:(?<![\w.)\]+-])[-+−])?"  # the dash of `3-5` or `run-5` is none
_EXPONENT = r"(?:[eE][-+]?[0-9]+|[dD][-+][0-9]+)"
_SEPARATORS = ",_'’\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"
_GROUPED = rf"[1-9][0-9]{{0,2}}(?:[{_SEPARATORS}][0-9]{{3}})+"
_NOT_FINITE = r"[-+]?(?i:(?:1\.\#|\.)?(?:[qs]?nan|inf(?:inity)?)|1\.\#ind|∞)"
_UNIT = re.compile(r"(?:[kKMGT]i?[Bb]?|B|[mµμun]?s)(?![A-Za-z0-9])")
_WITH_UNIT = re.compile(rf"[-+]?[0-9.]{{1,30}}(?:,[0-9.]{{3,30}})*({_UNIT.pattern})")
# This matches hours, minutes and seconds, as the shell's `time` prints them.
_DURATION = re.compile(r"(?<![\w.])(?:[0-9]+[hm]){1,2}[0-9]+(?:\.[0-9]+)?[ms]\b")

_NUMBER = re.compile(rf"[-+−]?(?:(?:{_GROUPED}|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+){_EXPONENT}?")
_TO_PYTHON = str.maketrans("−dD", "-ee", _SEPARATORS)
# The first matches digits with any separators between them, the second with decimal points alone.
_RUNS = [
    re.compile(rf"{_SIGN}(?:(?<![\w.])\.)?[0-9](?:[{between}]?[0-9])*(?:\.?{_EXPONENT})?")
    for between in (f".:{_SEPARATORS}", ".")
]
# With a decimal comma, Indian grouping or a time, reading one side of the mark would be wrong.
_AMBIGUOUS = re.compile(
    rf"[-+−]?(?:[0-9]+(?:\.[0-9]{{3}})*,[0-9]+{_EXPONENT}?"
    r"|[0-9]{1,2}(?:,[0-9]{2})+,[0-9]{3}(?:\.[0-9]+)?|[0-9]{1,3}(?::[0-9]{2})+(?:[.,][0-9]+)?)"
)
# `(\S+)` also captures quotes, brackets, punctuation, or the `tensor(` of PyTorch.
_WRAPPED = re.compile(r"""\s*(?:[A-Za-z][\w.]*\()?[(\[{"'$]*(.*?)[\s,;.:)\]}"'%|]*""", re.DOTALL)
_STARTS_AS_NUMBER = re.compile(r"[-+−]?\.?[0-9]")
_IS_NOT_FINITE = re.compile(rf"({_NOT_FINITE})(?:\(\w*|0*)")
_BLANKS = ("n/a", "na", "none", "null")

_PIECE = re.compile(
    r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]])*\]|\(\?#[^)]*\)"
    r"|(?P<group>\((?:\?P?<\w+>|(?![?*])))|[()]",
    re.DOTALL,
)
_PIECE_OR_COMMENT = re.compile(rf"{_PIECE.pattern}|#[^\n]*", re.DOTALL)
_SKIPS_TO_A_DIGIT = re.compile(r"(\\D|\[\^(?:\\d|0-9)[-.]{0,2}\])(?=[*+]\((?:\?P?<\w+>)?$)")
_VERBOSE = re.compile(r"\(\?[\w-]*x[\w-]*([):])")
_BACKREFERENCE = re.compile(r"\\[1-9]|\\g<|\(\?\(")


class NoNumber(Enum):
    WORD = auto()  # the pattern has met a line of prose
    BLANK = auto()  # the program says that it has no value
    UNREADABLE = auto()


class Finder:
    """A finder extends a figure's pattern to match any value in the place of its group.

    `loss ([\\d.]+)` as written would pass over `loss nan` and `loss -2`, and an earlier value would
    be taken for the last.
    """

    def __init__(self, pattern: str) -> None:
        before, group, after = _split(pattern)
        # A separator that the pattern spells out, as in `\d+,(\d+)`, is where the number ends.
        self._stops_left = bool(re.search(r"(?:[,:_-]|\\\.)\((?:\?P?<\w+>)?$", before))
        is_a_field = before.endswith(",(") or bool(re.match(r"\),(?! |\\s|\?|$)", after))
        self._stops_right = bool(
            (is_a_field and after.startswith("),"))
            or re.match(r"\)(?:[:_](?!\?)|\\\.\(?(?:\\d|\[0))", after)
        )
        self._ends_in_comma = after == "),"
        self._splits_duration = bool(
            re.search(r"[hm]\([^(]*$", before) or re.match(r"\)[hm]", after)
        )
        if group and not _BACKREFERENCE.search(pattern):
            # `loss\D+([\d.]+)` would skip a nan, and take whatever number comes next.
            stop = rf"(?:(?!(?<![A-Za-z]){_NOT_FINITE}(?![A-Za-z]))"
            before = _SKIPS_TO_A_DIGIT.sub(lambda skip: f"{stop}{skip[1]})", before)
            pattern = f"{before}{group}|{_other_values(group, is_a_field, after)}{after}"
        self.pattern = regex.compile(pattern, regex.MULTILINE)

    def read(self, text: str, start: int, end: int) -> float | NoNumber:
        """Reads the value whose group has this span. It may be nan or infinite."""
        if start >= end:
            return NoNumber.WORD
        if end - start > 10 * _NEAR:
            return NoNumber.UNREADABLE if text[start].isdigit() else NoNumber.WORD
        if text[start:end] == "." and text.startswith(("nan", "inf"), end):  # as YAML writes them
            end += 3
        is_alone = text[start - 1 : start].isspace() and text[end : end + 1].isspace()
        if is_alone and _NUMBER.fullmatch(text, start, end):
            return _value(text[start:end])
        wrapped = _WRAPPED.fullmatch(text, start, end)
        start, end = wrapped.span(1) if wrapped else (start, end)
        if odd := _IS_NOT_FINITE.fullmatch(text, start, end):
            if not re.search("(?i)inf|∞", odd[1]):
                return math.nan
            return -math.inf if odd[1].startswith("-") else math.inf
        if not _STARTS_AS_NUMBER.match(text, start, end):
            return NoNumber.BLANK if text[start:end].lower() in _BLANKS else NoNumber.WORD
        if not self._splits_duration and _is_part_of_duration(text, start, end):
            return NoNumber.UNREADABLE
        return self._widened(text, start, end)

    def _widened(self, text: str, start: int, end: int) -> float | NoNumber:
        first = start if self._stops_left else max(start - _NEAR, 0)
        last = end if self._stops_right else end + _NEAR
        digit = start + (text[start] in "-+−")
        for run in _RUNS:
            around = (one for one in run.finditer(text, first, last) if one.end() >= end)
            whole = next(around, None)
            if not whole or whole.start() > digit:
                break
            written = text[min(whole.start(), start) : whole.end()]
            is_cut_at_comma = self._ends_in_comma and text[end : whole.end()].startswith(",")
            if _NUMBER.fullmatch(written):
                return NoNumber.UNREADABLE if is_cut_at_comma else _value(written)
            if _AMBIGUOUS.fullmatch(written) and not is_cut_at_comma:
                break
        return NoNumber.UNREADABLE


def unit_of(text: str, start: int) -> str:
    """Returns the multiplier or unit that is joined to the number which starts here."""
    found = _WITH_UNIT.match(text, start)
    return found[1] if found else ""


def _is_part_of_duration(text: str, start: int, end: int) -> bool:
    """Says whether the number is only part of a duration, as 30.5 is in `1m30.5s`.

    In `0m30.5s` it is the whole duration.
    """
    if not re.search("[hm]", text[max(start - 1, 0) : end + 1]):
        return False
    near = _DURATION.finditer(text, max(start - _NEAR, 0), end + _NEAR)
    whole = next((one for one in near if one.start() <= start and end <= one.end()), None)
    if not whole:
        return False
    return bool(re.search("[1-9]", text[whole.start() : start] + text[end : whole.end()]))


def plottable(number: float) -> float | None:
    """Returns None for a huge number and 0 for a tiny one, so that sums and ratios stay finite."""
    if not abs(number) < 1e100:
        return None
    return number if abs(number) > 1e-100 else 0.0


def _value(written: str) -> float:
    number = float(written.translate(_TO_PYTHON))
    return math.copysign(math.inf, number) if (small := plottable(number)) is None else small


def _split(pattern: str) -> tuple[str, str, str]:
    """Splits a pattern into the text before its first group, that group, and the text after."""
    start = depth = 0
    verbose = _VERBOSE.match(pattern)
    # Where only a part of a pattern is verbose, its comments cannot be told from its text.
    if _VERBOSE.search(pattern, int(bool(verbose and verbose[1] == ")"))):
        return pattern, "", ""
    for piece in (_PIECE_OR_COMMENT if verbose else _PIECE).finditer(pattern):
        if not start:
            start = piece.end() if piece["group"] else 0
        elif piece["group"] or piece[0] == "(":
            depth += 1
        elif piece[0] == ")" and (depth := depth - 1) < 0:
            return pattern[:start], pattern[start : piece.start()], pattern[piece.start() :]
    return pattern, "", ""


def _other_values(group: str, is_a_field: bool, after: str) -> str:
    """Returns a pattern for nan, for exponents, and for any number of which `group` fits a part."""
    digits = "[0-9]+" if is_a_field else f"(?:{_GROUPED}|[0-9]+)"
    marks = "." if is_a_field else ".,"
    # A unit may be joined to it, as in `nanms`, but `info` is a word.
    ends = "" if re.match(r"\)[A-Za-zµμ]", after) else f"(?:(?![A-Za-z])|(?={_UNIT.pattern}))"
    return (
        rf"[ ]{{0,30}}(?<![A-Za-z])(?:[\"']|tensor\()?{_NOT_FINITE}{ends}[\"']?"
        r"|(?<![A-Za-z])null(?![A-Za-z])"
        rf"|(?<![\w.,])(?=(?:{group}))[0-9]+(?:\.[0-9]+)?[kKMG](?![A-Za-z0-9])"
        rf"|(?<![0-9]|[0-9][{marks}]){_SIGN}"
        rf"(?:[0-9]+(?:\.[0-9]*)?[eEdD][-+][0-9]+|(?=[0-9,]{{0,30}}?(?:{group})){digits}(?:\.[0-9]+)?)"
        rf"(?![0-9]|[{marks}][0-9])"
    )
