"""This module holds a log of any size, with only one block at a time in memory."""

import codecs
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from functools import partial

from launcher.logs import temp_database

BLOCK = 256 << 10  # characters


class Log:
    """A log takes its text once, keeps it compressed on disk, and yields it in blocks later.

    A block ends with a line, unless that line is itself longer than a block.
    """

    def __init__(self, pieces: Iterable[str]) -> None:
        self._store = temp_database.database(self, "blocks (start INTEGER PRIMARY KEY, packed)")
        self._length = 0
        for block in _blocks(pieces):
            packed = zlib.compress(block.encode(errors="replace"), 1)
            self._store.execute("INSERT INTO blocks VALUES (?, ?)", (self._length, packed))
            self._length += len(block)

    @classmethod
    def of(cls, log: "str | Log") -> "Log":
        return log if isinstance(log, Log) else cls([log])

    @classmethod
    def from_file(cls, file: io.RawIOBase) -> "Log":
        return cls(codecs.iterdecode(iter(partial(file.read, BLOCK), b""), "utf-8-sig", "replace"))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return self.between(0, self._length)

    def __contains__(self, needle: str) -> bool:
        return self.find(needle) >= 0

    def between(self, start: int, end: int) -> Iterator[str]:
        rows = self._store.execute(
            "SELECT start, packed FROM blocks WHERE start < ? "
            "AND start >= (SELECT max(start) FROM blocks WHERE start <= ?) ORDER BY start",
            (end, max(start, 0)),
        )
        for at, packed in rows:
            yield zlib.decompress(packed).decode()[max(start - at, 0) : end - at]

    def read(self, start: int = 0, end: int | None = None) -> str:
        return "".join(self.between(start, self._length if end is None else end))

    def find(self, needle: str) -> int:
        return next(self.offsets(re.escape(needle), len(needle)), -1)

    def rfind(self, needle: str) -> int:
        return max(self.offsets(re.escape(needle), len(needle)), default=-1)

    def offsets(self, pattern: str, longest: int) -> Iterator[int]:
        """Yields where each match starts. None may be longer than `longest` characters."""
        at, before = 0, ""
        for block in self:
            for match in re.finditer(pattern, before + block):
                if match.end() > len(before):
                    yield at - len(before) + match.start()
            at, before = at + len(block), block[-longest:]


def _blocks(pieces: Iterable[str]) -> Iterator[str]:
    rest = ""
    for piece in pieces:
        for start in range(0, len(piece), BLOCK):
            rest += piece[start : start + BLOCK]
            while len(rest) > BLOCK:
                ends = (rest.rfind(mark, 0, BLOCK) + 1 for mark in "\n\r ")
                end = next(filter(None, ends), BLOCK)
                yield rest[:end]
                rest = rest[end:]
    if rest:
        yield rest
