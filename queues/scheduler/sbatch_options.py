"""A request is a job as it is asked for. This module reads one from a script or a command line."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from queues.scheduler import parsing
from queues.scheduler.records import UNLIMITED, ShapeRecord
from queues.scheduler.sbatch import pasted, precedence, shapes, table, times, values
from queues.scheduler.sbatch.pasted import Pasted
from queues.scheduler.sbatch.precedence import Options

Changes = Mapping[str, str | None]  # None takes an option away

# These options each fill one field.
FIELDS = {
    **{name: name for name in ("partition", "account", "qos", "reservation", "licenses", "array")},
    **{name: name for name in ("begin", "deadline", "dependency", "nice")},
    "time": "time_s",
    "time-min": "min_time_s",
    "hold": "is_held",
}
_GPU_ENTRY = "(gres/)?gpu([:=]|$)"  # in --gres or --tres-per-task


@dataclass(frozen=True, slots=True)
class Source:
    """A source is what a request was read from, and the release of Slurm that it was read for."""

    pasted: Pasted = field(default_factory=Pasted)
    typed: Changes = field(default_factory=dict)
    release: str = table.RELEASES[-1]
    parts: Sequence[Options] = ()  # the options that then hold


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
    name: str = ""  # for --dependency=singleton; blank, it is the script's
    cluster: str = ""
    partition: str = ""
    account: str = ""
    qos: str = ""
    reservation: str = ""
    other_parts: tuple["Request", ...] = ()  # of a heterogeneous job, whose first part this is
    refusal: str = ""  # why this cluster's sbatch would not take it
    source: Source | None = field(default=None, compare=False, repr=False)


def read(text: str, version: str = "", typed: Changes | None = None) -> Request:
    """Reads as the sbatch of that version does, or else as the newest that accepts the text.

    `typed` changes the pasted options. A ValueError gives sbatch's reason to refuse.
    """
    found, refusals = pasted.parse(text) if text else Pasted(), []
    for release in [version[:5]] if version else reversed(table.RELEASES):
        try:
            return of_pasted(found, release, typed or {})
        except ValueError as error:
            refusals.append(error)
    raise refusals[0]


def for_version(request: Request, version: str) -> Request:
    """Reads the request's source again for one cluster, whose sbatch may refuse it."""
    source = request.source
    if not (source and version) or source.release == version[:5]:
        return request
    try:
        return of_pasted(source.pasted, version[:5], source.typed)
    except ValueError as error:
        return replace(request, refusal=str(error))


def with_model(request: Request, model: str) -> Request:
    """Puts the cluster's name for a GPU in place of a word for it, which a script may not use."""
    word, source = request.shape.gpu_model, request.source or Source()
    is_scripted = any(word in line for line in source.pasted.directives)
    if word != model and is_scripted and "gpus-per-node" not in source.typed:
        refusal = f"Slurm knows no GPU type {word} here. Write {model}."
        return replace(request, refusal=request.refusal or refusal)
    return replace(request, shape=replace(request.shape, gpu_model=model))


def of_pasted(found: Pasted, release: str, typed: Changes) -> Request:
    first, *others = precedence.parts(found, release)
    parts = [changed(first, typed), *others]
    return replace(of_options(parts, release), source=Source(found, typed, release, parts))


def of_options(parts: Sequence[Options], release: str) -> Request:
    first, *others = (_part(options, release) for options in parts)
    if others and first.array:
        raise ValueError("A heterogeneous job cannot be an array.")
    return replace(first, other_parts=tuple(others))


def changed(options: Options, changes: Changes) -> Options:
    """Returns the options with these changes applied.

    If the GPUs per node were given in --gres, they are changed there, since only --gres replaces
    them.
    """
    merged = {**options, **changes}
    entries = options.get("gres", "").split(",")
    others = [one for one in entries if not re.match(_GPU_ENTRY, one)]
    if "gpus-per-node" in changes and others != entries:
        gpus = changes["gpus-per-node"]
        merged["gres"] = ",".join([f"gpu:{gpus}", *others] if gpus else others) or "none"
        merged["gpus-per-node"] = gpus if "gpus-per-node" in options else None
    for name, pattern in (("gpus-per-node", _GPU_ENTRY), ("cpus-per-task", "cpu[:=]")):
        if changes.get(name) and (per_task := merged.get("tres-per-task")):
            kept = (one for one in per_task.split(",") if not re.match(pattern, one))
            merged["tres-per-task"] = ",".join(kept) or None
    return {name: text for name, text in merged.items() if text is not None}


def _part(options: Options, release: str) -> Request:
    given = {name: values.read(name, text, release) for name, text in options.items()}
    own: dict[str, Any] = {to: given[name] for name, to in FIELDS.items() if name in given}
    own |= {"cluster": given.get("clusters", ""), "name": given.get("job-name", "")}
    request = Request(shape=shapes.shape(given, options, release), **own)
    if (request.min_time_s or 0) > (request.time_s or math.inf):
        raise ValueError("--time-min is more than --time.")
    if request.begin and request.deadline:
        now = datetime.now(UTC)
        if times.moment(request.deadline, now) < times.moment(request.begin, now):
            raise ValueError("--deadline comes before --begin.")
    return request


def task_count(array: str) -> int:
    return sum(map(len, parsing.index_ranges(array.partition("%")[0]))) or 1


def clock_time(seconds: float) -> str:
    if seconds == UNLIMITED:
        return "UNLIMITED"
    days, minutes = divmod(math.ceil(seconds / 60), 1440)
    return f"{f'{days}-' if days else ''}{minutes // 60:02}:{minutes % 60:02}:00"


def licenses(text: str) -> dict[str, int]:
    """Reads `ansys:5,matlab` as counts by name. Alternatives (`a|b`) give an empty result."""
    entries = [] if "|" in text else re.findall(r"([^\s,:*;=]+)(?:[:*=]([0-9]{1,9}))?", text)
    return dict(sum((Counter({name: int(n or 1)}) for name, n in entries), Counter[str]()))
