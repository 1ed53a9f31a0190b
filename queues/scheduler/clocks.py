"""This module compares another machine's clock with ours."""

_READS_WITHIN_S = 1.5


def ahead_s(theirs_s: float, asked_s: float, answered_s: float) -> int:
    """Returns how far it is ahead, or 0 if the time that its answer took explains that."""
    if asked_s - _READS_WITHIN_S <= theirs_s <= answered_s + _READS_WITHIN_S:
        return 0
    return round(theirs_s - (asked_s + answered_s) / 2)
