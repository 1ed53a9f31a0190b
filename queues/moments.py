"""This module reads a moment as people type it, and writes one for an address, without Django."""

import re
from datetime import UTC, datetime, time, timedelta

from queues import units

_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_CLOCK = re.compile(
    rf"(?:({'|'.join(_DAYS)}) ?)?(?:([0-9]{{1,2}}):([0-5][0-9])(?::([0-5][0-9]))?)?"
)
_RELATIVE = re.compile(r"in (?P<ahead>.*[a-z].*)|(?P<ago>.*[a-z].*) ago")
# In an address that was not encoded, the + of an offset arrives as a space.
_LOST_PLUS = re.compile(r"(?<=:[0-9]{2}) (?=[0-9]{2}(?::?[0-9]{2})?$)")
_YEARS = range(2000, 2100)


def read(text: str, now: datetime, *, is_ahead: bool = False) -> datetime:
    """Reads ISO 8601, `03:10`, `yesterday 03:10`, `2h ago` and `in 2h`, to the second, as UTC.

    A time without an offset is in the zone of `now`. One without a day is the last that has
    passed, or with `is_ahead` the next to come.
    """
    text = " ".join(text[:100].lower().split())
    if text == "now":
        moment = now
    elif relative := _RELATIVE.fullmatch(text):
        seconds = min(units.read_duration_s(relative["ahead"] or relative["ago"]), 10**10)
        moment = now.astimezone(UTC) + timedelta(seconds=seconds if relative["ahead"] else -seconds)
    else:
        try:
            moment = _on_the_clock(text, now, is_ahead=is_ahead)
        except ValueError:
            day, span = ("tomorrow", "in 3h") if is_ahead else ("yesterday", "3h ago")
            raise ValueError(
                f"“{text[:40]}” is not a time. "
                f"Write it like {now:%Y-%m-%d} 09:30, {day} 9:30 or {span}."
            ) from None
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise ValueError(
                "The clocks change then, so that time comes twice or never. "
                f"Add its offset, as in {moment.isoformat(timespec='minutes')}."
            )
    if moment.year not in _YEARS:
        raise ValueError(f"Choose a time between the years {_YEARS[0]} and {_YEARS[-1]}.")
    return moment.astimezone(UTC).replace(microsecond=0)


def _on_the_clock(text: str, now: datetime, *, is_ahead: bool) -> datetime:
    if not (text and (clock := _CLOCK.fullmatch(text))):
        text = re.sub("(?<=-[0-9]{2}[ t])(?=[0-9]:)", "0", text)  # as in 2027-01-11 9:00
        found = datetime.fromisoformat(_LOST_PLUS.sub("+", re.sub(" ?utc$", "z", text)).upper())
        return found if found.tzinfo else found.replace(tzinfo=now.tzinfo)
    hour, minute, second = (int(part or 0) for part in clock.groups()[1:])
    moment = datetime.combine(now.date(), time(hour, minute, second), now.tzinfo)
    if clock[1]:
        return moment + timedelta(days=_DAYS[clock[1]])
    if is_ahead:
        return moment + timedelta(days=moment < now)
    return moment - timedelta(days=moment > now)


def is_a_day(text: str) -> bool:
    return text.lower() in _DAYS or bool(re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text))


def write(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S}Z"
