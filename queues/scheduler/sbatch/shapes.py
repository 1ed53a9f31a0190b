"""This module turns the options that hold for a job into its shape, or says why they conflict."""

import math
import re
from collections.abc import Mapping
from dataclasses import fields
from functools import lru_cache
from typing import Any

from queues.scheduler import hostlist
from queues.scheduler.records import ANY_TASKS_PER_CORE, GresRequest, ShapeRecord
from queues.scheduler.sbatch.counts import Amounts, Counts, Per
from queues.scheduler.sbatch.table import BY_NAME

# These options each fill one field.
FIELDS = {
    "ntasks": "tasks",
    "ntasks-per-node": "tasks_per_node",
    "ntasks-per-socket": "tasks_per_socket",
    "ntasks-per-core": "tasks_per_core",
    "ntasks-per-gpu": "tasks_per_gpu",
    "cpus-per-task": "cpus_per_task",
    "cpus-per-gpu": "cpus_per_gpu",
    "mincpus": "min_cpus_per_node",
    "sockets-per-node": "sockets_per_node",
    "cores-per-socket": "cores_per_socket",
    "threads-per-core": "threads_per_core",
    "tmp": "tmp_disk_mib",
    "segment": "segment",
    "constraint": "features",
    "prefer": "prefer",
    "nodelist": "nodelist",
    "exclude": "exclude",
    "contiguous": "contiguous",
    "overcommit": "overcommit",
    "spread-job": "spread_job",
    "use-min-nodes": "use_min_nodes",
}
GPUS: dict[str, Per] = {"gpus-per-node": "node", "gpus-per-task": "task", "gpus": "job"}
MEMORY = {"mem": "node", "mem-per-cpu": "cpu", "mem-per-gpu": "gpu"}
_GRES: dict[str, Per] = {**GPUS, "gpus-per-socket": "socket", "gres": "node"}
_LAYOUT = ("sockets-per-node", "cores-per-socket", "threads-per-core")
# From this release on, sbatch refuses the first option together with any of the others.
_CONFLICTS = (
    ("22.05", "mem", "mem-per-cpu", "mem-per-gpu"),
    ("22.05", "mem-per-cpu", "mem-per-gpu"),
    ("22.05", "ntasks-per-gpu", "gpus-per-task", "gpus-per-socket", "ntasks-per-node"),
    ("22.05", "ntasks-per-gpu", "tres-per-task"),
    ("22.05", "cpus-per-task", "cpus-per-gpu"),
    ("22.05", "core-spec", "thread-spec"),
    ("22.05", "bb", "bbf"),
    ("23.02", "exclusive", "oversubscribe"),
)
# With these values, an option does something that is not modelled.
_RARE = {
    "distribution": "arbitrary|hostfile",
    "gpus-per-task": "^[^:=]*[a-z][^:=]*$",  # a model with no count is one GPU or none
    "nodes": "[,:]",
    "nodelist": "[/{]",
    "exclude": "/",
    "signal": "^B?R",
    "tres-per-task": "license",
}


def shape(given: Mapping[str, Any], texts: Mapping[str, str], release: str) -> ShapeRecord:
    """`given` holds the options' values as they were read, and `texts` as they were written."""
    unread = {name: text for name, text in texts.items() if _is_unread(name, text)}
    given = {n: value for n, value in given.items() if n not in unread or n == "nodes"}
    for name, _, count in given.get("tres-per-task", ()):
        twin = {"cpu": "cpus-per-task", "gpu": "gpus-per-task"}.get(name, "")
        if twin in texts:
            raise ValueError(f"Slurm takes only one of --{twin} and --tres-per-task for {name}.")
        given |= {twin: count} if name == "cpu" else {}
    _refuse_conflicts({**given, **unread}, texts, release)
    given = _with_layout(given, release)
    own: dict[str, Any] = {field: given[name] for name, field in FIELDS.items() if name in given}
    counts = _counts(given, release)
    own |= {one.name: getattr(counts, one.name) for one in fields(counts)}
    own |= gres_fields(counts.gres)
    own["min_nodes"] = counts.min_nodes or 1
    for name in MEMORY.keys() & given:
        own |= {"memory_mib": given[name], "memory_per": MEMORY[name] if given[name] else "node"}
    own["switches"], own["switch_wait_s"] = given.get("switches", (None, None))
    return ShapeRecord(
        **own,
        **_sharing(given),
        gres_flags=tuple(filter(None, given.get("gres-flags", "").lower().split(","))),
        unread=tuple(f"--{name}={text}".removesuffix("=") for name, text in unread.items()),
    )


def _is_unread(name: str, text: str) -> bool:
    is_rare = name in _RARE and re.search(_RARE[name], text, re.I)
    return bool(is_rare) or BY_NAME[name].effect == "not modelled"


def _refuse_conflicts(given: Mapping[str, Any], texts: Mapping[str, str], release: str) -> None:
    for since, first, *others in _CONFLICTS:
        for other in others if release >= since and first in given else ():
            if other in given:
                raise ValueError(f"Slurm takes only one of --{first} and --{other}.")
    gres = texts.get("gres")
    if release < "23.02" and gres == "":
        raise ValueError("This Slurm takes no empty --gres. Write --gres=none.")
    names_gpus = re.search("(^|,)(gres/)?gpu([:=,]|$)", gres or "")
    if release >= "26.05" and names_gpus and "gpus-per-node" in given:
        raise ValueError("This Slurm takes only one of --gres=gpu and --gpus-per-node.")
    flags = given.get("gres-flags", "").lower()
    if flags.count("binding") > 1 or flags.count("sharing") > 1:
        raise ValueError(f"The two --gres-flags in {flags[:60]} exclude each other.")


