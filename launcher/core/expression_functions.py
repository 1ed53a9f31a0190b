import itertools
import math
from typing import Any

from launcher.core import yaml_configs
from queues import units


class PointRefused(ValueError):
    """A point cannot run, and the message tells the person who fills in the form why."""


def node_count(world_size: int, gpus_per_node: int, tp: int = 1) -> int:
    """Returns the fewest nodes that share the ranks evenly and split no tensor group."""
    if gpus_per_node < 1:
        raise PointRefused("These nodes have no GPUs. Choose another partition.")
    for ranks in range(min(world_size, gpus_per_node, 10_000), 0, -1):
        if world_size % ranks == 0 and ranks % tp == 0:
            return world_size // ranks
    raise PointRefused(f"A tensor group of {tp} does not fit a node with {gpus_per_node} GPUs.")


def divisors(number: int) -> list[int]:
    low = [n for n in range(1, _root(number) + 1) if number % n == 0]
    return sorted({*low, *(number // n for n in low)})


def grid_rows(count: int) -> int:
    """Returns P of the most nearly square P x Q grid with P <= Q."""
    return next(n for n in range(_root(count), 0, -1) if count % n == 0)


def _root(number: int) -> int:
    if not 0 < number <= 10**12:
        raise PointRefused(f"{number:,} cannot be divided up. It must be from 1 to a trillion.")
    return math.isqrt(number)


def stages_with_work(stages: int, layers: int, layer_cost: int, head_cost: int) -> int:
    """Counts the pipeline stages that get a layer when nanotron splits the model.

    It ends a stage once the cost so far has passed that stage's share.
    """
    costs = list(itertools.accumulate([*[layer_cost] * min(layers, 10_000), head_cost]))
    stage = 0
    for so_far in costs[:-1]:
        stage += so_far * stages > costs[-1] * (stage + 1)
    return stage + 1


def setting(config: Any, key: str, default: Any = ...) -> Any:
    value = yaml_configs.get(config, key)
    if value is None and default is ...:
        raise PointRefused(f"The config has no {key}.")
    if isinstance(value, dict | list):
        raise PointRefused(f"In the config, {key} must be a single value.")
    return default if value is None else value


def whole(config: Any, key: str, default: Any = ...) -> Any:
    value = setting(config, key, default)
    if value is not None and (type(value) is not int or not 0 < value < 10**12):
        fix = " Remove its quotes." if isinstance(value, str) and value.isdecimal() else ""
        raise PointRefused(
            f"In the config, {key} must be a whole number above 0, not {value!r:.40}.{fix}"
        )
    return value


def unknown_key(config: Any, section: str, known: str) -> str | None:
    """Returns the first key in a section of a config that is not among the words of `known`."""
    found, names = yaml_configs.get(config, section), known.split()
    keys = found if isinstance(found, dict) else ()
    return next((f"{section}.{key!s:.40}" for key in keys if key not in names), None)


FUNCTIONS = {
    **{f.__name__: f for f in (node_count, divisors, grid_rows, stages_with_work, setting, whole)},
    **{f.__name__: f for f in (math.ceil, math.floor, math.sqrt)},
    "unknown_key": unknown_key,
    "min": min,
    "max": max,
    "write_bytes": units.exact_bytes,
}
