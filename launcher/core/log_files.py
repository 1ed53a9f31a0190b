"""Logs that people hand in as files, which may be compressed."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from typing import IO, Any

from launcher.logs.log import Log

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, MemoryError)
_SAMPLE = 4096  # characters


def read(name: str, file: IO[bytes], check: Callable[[int], None] | None = None) -> Log:
    """Raises ValueError unless it is text. `check` gets the size of each piece, and may raise."""
    file = io.BufferedReader(file)  # type: ignore[type-var]
    start = file.peek(8)
    unpacker = next((one for magic, one in _UNPACKERS.items() if start.startswith(magic)), None)
    try:
        log = Log.from_file(_Checked(unpacker.open(file) if unpacker else file, check))
    except _READ_ERRORS as error:
        raise ValueError(f"{name} is damaged or cannot be read: {error}") from error
    if _is_binary(log.read(0, _SAMPLE)):
        raise ValueError(
            f"{name} is not text. Save it as UTF-8. A log may be compressed with gzip, bzip2 or xz."
        )
    return log


class _Checked:
    def __init__(self, file: IO[bytes], check: Callable[[int], None] | None) -> None:
        self._file, self._check = file, check

    def read(self, size: int, /) -> bytes:
        piece = self._file.read(size)
        if self._check:
            self._check(len(piece))
        return piece


def _is_binary(start: str) -> bool:
    """A real log may have some stray bytes, and a network file system can leave zeros in one."""
    if start.startswith(("PK\3\4", "(\N{REPLACEMENT CHARACTER}/")) or start[257:262] == "ustar":
        return True  # zip, zstd and tar
    if start.startswith(2 * "\N{REPLACEMENT CHARACTER}") and "\0" in start:
        return True  # UTF-16
    text = start.strip("\0")
    odd = sum(char in "\0\N{REPLACEMENT CHARACTER}" for char in text)
    return "\0" in text and odd > len(text) / 5 and text.count("\n") < len(text) / 100
