"""This module expands and compresses hostlists such as `gpu[01-04,07],login`, as Slurm does."""

import itertools
import math
import re
from collections.abc import Iterable

from queues.scheduler.parsing import present

MAX_RANGE = 65_536  # Slurm's limit for one range
MAX_HOSTS = 200_000
MAX_NAME = 255  # as in DNS
_MAX_DIGITS = 18

_ITEM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])+")  # Python 3.11.2 misreads a possessive ++
_ONE_HOST = re.compile(rf"[\w.-]{{0,{MAX_NAME}}}")
_BRACKET = re.compile(r"\[([^\]]*)\]")
_RANGE = re.compile(rf"([0-9]{{1,{_MAX_DIGITS}}})(?:-([0-9]{{1,{_MAX_DIGITS}}}))?")


Bracket = list[tuple[range, int]]  # each span with the width of its numbers


def natural_order(name: str) -> str:
    """Returns a sort key that puts gpu2 before gpu10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name)


def expand(text: str) -> list[str]:
    if _ONE_HOST.fullmatch(text):  # most lists are one name, and this is many times faster
        return [text] if present(text) else []
    return [host for item in _items(text) for host in _expand_item(*item)]


def count(text: str) -> int:
    """Counts the hosts without building their names."""
    return sum(_size(brackets) for _, brackets in _items(text))


def checked(text: str) -> str:
    """Returns the list, or "" for none. It raises now if expanding it later would fail."""
    _items(text)
    return present(text)


def _items(text: str) -> list[tuple[list[str], list[Bracket]]]:
    text = present(text.strip())
    if re.search(r"[\[\]]", _ITEM.sub("", text)):
        raise ValueError(f"the brackets in {text[:80]!r} do not match")
    items, room = [], MAX_HOSTS
    for item in _ITEM.findall(text):
        pieces = _BRACKET.split(item)
        brackets = [[_range(entry) for entry in bracket.split(",")] for bracket in pieces[1::2]]
        widths = (max(max(width, len(str(span[-1]))) for span, width in one) for one in brackets)
        if sum(map(len, pieces[::2])) + sum(widths) > MAX_NAME:
            raise ValueError(f"the name {item[:40]}… is longer than {MAX_NAME} characters")
        if (room := room - _size(brackets)) < 0:
            raise ValueError(f"the list names more than {MAX_HOSTS:,} hosts")
        items.append((pieces, brackets))
    return items


def _size(brackets: list[Bracket]) -> int:
    return math.prod(sum(len(span) for span, _ in bracket) for bracket in brackets)


def _expand_item(pieces: list[str], brackets: list[Bracket]) -> list[str]:
    if not brackets:
        return pieces
    numbers = [[f"{n:0{width}}" for span, width in bracket for n in span] for bracket in brackets]
    # The last bracket changes fastest. Of the others, the rightmost changes slowest.
    hosts = []
    for chosen in itertools.product(*numbers[-2::-1], *numbers[-1:]):
        pieces[1::2] = chosen[-2::-1] + chosen[-1:]
        hosts.append("".join(pieces))
    return hosts


def _range(entry: str) -> tuple[range, int]:
    match = _RANGE.fullmatch(entry.strip())
    if not match:
        raise ValueError(f"{entry[:40]!r} is neither a number nor a range")
    span = range(int(match[1]), int(match[2] or match[1]) + 1)
    if not span:
        raise ValueError(f"the range {entry} runs backwards")
    if len(span) > MAX_RANGE:
        raise ValueError(f"the range {entry} is longer than {MAX_RANGE:,}")
    return span, len(match[1])


def compress(hosts: Iterable[str]) -> str:
    """Returns the short form of these names, which expands to them again in the same order."""
    items = []
    for (prefix, numbered), group in itertools.groupby(hosts, _prefix):
        members = list(group)
        if numbered and len(members) > 1:
            items.append(f"{prefix}[{_ranges(name[len(prefix) :] for name in members)}]")
        else:
            items += members
    return ",".join(items)


def compress_sorted(hosts: Iterable[str]) -> str:
    """Returns the short form of these names, each once and in natural order."""
    return compress(sorted(set(hosts), key=natural_order))


def _prefix(host: str) -> tuple[str, bool]:
    prefix = host.rstrip("0123456789")
    return prefix, 0 < len(host) - len(prefix) <= _MAX_DIGITS


def _ranges(numbers: Iterable[str]) -> str:
    runs: list[list[str]] = []
    for number in numbers:
        if runs and number == f"{int(runs[-1][1]) + 1:0{len(runs[-1][0])}}":
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(low if low == high else f"{low}-{high}" for low, high in runs)
