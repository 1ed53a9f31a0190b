"""This module writes times, states and GPU models in the words that every page uses."""

import re
from collections.abc import Callable
from datetime import date, datetime
from functools import lru_cache

from django.utils import timezone

from queues.scheduler import states
from queues.units import counted

_STATES = {
    "TIMEOUT": "Timed out",
    "NODE_FAIL": "Node failed",
    "BOOT_FAIL": "Boot failed",
    "DEADLINE": "Missed deadline",
    "UNKNOWN": "Outcome unknown",
    states.WAS_REQUEUED: "Requeued",
    states.WAS_RESIZED: "Resized",
}
_NODE_WORDS = {"DRAIN": "draining", "FAIL": "failing"}


def clock(moment: datetime | None) -> str:
    """Writes a time in the viewer's zone, with no more of the date than is needed."""
    return "unknown" if moment is None else clocks()(moment)


def clocks() -> Callable[[datetime], str]:
    """Returns a `clock` for many times, which makes the slow lookup of the zone only once."""
    zone = timezone.get_current_timezone()
    today = timezone.now().astimezone(zone).date()
    return lambda moment: clock_on(today, moment.astimezone(zone))


def clock_on(today: date, local: datetime) -> str:
    days = (local.date() - today).days
    if days == 0:
        return f"{local:%H:%M}"
    if days == -1:
        return f"yesterday {local:%H:%M}"
    if 0 < days < 7:
        return f"{local:%a %H:%M}"
    return f"{local.day} {local:%b %H:%M}" if abs(days) < 180 else f"{local.day} {local:%b %Y}"


@lru_cache(maxsize=256)
def model_name(gres_type: str) -> str:
    """Writes `nvidia_a100` as NVIDIA A100. MIG profiles such as 1g.10gb stay as they are."""
    words = gres_type.replace("_", " ").split(" ")
    return " ".join(word if re.fullmatch(r"\d+[gc]\..*", word) else word.upper() for word in words)


def gpus(count: int, gres_type: str) -> str:
    """Writes "4 H100", with a multiplication sign before a model that begins with a digit."""
    if not (model := model_name(gres_type)):
        return counted(count, "GPU")
    return f"{count:,} {'× ' * model[0].isdigit()}{model}"


def state_name(state: str) -> str:
    return _STATES.get(state) or state.replace("_", " ").capitalize()


def state_code(state: str) -> str:
    """Returns Slurm's own word for a job's state, where ours is a different one."""
    return state if state in _STATES and state in states.FAILURES else ""


def node_state_name(condition: states.NodeState) -> str:
    """Writes `MIXED+DRAIN` as "Mixed, draining". A node without jobs is "Drained", as in sinfo."""
    known, parts = _NODE_WORDS, [condition.base, *condition.flags]
    if condition.base in ("IDLE", "DOWN") and "DRAIN" in parts and "COMPLETING" not in parts:
        known = known | {"DRAIN": "drained"}
        parts = [part for part in parts if part != "IDLE"]
    words = (known.get(word, word) for word in parts if word)
    return ", ".join(words).replace("_", " ").capitalize()
