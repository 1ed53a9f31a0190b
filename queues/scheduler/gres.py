"""This module parses generic resources as people write them for sbatch: `name[:type][:count]`."""

import re

_MAX_COUNT = 2**63 - 1  # some count bytes
_COUNT = re.compile(r"([0-9]+)([KMGTP]?)")


def parse_count(text: str) -> int:
    match = _COUNT.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a count")
    if (count := int(match[1]) << 10 * " KMGTP".index(match[2] or " ")) > _MAX_COUNT:
        raise ValueError(f"no cluster has so many as {text[:40]}")
    return count


def split(entry: str, count: int | None = None) -> tuple[str, str | None, int | None]:
    """Returns the name, type and count. Pass `count` if the entry does not end in its own."""
    name, *fields = re.split("[:=]", re.sub(r"^gres[:/]", "", entry))
    fields = [field for field in fields if field not in ("", "no_consume")]
    if count is None and fields and _COUNT.fullmatch(fields[-1]):
        count = parse_count(fields.pop())
    if not name or len(fields) > 1:
        raise ValueError(f"{entry!r} is not a generic resource")
    return name, fields[0] if fields else None, count
