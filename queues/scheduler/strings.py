"""Parsers for single values as Slurm prints them. Each raises ValueError on nonsense."""

_ABSENT = frozenset({"", "(null)", "N/A", "n/a", "None assigned"})


def present(text: str) -> str:
    """The text, or "" where it is one of Slurm's ways to say that there is none."""
    return "" if text in _ABSENT else text


def is_count(text: str) -> bool:
    """Digits, and few enough for 64 bits."""
    return text.isdecimal() and len(text) <= 18


def names(text: str) -> tuple[str, ...]:
    return tuple(name for name in present(text).split(",") if name)
