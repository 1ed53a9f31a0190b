"""This module translates the values of a job's settings between people's words and scontrol's."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from django.utils import timezone

from queues import units
from queues.scheduler import features, gres, hostlist, sbatch_options
from queues.scheduler.records import UNLIMITED
from queues.scheduler.sbatch import times

_IN_UTC = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?) UTC")
_AFTER = r"after(?:any|ok|notok|corr|burstbuffer)?(?::[0-9]+(?:_(?:[0-9]+|\*))?(?:\+[0-9]+)?)+"
_GPUS = (
    r"(?P<count>[0-9]+)(?P<model>)",
    r"(?P<count>[0-9]+)(?: ?[x×*] ?| )(?P<model>[\w.+-]+)",
    r"(?:gpu:)?(?P<model>[\w.+-]+) ?: ?(?P<count>[0-9]+)",
    r"(?P<model>[\w.+-]+)(?P<count>)",
)


@dataclass(frozen=True, slots=True)
class Kind:
    parse: Callable[[str], str]  # raises ValueError with a message for the person
    show: Callable[[str], str] = str  # gives values that mean the same the same text
    blank: str = "none"  # what to call a value that shows as nothing


def _matching(pattern: str, otherwise: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text := re.sub(" *, *", ",", text)):
            raise ValueError(otherwise)
        return text

    return parse


def _whole(least: int, most: int) -> Callable[[str], str]:
    def parse(text: str) -> str:
        text = text or "0"
        if not re.fullmatch("[0-9]{1,10}", text) or not least <= int(text) <= most:
            raise ValueError(f"Write a whole number from {least} to {most:,}.")
        return str(int(text))

    return parse


def _sorted(text: str) -> str:
    return ",".join(sorted(set(text.split(","))))


def _name(text: str) -> str:
    if not text:
        raise ValueError("A job needs a name.")
    return text


def _path(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError("Write the whole path, from its first /.")
    return text


def _yes_or_no(text: str) -> str:
    if (word := text.lower()) not in ("yes", "no", "1", "0"):
        raise ValueError("Write yes or no.")
    return str(int(word in ("yes", "1")))


def _duration(text: str) -> str:
    if text.lower() in ("unlimited", "infinite"):
        return "UNLIMITED"
    if not text or not 0 < (seconds := units.read_duration_s(text)) <= 365 * 86400:
        raise ValueError("Use between a minute and a year, or write unlimited.")
    return sbatch_options.clock_time(seconds)


def _shown_duration(text: str) -> str:
    seconds = UNLIMITED if text == "UNLIMITED" else units.read_duration_s(text)
    return "unlimited" if seconds == UNLIMITED else units.exact_duration(int(seconds))


def _size(text: str) -> str:
    return "0" if text == "0" else str(units.read_size_mib(text))


def _shown_size(text: str) -> str:
    return units.exact_bytes(int(text) << 20) if text not in ("", "0") else ""


def _memory(text: str) -> str:
    if text.lower() == "all":
        return "0"
    if (mib := _size(text)) == "0":
        raise ValueError("To Slurm, 0 means all of a node’s memory. Write all if you mean that.")
    return mib


def _nodes(text: str) -> str:
    """A single number would leave the old maximum in place on Slurm 22.05."""
    found = re.fullmatch("([1-9][0-9]{0,5})(?: ?[-–] ?([1-9][0-9]{0,5}))?", text)
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise ValueError("Write a number from 1, or a range like 2-4.")
    return f"{found[1]}-{found[2] or found[1]}"


def _shown_nodes(text: str) -> str:
    least, _, most = text.partition("-")
    return least if least == most else text if most else f"{least} or more"


def _gres(text: str) -> str:
    """Reads GPUs as the form of Fit does. Other resources are written `name:type:count`."""
    entries = []
    for entry in filter(None, re.split(" *, *", re.sub(r"(?i)(?<=\w) gpus?\b", "", text))):
        if re.fullmatch(r"(?:shard|mps):\w+|[\w-]+:[\w.+-]*:\w+", entry):
            name, model, count = gres.split(entry)
        elif found := next(filter(None, (re.fullmatch(one, entry) for one in _GPUS)), None):
            name, count = "gpu", int(found["count"] or 1)
            model = "" if found["model"].lower() in ("gpu", "any") else found["model"]
        else:
            raise ValueError("Write a number, or a model and a number, like h100:4.")
        if count != 0:
            entries.append(":".join(filter(None, (name, model, str(count or 1)))))
    return ",".join(entries)


def _shown_gres(text: str) -> str:
    asked = (gres.split(entry) for entry in text.split(",") if entry)
    entries = (
        f"{model or ''}:{count}".lstrip(":") if name == "gpu" else f"{name}:{model or ''}:{count}"
        for name, model, count in asked
    )
    return ", ".join(sorted(entries))


def _old_spelling(text: str) -> str:
    """All releases read `gres:gpu`, but 22.05 accepts `gres/gpu` and ignores it."""
    return re.sub(r"(^|,)(?:gres[:/]|(?=gpu\b))", r"\1gres:", text)


def _tres(text: str) -> str:
    return ",".join(f"gres:{entry}" for entry in _gres(text).split(",") if entry)


def _shown_licenses(text: str) -> str:
    if "|" in text:
        return text
    return ",".join(sorted(one if ":" in one else f"{one}:1" for one in text.split(",") if one))


def _features(text: str) -> str:
    text = re.sub(r" *([&|,()]) *", r"\1", text).replace(" ", "&")
    if features.parse(text) is None:
        raise ValueError("Join features with & or |, like ib&(a100|h100).")
    return text


def _hosts(text: str) -> str:
    text = "" if text == "none" else text
    return hostlist.compress_sorted(hostlist.expand(text))


def _dependency(text: str) -> str:
    text = re.sub(" *([,?:]) *", r"\1", text.lower())
    if not all(re.fullmatch(f"singleton|{_AFTER}|", one) for one in re.split("[,?]", text)):
        raise ValueError("Write it like afterok:12, afterany:12:13 or singleton.")
    if "," in text and "?" in text:
        raise ValueError("Join conditions with , if all must hold, or with ? if one is enough.")
    return text


def _shown_dependency(text: str) -> str:
    """Slurm prints each job apart, with its status, and all of an array as `12_*`."""
    entries = (one.split(":") for one in re.split("[,?]", re.sub(r"\(\w+\)|_\*", "", text)))
    each = (f"{kind}:{job}".rstrip(":") for kind, *jobs in entries for job in jobs or [""])
    return ("?" if "?" in text else ",").join(sorted(set(each)))


def stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%S}"


def _moment(text: str) -> str:
    """Reads a time in the person's zone. Commands run in UTC."""
    text, now = text.lower(), timezone.localtime()
    if text in ("", "now"):
        return "now"
    if ahead := re.fullmatch(r"(?:in |(?:now)? ?\+ ?)(.+)", text):
        if ahead[1].isdecimal():
            raise ValueError(f"Add a unit: {ahead[1]} minutes or {ahead[1]} hours?")
        seconds = min(units.read_duration_s(ahead[1]), 10**9)
        return stamp(now.astimezone(UTC) + timedelta(seconds=seconds))
    try:
        if day := re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
            date.fromisoformat(day[0])
        elif re.match(r"[0-9]+(?:[./ -]|$)", text):  # a day and a month, in either order
            raise ValueError
        moment = times.moment(text, now)
        utc = stamp(moment)
    except (ValueError, OverflowError):
        raise ValueError("Write it like 16:00, tomorrow 9:00, in 3h or 2031-01-20 12:30.") from None
    if moment.utcoffset() != moment.replace(fold=1).utcoffset():
        raise ValueError("The clocks change then, so that time comes twice or never.")
    if moment <= now:
        raise ValueError("That has passed. Leave it empty to let the job start at once.")
    return utc


