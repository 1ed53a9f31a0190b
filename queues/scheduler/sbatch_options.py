"""This module reads sbatch's options from a pasted command or script, and writes them to copy."""

import itertools
import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from queues.scheduler import gres, hostlist, parsing
from queues.scheduler.records import UNLIMITED, ShapeRecord

MAX_CHARACTERS = 64 << 10
MAX_OPTIONS = 200
_MOST_HOSTS = 65_536

_SHORT = {
    "A": "account",
    "C": "constraint",
    "G": "gpus",
    "L": "licenses",
    "M": "clusters",
    "N": "nodes",
    "c": "cpus-per-task",
    "n": "ntasks",
    "p": "partition",
    "q": "qos",
    "t": "time",
    "w": "nodelist",
    "x": "exclude",
    "a": "array",
    "b": "begin",
    "D": "chdir",
    "d": "dependency",
    "e": "error",
    "i": "input",
    "J": "job-name",
    "o": "output",
    "m": "distribution",
    "H": "hold",
    "s": "oversubscribe",
    "O": "overcommit",
    "W": "wait",
    "Q": "quiet",
    "v": "verbose",
    "k": "no-kill",
}
_ALIASES = {"cluster": "clusters", "tasks-per-node": "ntasks-per-node", "cpus": "cpus-per-task"}
_WITHOUT_VALUE = (
    "exclusive hold oversubscribe overcommit wait quiet verbose no-kill parsable requeue pty label "
    "no-requeue test-only contiguous spread-job use-min-nodes ignore-pbs get-user-env nice x11"
)
_HARMLESS = (
    "job-name output error input chdir export wrap comment mail-type mail-user open-mode signal "
    "parsable requeue no-requeue wait quiet verbose no-kill test-only ignore-pbs get-user-env pty "
    "label mpi wckey acctg-freq profile kill-on-invalid-dep gpu-bind cpu-bind x11"
)
_COUNTS = {
    "ntasks": "tasks",
    "ntasks-per-node": "tasks_per_node",
    "cpus-per-task": "cpus_per_task",
    "cpus-per-gpu": "cpus_per_gpu",
}
_GPUS = {"gpus": "job", "gpus-per-node": "node", "gpus-per-task": "task"}
_MEMORY = {"mem": "node", "mem-per-cpu": "cpu", "mem-per-gpu": "gpu"}
_TEXTS = {"constraint": "features", "nodelist": "nodelist", "exclude": "exclude"}
_PLACES = {"clusters": "cluster", **{n: n for n in ("partition", "account", "qos", "reservation")}}


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """A request describes a job that might be submitted. A blank field leaves the choice open."""

    shape: ShapeRecord = field(default_factory=ShapeRecord)
    time_s: float | None = None
    min_time_s: float | None = None
    begin: str = ""  # this and the next are as typed, since Slurm reads them in its own time zone
    deadline: str = ""
    dependency: str = ""
    is_held: bool = False
    nice: int = 0
    licenses: str = ""
    array: str = ""
    cluster: str = ""
    partition: str = ""
    account: str = ""
    qos: str = ""
    reservation: str = ""


