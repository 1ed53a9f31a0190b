"""Uploaded archives and logs may be compressed with gzip, bzip2 or xz."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from typing import Any

# xz reserves as much memory as its header asks for.
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, MemoryError)
_FORMATS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}


def decompressed(file: Any) -> io.BufferedIOBase:
    """Opens a binary file for reading, through the decompressor that its first bytes name."""
    buffered = io.BufferedReader(file)
    start = buffered.peek(8)
    module = next((one for magic, one in _FORMATS.items() if start.startswith(magic)), None)
    return module.open(buffered) if module else buffered


class CheckedReader(io.RawIOBase):
    """This reader passes the size of each read to `check`, which enforces a limit by raising."""

    def __init__(self, file: io.BufferedIOBase, check: Callable[[int], None]) -> None:
        self._file, self._check = file, check

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._check(size := self._file.readinto(buffer))
        return size