def _shown_moment(text: str) -> str:
    return "" if text == "now" else f"{text.replace('T', ' ').removesuffix(':00')} UTC"


def in_own_zone(text: str) -> str:
    """Rewrites the times in a text, since the worker that wrote it knew no viewer's zone."""

    def local(found: re.Match[str]) -> str:
        moment = timezone.localtime(datetime.fromisoformat(f"{found[1]}Z"))
        return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(":00")

    return _IN_UTC.sub(local, text)


_names = _matching(r"[^\s,]+(?:,[^\s,]+)*", "Write a name, without spaces.")
_word = _matching(r"\S*", "Write it without spaces.")

TEXT = Kind(str)
WORD = Kind(_word)
NAME = Kind(_name, lambda text: " ".join(text.split()))
NAMES = Kind(_names, _sorted)
LOWER_NAMES = Kind(_names, lambda text: _sorted(text.lower()))
PATH = Kind(_path)
YES_OR_NO = Kind(_yes_or_no)
COUNT = Kind(_whole(1, 9_999_999))
SMALL_COUNT = Kind(_whole(1, 32_767))
FROM_ZERO = Kind(_whole(0, 2_147_483_645))
PRIORITY = Kind(_whole(1, 4_294_967_293))
THROTTLE = Kind(_whole(0, 9_999_999), lambda text: "" if text == "0" else text, "no limit")
DURATION = Kind(_duration, _shown_duration)
SIZE = Kind(_size, _shown_size)
MEMORY = Kind(_memory, lambda text: "all" if text == "0" else _shown_size(text), "not set")
NODES = Kind(_nodes, _shown_nodes)
GRES = Kind(_gres, _shown_gres)
TRES = Kind(_tres, _shown_gres)
RAW_TRES = Kind(lambda text: _old_spelling(_word(text)))
LICENSES = Kind(_matching(r"\S*", "Write it like ansys:2,matlab."), _shown_licenses)
FEATURES = Kind(_features)
HOSTS = Kind(_hosts, _hosts)
DEPENDENCY = Kind(_dependency, _shown_dependency)
MOMENT = Kind(_moment, _shown_moment, "at once")
