"""This module reads the points in time that --begin and --deadline take."""

import re
from datetime import date, datetime, time, timedelta

_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_UNITS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_FROM_NOW = re.compile(rf"now *(?:([+-]) *([0-9]{{1,9}}) *(?:({'|'.join(_UNITS)})s?)?)?")
_POINT = re.compile(
    r"(?:(?P<word>today|tomorrow)|(?P<year>[0-9]{4})-(?P<month>[0-9]{2})-(?P<day>[0-9]{1,2})"
    r"|(?P<m>[0-9]{2}|[0-9](?=[./]))[./]?(?P<d>[0-9]{1,2})(?:[./]?(?P<y>[0-9]{2}))?)?[-t ]*"
    rf"(?:(?P<named>{'|'.join(_HOURS)})"
    r"|(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}))? *(?P<half>[ap]m)?)?"
)


def moment(text: str, now: datetime) -> datetime:
    """Reads a time, given `now` in the cluster's zone. A bare time or day means the next one."""
    text = text.strip().lower()
    if re.fullmatch("uts[0-9]{7,10}", text):
        return datetime.fromtimestamp(int(text[3:]), now.tzinfo)
    if found := _FROM_NOW.fullmatch(text):
        seconds = min(int(found[2] or 0) * _UNITS[found[3] or "second"], 10**9)
        # Adding to `now` itself would count the hour that the clocks skip or repeat.
        at = now.timestamp() + (-seconds if found[1] == "-" else seconds)
        return datetime.fromtimestamp(at, now.tzinfo)
    found = _POINT.fullmatch(text)
    if not found or not any(found.groups()):
        raise ValueError("write it like 16:00, now+3hours or 2031-01-20T12:30")
    hour = _HOURS[found["named"]] if found["named"] else int(found["hour"] or 0)
    if found["half"] and hour <= 12:
        hour = hour % 12 + 12 * (found["half"] == "pm")
    clock = time(hour, int(found["minute"] or 0), int(found["second"] or 0), tzinfo=now.tzinfo)
    month, day = found["month"] or found["m"], int(found["day"] or found["d"] or 0)
    if not month:
        today = datetime.combine(now.date(), clock)
        is_next = found["word"] == "tomorrow" or (not found["word"] and today <= now)
        return today + timedelta(days=is_next)
    if not 1 <= day <= 31:
        raise ValueError("a month has no such day")
    year = int(found["year"] or (found["y"] and f"20{found['y']}") or 0)
    # As with mktime, the 31st of a short month is a day of the next.
    firsts = (date(one, int(month), 1) for one in ([year] if year else [now.year, now.year + 1]))
    points = [datetime.combine(first, clock) + timedelta(days=day - 1) for first in firsts]
    return next((point for point in points if point > now), points[-1])
