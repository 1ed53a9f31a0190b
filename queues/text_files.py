"""Text files as editors save them. No Django."""

import codecs
import re

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")


def decode(data: bytes, errors: str = "strict") -> str:
    """UTF-8 or UTF-16, with or without a byte order mark, and with any kind of line end."""
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return plain_lines(data.decode("utf-16" if is_utf16 else "utf-8-sig", errors))


def plain_lines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\N{BYTE ORDER MARK}"))


def without_escapes(text: str) -> str:
    """Removes the sequences with which a program colours a terminal or moves its cursor."""
    return _ESCAPE.sub("", text)
