"""This module writes a request as flags that are right together with the script it came from."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from queues.scheduler import sbatch_options
from queues.scheduler.records import ANY_TASKS_PER_CORE, GresRequest, ShapeRecord
from queues.scheduler.sbatch import arguments, shapes
from queues.scheduler.sbatch.pasted import Pasted
from queues.scheduler.sbatch.precedence import Options
from queues.scheduler.sbatch.table import BY_NAME
from queues.scheduler.sbatch_options import Request, Source, clock_time

_FIRST = ("partition", "account", "qos", "reservation")
_INHERITED = ("account", "qos", "reservation", "time")  # by later parts that have none


class Offer(NamedTuple):
    flags: str
    # Where no flag can override a directive, these lines take the place of all of the script's.
    header: str | None
    directives: str  # the script's lines as they then are
    all_flags: (
        str  # also those that change no forecast, such as --comment, but may matter to a site
    )


def write(request: Request) -> str:
    """Returns flags that make the request with no script."""
    return shlex.join(_flags(_parts(request)))


def offer(request: Request) -> Offer:
    """Tries the flags by reading them together with the script, as sbatch will."""
    source, parts = request.source or Source(), _parts(request)
    flags, script = _flags(parts), source.pasted
    all_flags = shlex.join(_flags(parts, lambda name: name != "clusters"))
    if script.directives:
        try:
            both = Pasted(script.directives, tuple(flags))
            read = sbatch_options.of_pasted(both, source.release, {})
            is_right = _is_same(read, sbatch_options.of_options(parts, source.release))
        except ValueError:
            is_right = False
        if script.is_mended or not is_right:
            blocks = ([f"#SBATCH {arguments.quote(w)}" for w in words(one)] for one in parts)
            header = "\n#SBATCH hetjob\n".join(map("\n".join, blocks))
            return Offer(shlex.join(flags), header, header, all_flags)
    return Offer(shlex.join(flags), None, "\n".join(script.directives), all_flags)


def accepted(request: Request) -> Request | None:
    """Returns a request that was changed as sbatch would read it, or None if sbatch refuses it."""
    source = request.source or Source()
    try:
        read = sbatch_options.of_options(parts := _parts(request), source.release)
    except ValueError:
        return None
    kept = replace(read, cluster=request.cluster, source=replace(source, parts=parts))
    return None if request.refusal else kept


def _parts(request: Request) -> list[Options]:
    """Keeps the person's own spelling of each option that has not been changed."""
    wanted, source = _options(request), request.source
    if not (source and source.parts):
        return [wanted]
    first, *others = source.parts
    before = _options(sbatch_options.of_options([first], source.release))
    changes = {n: wanted.get(n) for n in {**before, **wanted} if before.get(n) != wanted.get(n)}
    kept = sbatch_options.changed(first, changes)
    kept |= {"time": wanted["time"]} if "time" in wanted else {}  # 1:30 is easily misread
    if not changes.keys() <= {*_FIRST, "time"} and not _means(kept, wanted, source.release):
        kept = {name: text for name, text in first.items() if not _is_flag(name)} | wanted
    inherited = {name: kept[name] for name in _INHERITED if name in kept}
    placed = {name: kept[name] for name in _FIRST if name in kept}
    return [placed | kept, *(inherited | part for part in others)]


def _means(options: Options, wanted: Options, release: str) -> bool:
    try:
        return _is_same(*(sbatch_options.of_options([one], release) for one in (options, wanted)))
    except ValueError:
        return False


def _is_same(one: Request, other: Request) -> bool:
    pairs = zip((one, *one.other_parts), (other, *other.other_parts), strict=True)
    return all(_options(mine) == _options(theirs) for mine, theirs in pairs)


def _is_flag(name: str) -> bool:
    """Flags name no cluster, since Nodeglass's name for it may not be Slurm's."""
    return BY_NAME[name].effect != "harmless" and name != "clusters"


def _flags(parts: Sequence[Options], is_kept: Callable[[str], bool] = _is_flag) -> list[str]:
    found = []
    for options in parts:
        found += [":", *words({name: text for name, text in options.items() if is_kept(name)})]
    return found[1:]


def words(options: Options) -> list[str]:
    return [
        f"--{name}={text}" if text or BY_NAME[name].takes == "=" else f"--{name}"
        for name, text in options.items()
    ]


def _options(request: Request) -> Options:
    shape = request.shape
    nodes = "-".join(dict.fromkeys(map(str, (shape.min_nodes, shape.max_nodes))))
    wait = (
        f"@{shape.switch_wait_s // 60}:{shape.switch_wait_s % 60:02}" if shape.switch_wait_s else ""
    )
    options: dict[str, Any] = {
        **{name: getattr(request, name) for name in _FIRST},
        "nodes": shape.max_nodes and nodes,
        **{name: getattr(shape, own) for name, own in shapes.FIELDS.items()},
        **_gres(shape),
        "gres-flags": ",".join(shape.gres_flags),
        **{
            n: size(shape.memory_mib) for n, per in shapes.MEMORY.items() if per == shape.memory_per
        },
        **{name: getattr(request, own) for name, own in sbatch_options.FIELDS.items()},
        "time": request.time_s and clock_time(request.time_s),
        "time-min": request.min_time_s and clock_time(request.min_time_s),
        "switches": shape.switches and f"{shape.switches}{wait}",
        "exclusive": shape.exclusive_to or shape.exclusive,
        "oversubscribe": shape.oversubscribe,
    }
    if shape.tasks_per_core == ANY_TASKS_PER_CORE:
        options |= {"ntasks-per-core": None, "hint": "multithread"}
    if shape.tasks_per_gpu and shape.gpus:  # which fix the number of tasks
        options["ntasks"] = None
    unread = (one.removeprefix("--").partition("=") for one in shape.unread if one[:2] == "--")
    written = {
        name: "" if value is True else str(value) for name, value in options.items() if value
    }
    return written | {name: text for name, _, text in unread}


def _gres(shape: ShapeRecord) -> Options:
    gpus = GresRequest(name="gpu", type=shape.gpu_model, count=shape.gpus, per=shape.gpus_per)
    entries: dict[str, list[str]] = {}
    for one in filter(lambda one: one.count, (gpus, *shape.gres)):
        typed = f"{one.type}:{one.count}".lstrip(":")
        if one.name == "gpu":
            name, entry = "gpus" if one.per == "job" else f"gpus-per-{one.per}", typed
        elif one.per == "task":
            name, entry = "tres-per-task", f"gres/{one.name}:{typed}"
        else:
            name, entry = "gres", f"{one.name}:{typed}"
        entries.setdefault(name, []).append(entry)
    return {name: ",".join(listed) for name, listed in entries.items()}


def size(mib: int | None) -> str:
    return "" if mib is None else f"{mib // 1024}G" if mib and mib % 1024 == 0 else f"{mib}M"
