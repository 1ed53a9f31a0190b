"""This module chooses the table columns that tell points apart, and formats their values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from launcher.core import inputs, values
from launcher.core.spec import NUMERIC, SWEPT, Parameter, Spec
from queues import formatting

_PLACE = {"cluster": "Cluster", "partition": "Partition", "gpu_model": "GPU model"}
_LAST_RESORT = {"hardware": "Hardware", "account": "Account", "qos": "QOS", "log_file": "Log"}
# Readers find these in imported logs, and a template may have no parameter for them.
_FOUND = {
    "variant": Parameter(label="Variant", type="text"),
    "precision": Parameter(label="Precision", type="text"),
    "backend": Parameter(label="Backend", type="text"),
    "size_count": Parameter(label="Number of sizes", type="integer"),
    "datatype": Parameter(label="Data type", type="text"),
    "q": Parameter(label="Grid columns Q", type="integer"),
    "ranks": Parameter(label="Ranks", type="integer"),
    "array_mb": Parameter(label="Array size in MB", type="number"),
    "elements": Parameter(label="Array elements", type="integer"),
    "global_batch_size": Parameter(label="Global batch as logged", type="integer"),
}


@dataclass(frozen=True, slots=True)
class Column:
    key: str
    label: str
    parameter: Parameter | None = None

    @property
    def is_numeric(self) -> bool:
        return bool(self.parameter and self.parameter.type in NUMERIC)

    def write(self, value: Any) -> str:
        text = values.write(self.parameter, value)
        return formatting.model_name(text) if self.key == "gpu_model" else text

    def named(self, value: Any) -> str:
        """Writes a value with its name, unless it speaks for itself: "dp 4", but "all_reduce"."""
        text = self.write(value)
        if isinstance(value, bool):
            return f"{self.label}: {text}"
        name = self.key.replace("_", " ") if self.parameter else self.label
        return f"{name} {text}" if text and (self.is_numeric or text.isdigit()) else text


def of_parameters(spec: Spec) -> list[Column]:
    return [Column(n, one.label, one) for n, one in spec.parameters.items() if one.type in SWEPT]


def named(spec: Spec, keys: Collection[str]) -> list[Column]:
    """Returns the columns of these keys in the form's order. Scripts and configs have none."""
    known = {column.key: column for column in of_parameters(spec)}
    for key, one in _FOUND.items():
        known.setdefault(key, Column(key, one.label, one))
    known |= {key: Column(key, label) for key, label in (_PLACE | _LAST_RESORT).items()}
    rest = sorted(key for key in keys if key not in known and key not in spec.parameters)
    return [
        *(column for key, column in known.items() if key in keys),
        *(Column(key, key.replace("_", " ").capitalize()) for key in rest),
    ]


def distinguishing(
    spec: Spec, points: Sequence[Mapping[str, Any]], traits: Collection[str] = ()
) -> list[Column]:
    """Returns the columns whose values differ between the points.

    One that merely follows from others, like the memory, is left out unless it is in `traits`.
    """
    variables = sorted(key for key in set().union(*points) if key.startswith(inputs.VARIABLE))
    places = [Column(key, label) for key, label in _PLACE.items()]
    first = [
        *places[:2],
        *(column for column in of_parameters(spec) if _is_chosen(column)),
        *(Column(key, key.removeprefix(inputs.VARIABLE)) for key in variables),
    ]
    first += [column for column in named(spec, traits) if column not in first]
    second = [
        *places[2:],
        *sorted(
            (column for column in of_parameters(spec) if not _is_chosen(column)),
            key=lambda column: column.key in ("time", "exclude"),  # which a retry changes
        ),
        *(Column(key, label) for key, label in _LAST_RESORT.items()),
    ]
    second = [column for column in second if column not in first]
    differing = [column for column in (*first, *second) if distinct(points, [column]) > 1]
    chosen = [column for column in differing if column in first]
    told_apart = distinct(points, chosen)
    for column in differing[len(chosen) :]:
        if told_apart < len(points) and (more := distinct(points, [*chosen, column])) > told_apart:
            chosen.append(column)
            told_apart = more
    return chosen


def distinct(points: Sequence[Mapping[str, Any]], columns: Sequence[Column]) -> int:
    keys = [column.key for column in columns]
    return len({tuple(map(point.get, keys)) for point in points})


def shape(point: Mapping[str, Any]) -> str:
    """Describes how many nodes a point has, and the GPUs or CPUs on each."""
    nodes, gpus = point.get("nodes"), point.get("gpus_per_node")
    if nodes and gpus:
        return f"{nodes} × {gpus} {formatting.model_name(point.get('gpu_model', '')) or 'GPU'}"
    if nodes and isinstance(point.get("cpus_per_task"), int) and point.get("tasks_per_node"):
        cpus = point["cpus_per_task"] * point["tasks_per_node"]
        return f"{nodes} × {cpus} CPU{'s' * (cpus > 1)}"
    return ""


def _is_chosen(column: Column) -> bool:
    one = column.parameter
    assert one
    return (one.compared or one.scales) and not (one.auto and one.group == "Resources")