def _with_layout(given: dict[str, Any], release: str) -> dict[str, Any]:
    """Expands -B and --hint into sockets, cores and threads. Explicit values override a hint."""
    spelled: dict[str, Any] = {}
    for name, value in given.items():
        spelled[name] = value
        if name == "extra-node-info":
            counts = (re.match("[0-9]*", part) for part in f"{value}::".split(":"))
            spelled |= {
                n: int(c[0] or 0) or None for n, c in zip(_LAYOUT, counts, strict=False) if c
            }
    overriding = ("extra-node-info", "ntasks-per-core", *_LAYOUT[0 if release >= "25.11" else 2 :])
    if "hint" in given and given.keys().isdisjoint(overriding):
        spelled |= dict.fromkeys(_LAYOUT)
        for hint in given["hint"].lower().split(","):
            spelled["threads-per-core"] = None if hint == "multithread" else 1
            spelled |= {"cores-per-socket": 1} if hint == "memory_bound" else {}
            spelled |= {"ntasks-per-core": ANY_TASKS_PER_CORE} if hint == "multithread" else {}
    threads = spelled.get("threads-per-core") or math.inf
    if release >= "23.02" and given.get("ntasks-per-core", 0) > threads:
        raise ValueError("--ntasks-per-core is more than --threads-per-core.")
    return spelled


def _counts(given: Mapping[str, Any], release: str) -> Counts:
    least, most, tasks = _nodes_and_tasks(given, release)
    counts = Counts(
        min_nodes=least,
        max_nodes=most,
        tasks=tasks,
        tasks_per_node=given.get("ntasks-per-node"),
        tasks_per_socket=given.get("ntasks-per-socket"),
        tasks_per_gpu=given.get("ntasks-per-gpu"),
        sockets_per_node=given.get("sockets-per-node"),
        cpus_per_task=given.get("cpus-per-task"),
    )
    # A later entry replaces an earlier one of its name and type, so --gres goes last.
    for option, per in (*_GRES.items(), ("tres-per-task", "task")):
        for name, kind, count in given.get(option, ()):
            if name != "cpu" or option == "gres":
                counts.gres[name, kind][per] = count
    counts.settle_gres(release)
    for name in ("mem-per-gpu", "cpus-per-gpu") if release >= "23.02" else ("mem-per-gpu",):
        if given.get(name) and not counts.has_gpus:
            raise ValueError(f"--{name} needs a GPU, and the request has none.")
    room = (counts.tasks_per_node or math.inf) * (counts.max_nodes or math.inf)
    if (counts.tasks or 0) > room:
        raise ValueError("--ntasks is more than --nodes times --ntasks-per-node.")
    nodes, segment = counts.min_nodes or 0, given.get("segment")
    if release >= "26.05" and segment and nodes > segment and nodes % segment:
        raise ValueError("--nodes must be a multiple of --segment.")
    # One task on each node is the default, and a number would stick when the nodes are changed.
    is_usual = counts.tasks == nodes * (counts.tasks_per_node or 1)
    if is_usual and "ntasks" not in given and counts.min_nodes == counts.max_nodes:
        counts.tasks = None
    return counts


def _nodes_and_tasks(
    given: Mapping[str, Any], release: str
) -> tuple[int | None, int | None, int | None]:
    """Returns the minimum nodes, maximum nodes and tasks, as sbatch sends them."""
    (least, most), tasks = given.get("nodes", (None, None)), given.get("ntasks")
    each, named = given.get("ntasks-per-node"), _distinct(given.get("nodelist", ""))
    if named and (not least or release < "23.02"):
        least = max(named, least or 0)
        if least > (most or least):
            raise ValueError(f"This Slurm wants all {named} named nodes, and --nodes is {most}.")
    is_fixed = most in (None, least)
    layout = [count for name in _LAYOUT if (count := given.get(name))]
    if not tasks and is_fixed and each and release < "23.02":
        tasks = each * (least or 1)
    elif not tasks and is_fixed and not each and layout and (least or "extra-node-info" in given):
        tasks = math.prod(layout, start=least or 1)
    elif tasks and least:
        least, most = (tasks, tasks) if tasks < least else (least, most and min(most, tasks))
    elif tasks and each:
        least = math.ceil(tasks / each)
    return least, most, tasks


@lru_cache(maxsize=8)
def _distinct(nodelist: str) -> int:
    return len(set(hostlist.expand(nodelist)))


def gres_fields(asked: Mapping[tuple[str, str], Amounts]) -> dict[str, Any]:
    """The first model of GPU has fields of its own.

    Once the counts of nodes and tasks are settled, one amount of a resource implies its others.
    """
    wanted = []
    for (name, kind), amounts in asked.items():
        per = next(per for per in (*GPUS.values(), "socket") if per in amounts)
        wanted.append(GresRequest(name=name, type=kind, count=amounts[per], per=per))
    gpu = next((one for one in wanted if one.name == "gpu"), None)
    own = {"gpus": gpu.count, "gpus_per": gpu.per, "gpu_model": gpu.type} if gpu else {}
    return {**own, "gres": tuple(one for one in wanted if one is not gpu)}


def _sharing(given: Mapping[str, Any]) -> dict[str, Any]:
    """22.05 takes both options, and the later one holds."""
    name = next((one for one in reversed(list(given)) if one in ("exclusive", "oversubscribe")), "")
    word = given[name].lower() if name == "exclusive" else name
    if word in ("user", "mcs", "topo"):
        return {"exclusive_to": word, "exclusive": word == "topo"}
    return {"oversubscribe" if word == "oversubscribe" else "exclusive": True} if name else {}