def read(text: str) -> Request:
    """A later option replaces an earlier one, and the command line a script's, as in sbatch."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"That is more than {MAX_CHARACTERS >> 10} KiB. Paste its #SBATCH lines.")
    options = dict(_options(text))
    if not options:
        raise ValueError("It holds no option. Paste an sbatch line, or a script's #SBATCH lines.")
    if len(options) > MAX_OPTIONS:
        raise ValueError(f"That is more than {MAX_OPTIONS} options.")
    if len(options.keys() & _MEMORY) > 1:
        raise ValueError("Slurm takes only one of --mem, --mem-per-cpu and --mem-per-gpu.")
    request = Request()
    for name, value in options.items():
        try:
            request = _with(request, name, value)
        except ValueError as error:
            raise ValueError(f"--{name}={value[:40]} cannot be read: {error}.") from error
    shape = request.shape
    if shape.gpus_per == "job" and 0 < shape.gpus < shape.min_nodes:
        raise ValueError("--gpus counts for the whole job, and Slurm wants one for each node.")
    if (shape.tasks or 0) > (shape.tasks_per_node or math.inf) * (shape.max_nodes or math.inf):
        raise ValueError("--ntasks is more than --nodes times --ntasks-per-node.")
    return request


def task_count(array: str) -> int:
    return sum(map(len, parsing.index_ranges(array.partition("%")[0]))) or 1


def write(request: Request) -> str:
    shape = request.shape
    gpus = f"{shape.gpu_model}:{shape.gpus}".lstrip(":")
    nodes = "-".join(dict.fromkeys(map(str, filter(None, (shape.min_nodes, shape.max_nodes)))))
    options: dict[str, Any] = {
        **{name: getattr(request, name) for name in ("partition", "account", "qos", "reservation")},
        "nodes": shape.max_nodes and nodes,
        **{name: getattr(shape, own) for name, own in _COUNTS.items()},
        **{name: shape.gpus and gpus for name, per in _GPUS.items() if per == shape.gpus_per},
        **{n: _size(shape.memory_mib) for n, per in _MEMORY.items() if per == shape.memory_per},
        "time": request.time_s and clock_time(request.time_s),
        **{name: getattr(shape, own) for name, own in _TEXTS.items()},
        "licenses": request.licenses,
        "array": request.array,
    }
    words = [f"--{name}={value}" for name, value in options.items() if value]
    more = (one if one.startswith("--") else f"--gres={one}" for one in shape.unread)
    return shlex.join([*words, *(["--exclusive"] if shape.exclusive else []), *more])


def clock_time(seconds: float) -> str:
    if seconds == UNLIMITED:
        return "UNLIMITED"
    days, minutes = divmod(math.ceil(seconds / 60), 1440)
    return f"{f'{days}-' if days else ''}{minutes // 60:02}:{minutes % 60:02}:00"


def licenses(text: str) -> dict[str, int]:
    """Reads `ansys:5,matlab` as counts by name. Alternatives (`a|b`) give an empty result."""
    entries = [] if "|" in text else re.findall(r"([^\s,:*;=]+)(?:[:*=]([0-9]{1,9}))?", text)
    return {name: int(count or 1) for name, count in entries}


def _size(mib: int | None) -> str:
    return "" if mib is None else f"{mib // 1024}G" if mib and mib % 1024 == 0 else f"{mib}M"


def _options(text: str) -> Iterator[tuple[str, str]]:
    text = re.sub(r"\\\s*\n", " ", text.replace("\r", "\n").replace("\n\n", "\n"))
    text = re.sub(r"(?<!\S)[–—]-?(?=\w)", "--", text.replace("\xa0", " ").lstrip("\ufeff"))
    lines = [line.strip().removeprefix("$ ") for line in text.split("\n")]
    # sbatch stops reading them at a script's first command.
    from_first = itertools.dropwhile(lambda line: not line.startswith("#"), lines)
    comments = itertools.takewhile(lambda line: not line or line.startswith("#"), from_first)
    header = [line[7:] for line in comments if line.startswith("#SBATCH")]
    # A script's own srun is a step within the job, and not the job.
    programs = "sbatch" if header else "sbatch|srun|salloc"
    found = (re.match(rf"(?:(?:\S*/)?(?:{programs})\s|(?='?-))(.*)", line) for line in lines)
    for line in (*header, *(match[1] for match in found if match)):
        try:
            words = shlex.split(line, comments=True)
        except ValueError as error:
            raise ValueError(f"A quote is left open in: {line.strip()[:60]}") from error
        if words[:1] == ["hetjob"]:
            raise ValueError("That is a heterogeneous job. Paste one of its parts.")
        yield from _pairs(iter(words))


def _pairs(words: Iterator[str]) -> Iterator[tuple[str, str]]:
    for word in words:
        if not word.startswith("-") or word in ("-", "--"):  # the script, and its own options
            return
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
        else:
            name, has_value, value = _SHORT.get(word[1], word[1]), word[2:], word[2:].lstrip("=")
        name = _ALIASES.get(name, name)
        if not has_value and name not in _WITHOUT_VALUE.split():
            value = next(words, "")
        yield name, value


def _with(request: Request, name: str, value: str) -> Request:
    if len(value) > 2000 and name not in _HARMLESS.split():
        raise ValueError("it is longer than 2,000 characters")
    if name == "array":
        task_count(value)
    if name in _PLACES or name in ("licenses", "array"):
        place: dict[str, Any] = {_PLACES.get(name, name): value}
        return replace(request, **place)
    if name == "time":
        seconds = parsing.duration_s(value)
        if seconds is None or 10**9 < seconds != UNLIMITED:
            raise ValueError("write it like 2:30:00 or 1-12")
        return replace(request, time_s=seconds or UNLIMITED)
    return replace(request, shape=replace(request.shape, **_changes(request.shape, name, value)))


def _changes(shape: ShapeRecord, name: str, value: str) -> dict[str, Any]:
    if name in _COUNTS:
        return {_COUNTS[name]: _count(value)}
    if name == "nodes":
        least, _, most = value.partition("-")
        if _count(most or least) < _count(least):
            raise ValueError("the least comes first")
        return {"min_nodes": _count(least), "max_nodes": _count(most or least)}
    if name in _MEMORY:
        found = re.fullmatch(r"([0-9]{1,12})([KMGT]?)B?", value.upper())
        if not found:
            raise ValueError("Slurm takes a whole number, like 2500M or 64G")
        mib = math.ceil(int(found[1]) * 1024.0 ** ("KMGT".index(found[2] or "M") - 1))
        return {"memory_mib": mib, "memory_per": _MEMORY[name]}
    if name in _TEXTS:
        if name != "constraint" and hostlist.count(value) > _MOST_HOSTS:
            raise ValueError(f"it names more than {_MOST_HOSTS:,} nodes")
        return {_TEXTS[name]: value}
    if name == "exclusive" and not value:
        return {"exclusive": True}
    if name == "gres" or name in _GPUS:
        return _gres(shape, name, value)
    if name in _HARMLESS.split():
        return {}
    return {"unread": (*shape.unread, f"--{name}={value}".removesuffix("="))}


def _gres(shape: ShapeRecord, name: str, value: str) -> dict[str, Any]:
    changes: dict[str, Any] = {"unread": shape.unread}
    for part in [] if value.lower() == "none" else value.split(","):
        spelled = part if name == "gres" else f"gpu:{part}"
        if not re.fullmatch(r"[\w/.+-]+(:[\w.+-]+){0,2}", spelled):
            raise ValueError(
                "write it like gpu:h100:4" if name == "gres" else "write it like h100:4"
            )
        if not parsing.present(spelled):  # N/A, as copied from squeue
            continue
        resource, model, count = gres.split(spelled)
        count = 1 if count is None else count
        if resource == "gpu" and count >= 10**7:
            raise ValueError("no cluster has so many")
        if resource != "gpu" or "gpus" in changes or shape.gpus:
            changes["unread"] += (part if name == "gres" else f"--{name}={part}",)
        else:
            per = _GPUS.get(name, "node")
            changes |= {"gpus": count, "gpus_per": per, "gpu_model": model or ""}
    return changes


def _count(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,6}", text):
        raise ValueError("it needs a whole number from 1")
    return int(text)
