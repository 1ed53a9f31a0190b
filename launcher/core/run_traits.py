"""A run's traits are the values that tell it from other runs with the same `points.setting`.

In a sweep these are the values that it varies and that its template does not compare, such as the
memory. Of an imported log they are what the reader found in it and what its owner stated.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from launcher.core import points
from launcher.core.digests import short_digest
from launcher.core.names import HOSTS, LOG_FILE
from launcher.core.spec import SWEPT
from launcher.core.template import Template

Traits = dict[str, Any]

_JOB_SIZES = ("nodes", "ranks", "tasks", "world_size")


def varied(
    template: Template, typed: Mapping[str, str], every: Sequence[Mapping[str, Any]]
) -> list[str]:
    """Returns the names of a sweep's traits, given the values of every point.

    A value that was worked out from the others, like a blank memory, is not one of them.
    """
    swept = {name: one for name, one in template.spec.parameters.items() if one.type in SWEPT}
    others = [name for name, one in swept.items() if not one.compared]
    automatic = [name for name in others if swept[name].auto and not typed.get(name, "").strip()]
    chosen = ["cluster", "partition", *(name for name in others if name not in automatic)]
    found = [name for name in chosen if _distinct(every, [name]) > 1]
    setting = points.setting(template, typed)
    told = [{**values, "": setting(values)} for values in every]
    for name in ("gpu_model", *automatic):
        if _distinct(told, ["", *found, name]) > _distinct(told, ["", *found]):
            found.append(name)
    return found


def of_logs(
    template: Template,
    stated: Mapping[str, Any],
    found: Mapping[str, Mapping[str, Any]],
    succeeded: Collection[str],
) -> dict[str, Traits]:
    """Returns the traits of logs that are imported together, by file name.

    Logs that look alike are repeats only if the size of their job is known. Otherwise they may be
    of any two jobs, and their names are all that tells them apart. So it is with a log that may be
    of one collective or another.
    """
    explicit = _stated(template, stated)
    traits = {name: _of_log(explicit, one) for name, one in found.items()}
    counts = Counter(short_digest(one) for name, one in traits.items() if name in succeeded)
    for name, one in traits.items():
        is_unsized = counts[short_digest(one)] > 1 and one.keys().isdisjoint(_JOB_SIZES)
        if is_unsized or (name in succeeded and _is_collective_unknown(template, one)):
            one[LOG_FILE] = name
    return traits


def _stated(template: Template, stated: Mapping[str, Any]) -> Traits:
    """Leaves out what the template does not compare, and what follows from the rest."""
    parameters = template.spec.parameters
    given = {name: value for name, value in stated.items() if name in parameters}
    derived = points.derive(template, given).keys() - given.keys()
    return {
        name: value
        for name, value in stated.items()
        if name not in derived and (name not in parameters or parameters[name].compared)
    }


def _of_log(stated: Traits, found: Mapping[str, Any]) -> Traits:
    """Merges a log's traits. Stating a value that the log shows anyway makes no difference."""
    implied = ["tasks", "world_size"] if "ranks" in found else []
    if implied and "nodes" in found:
        implied += ["tasks_per_node", "gpus_per_node", "ranks_per_node"]
    traits = {name: value for name, value in stated.items() if name not in implied} | dict(found)
    if HOSTS in traits:
        traits[HOSTS] = short_digest(traits[HOSTS])
    return traits


def _is_collective_unknown(template: Template, traits: Traits) -> bool:
    named = str(traits.get("collective", ""))
    return template.spec.reader == "nccl-tests" and (not named or " or " in named)


def _distinct(every: Sequence[Mapping[str, Any]], names: Sequence[str]) -> int:
    return len({tuple(map(values.get, names)) for values in every})
