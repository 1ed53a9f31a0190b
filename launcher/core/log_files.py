"""This module opens a log, perhaps compressed, that was uploaded or named on the command line."""

from collections.abc import Callable
from typing import IO

from launcher.core import compression
from launcher.logs.log import Log

_SAMPLE = 4096  # characters


def read(name: str, file: IO[bytes], check: Callable[[int], None] = lambda _: None) -> Log:
    """Raises ValueError unless the file is text. `check` gets each piece's size, and may raise."""
    try:
        log = Log.from_file(compression.CheckedReader(compression.decompressed(file), check))
    except compression.READ_ERRORS as error:
        raise ValueError(f"{name} is damaged or cannot be read: {error}") from error
    if _is_binary(log.read(0, _SAMPLE)):
        raise ValueError(f"{name} is not text in UTF-8, plain or compressed by gzip, bzip2 or xz.")
    return log


def _is_binary(start: str) -> bool:
    """A real log may have some stray bytes, and a network file system can leave zeros in one."""
    if start.startswith(("PK\3\4", "(\N{REPLACEMENT CHARACTER}/")) or start[257:262] == "ustar":
        return True  # zip, zstd and tar
    if start.startswith(2 * "\N{REPLACEMENT CHARACTER}") and "\0" in start:
        return True  # UTF-16
    text = start.strip("\0")
    odd = sum(char in "\0\N{REPLACEMENT CHARACTER}" for char in text)
    return "\0" in text and odd > len(text) / 5 and text.count("\n") < len(text) / 100
