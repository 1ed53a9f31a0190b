"""This module finds the lines that the rules know, in one pass over a log of any size."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise

from queues import text_files
from queues.failures import lines, tracebacks
from queues.failures.rule import Priority, Rule
from queues.failures.rules import RULES, programs
from queues.failures.tracebacks import Handling

# These are numbers of characters.
_BLOCK = 256 << 10
_BEFORE = 8000
_AFTER = 2000
_REACH = 600  # how much of a long line is read on each side of a needle, at least

_EXCEPTION = re.compile(programs.EXCEPTION_LINE)
_LETTERS = bytes(c if chr(c) in string.ascii_lowercase else ord(" ") for c in range(256))


def _words(text: str) -> set[bytes]:
    return set(text.encode("ascii", "replace").translate(_LETTERS).split())


def _index() -> dict[str, set[int]]:
    places = defaultdict(set)
    for place, rule in enumerate(RULES):
        for needle in rule.needles:
            places[needle].add(place)
    return places


_RULES_OF = _index()
_WORDS_OF = {needle: sorted(_words(needle), key=len, reverse=True) for needle in _RULES_OF}


@dataclass(frozen=True)
class Hit:
    """A hit is a line that a rule accepts."""

    rule: Rule
    line: str  # as it is shown, with the prefixes of launchers
    message: str  # without them
    line_number: int
    offset: int  # in the log without escapes
    text_before: str
    text_after: str

    @cached_property
    def is_raised(self) -> bool:
        return bool(_EXCEPTION.search(self.message))

    @cached_property
    def handling(self) -> Handling:
        return tracebacks.handling(self.text_before) if self.is_raised else Handling.UNKNOWN

    @cached_property
    def stops_program(self) -> bool:
        """Says whether a program stops at this line, as opposed to merely printing it."""
        if self.rule.priority <= Priority.KILLED_FOR_MEMORY:
            return True
        if self.rule.never_fatal or (self.rule.survivable and self.handling is Handling.REPORTED):
            return False
        if self.rule.in_warnings and lines.is_warning(self.message):
            return False
        return not self.rule.survivable or self.is_raised or lines.is_fatal(self.message)

    @cached_property
    def before(self) -> list[str]:
        return lines.of_same_task(self.line, self.text_before)

    @cached_property
    def after(self) -> list[str]:
        return lines.of_same_task(self.line, self.text_after)


@dataclass(frozen=True)
class Block:
    text: str
    offset: int
    line_number: int
    text_before: str
    text_after: str

    def hits(self) -> Iterator[Hit]:
        text = self.text_before + self.text + self.text_after
        # One letter's lower case is two characters, which would shift every position.
        searched = text.replace("İ", "I").lower().replace("\r", "\n")
        first = counted = len(self.text_before)
        line_number = self.line_number
        for (start, end), places in sorted(self._candidates(searched).items()):
            line = text[start:end].strip()
            message, rules = _rules_for(line, tuple(sorted(places)))
            for rule in rules:
                if rule.near and not re.search(rule.near, _around(text, start, end)):
                    continue
                line_number += text.count("\n", counted, start)
                counted = max(start, counted)
                before, after = text[max(start - _BEFORE, 0) : start], text[end : end + _AFTER]
                offset = self.offset + start - first
                yield Hit(rule, line, message, line_number, offset, before, after)
                break

    def _candidates(self, searched: str) -> dict[tuple[int, int], set[int]]:
        """Returns the span of each line that has a needle, with the places of its rules."""
        first = len(self.text_before)
        last = first + len(self.text)
        # A log has few distinct words, so they rule out most needles at little cost.
        vocabulary = b" ".join(_words(searched[first:]))
        found: dict[tuple[int, int], set[int]] = defaultdict(set)
        for needle, words in _WORDS_OF.items():
            if not all(word in vocabulary for word in words):
                continue
            at = searched.find(needle, first)
            while 0 <= at < last:
                start, end = _line_around(searched, at)
                found[start, end] |= _RULES_OF[needle]
                at = searched.find(needle, end)
        return found


def blocks(pieces: Iterable[str], size: int = _BLOCK) -> Iterator[Block]:
    """Yields the log without escapes. Where the pieces were cut makes no difference."""
    cleaned = (
        text_files.without_escapes(text).replace("\0", "") for text in _regrouped(pieces, size)
    )
    offset, line_number, before = 0, 0, ""
    for text, following in pairwise(chain(cleaned, [""])):
        yield Block(text, offset, line_number, before, following[:_AFTER])
        offset, line_number = offset + len(text), line_number + text.count("\n")
        before = (before + text[-_BEFORE:])[-_BEFORE:]


def _regrouped(pieces: Iterable[str], size: int) -> Iterator[str]:
    waiting: list[str] = []
    length = 0
    for piece in pieces:
        for start in range(0, len(piece), size):
            waiting.append(piece[start : start + size])
            length += len(waiting[-1])
            while length > size:
                text = "".join(waiting)
                end = text.rfind("\n", size // 2, size) + 1 or size
                yield text[:end]
                waiting, length = [text[end:]], length - end
    yield "".join(waiting)


def _line_around(text: str, at: int) -> tuple[int, int]:
    """The parts of a long line lie on a grid, so that many needles in it make only a few."""
    cell = at - at % _REACH
    earliest, latest = max(cell - _REACH, 0), min(cell + 2 * _REACH, len(text))
    end = text.find("\n", at, latest)
    return text.rfind("\n", earliest, at) + 1 or earliest, latest if end < 0 else end


def _around(text: str, start: int, end: int) -> str:
    before, after = text[max(start - 300, 0) : start], text[end : end + 300]
    return "\n".join([*before.split("\n")[-3:-1], text[start:end], *after.split("\n")[1:4]])


@lru_cache(maxsize=256)
def _rules_for(line: str, places: tuple[int, ...]) -> tuple[str, tuple[Rule, ...]]:
    message = lines.without_prefixes(line)
    rules = tuple(RULES[place] for place in places if RULES[place].accepts(message))
    if not rules or lines.is_quoted_code(message):
        return message, ()
    if lines.is_warning(message):
        return message, tuple(rule for rule in rules if rule.in_warnings)
    return message, rules
