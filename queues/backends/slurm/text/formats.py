"""This module splits the two formats of Slurm's text: delimited rows, and blocks of Key=Value."""

import re
import secrets
from collections.abc import Iterator, Mapping, Sequence

from queues.scheduler.backend import BackendError

Row = Mapping[str, str]  # by the name of its column

_PAIR = re.compile(r"(?<!\S)([\w/]+)=(\S*)")
_CUT_SHORT = "Slurm's answer was cut short, or is not in the format asked for."


def new_delimiter() -> str:
    """Job names can hold any fixed delimiter, and newlines too; they cannot guess this one."""
    return f"~{secrets.token_hex(4)}~"


def rows(text: str, delimiter: str, columns: Sequence[str]) -> Iterator[Row]:
    """Splits output in which every field, the last too, is followed by the delimiter."""
    *fields, rest = text.split(delimiter)
    width = len(columns)
    if rest.strip() or len(fields) % width:
        raise BackendError(_CUT_SHORT)
    # A row's first field starts with the line break, and any notices, that came before it.
    fields[::width] = [field.rpartition("\n")[2] for field in fields[::width]]
    starts = range(0, len(fields), width)
    return (dict(zip(columns, fields[at : at + width], strict=True)) for at in starts)


def packed_rows(output: bytearray, delimiter: str, width: int) -> Iterator[bytes]:
    """Splits a long answer like `rows`, but joins fields with NUL, which Slurm cannot print."""
    mark, start, pending = delimiter.encode(), 0, b""
    while start < len(output):
        end = output.find(mark + b"\n", start)
        end = len(output) if end < 0 else end + len(mark)
        pending += output[start:end].replace(b"\0", b"").replace(mark, b"\0")
        start = end
        if (count := pending.count(0)) > width or (count == width and pending[-1]):
            raise BackendError(_CUT_SHORT)
        if count == width:  # or else a field merely begins with a line break
            yield pending[pending.rfind(b"\n", 0, pending.index(0)) + 1 : -1]
            pending = b""
    if pending.strip():
        raise BackendError(_CUT_SHORT)


def blocks(text: str, key: str) -> list[str]:
    """Splits scontrol's output before each line that starts with `key=`."""
    if text and not text.endswith("\n"):  # a site's wrapper may hide that its client was killed
        raise BackendError("Slurm's answer was cut short.")
    return re.split(f"^(?={key}=)", text, flags=re.MULTILINE)[1:]


def pairs(block: str) -> dict[str, str]:
    """Values end at white space. The first of a key wins, since free text comes last."""
    return dict(reversed(_PAIR.findall(block)))


def block_name(block: str) -> str:
    return block.split(maxsplit=1)[0].partition("=")[2]
