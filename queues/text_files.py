"""These functions normalise text as editors save it and programs print it. They use no Django."""

import re

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")


def decode(data: bytes, errors: str = "strict") -> str:
    """Decodes UTF-8, with or without a byte order mark, and makes every line end a newline."""
    return plain_lines(data.decode("utf-8-sig", errors))


def plain_lines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.removeprefix("\N{BYTE ORDER MARK}"))


def without_escapes(text: str) -> str:
    """Removes the sequences with which a program colours a terminal or moves its cursor."""
    return _ESCAPE.sub("", text)
