"""Each column of a job list is declared here, with its cell, its order and its CSV fields."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from html import escape

from queues.jobs import sorting
from queues.jobs.listing import Row
from queues.jobs.sorting import SortKey
from queues.models import Cluster
from queues.snapshot import store
from queues.web.formats import amount, duration, literal, size
from queues.web.jobs import cells


@dataclass(frozen=True, eq=False)
class Column:
    key: str  # as in the address
    label: str
    cell: Callable[[Row], str]  # returns HTML
    sort: SortKey | None
    exported: tuple[str, ...]  # attributes of Job, and after "usage." those of JobUsage
    style: str = ""  # "number" is set to the right, and "text" may wrap

    @property
    def descends_first(self) -> bool:
        """Says whether the column first sorts downwards, as numbers and times do."""
        return self.style == "number" or self.key in ("id", "submitted", "started", "end")


def _text(key: str, label: str) -> Column:
    """Returns a column for the text field of Job that has this name."""
    return _field(key, label, key, lambda row: escape(getattr(row.job, key)))


def _number(
    key: str, label: str, field: str, write: Callable[[float | None], str] = amount
) -> Column:
    return _field(key, label, field, lambda row: write(getattr(row.job, field)), style="number")


def _field(
    key: str, label: str, field: str, cell: Callable[[Row], str], *more: str, style: str = ""
) -> Column:
    """Returns a column that sorts by a field, and exports it and any `more`."""
    return Column(key, label, cell, sorting.by_field(field), (field, *more), style)


def _usage(key: str, label: str, field: str, cell: Callable[[Row], str], *more: str) -> Column:
    exported = tuple(f"usage.{name}" for name in (field, *more))
    return Column(key, label, cell, sorting.of_usage(field), exported, "number")


_BESIDE_EXIT_CODE = "exit_signal", "other_exit_code"
_WHERE = "nodelist", "reason", "exit_code", *_BESIDE_EXIT_CODE
COLUMNS = {
    column.key: column
    for column in (
        Column("id", "Job", cells.job_link, sorting.ID, ("display_id", "job_id", "task_count")),
        Column("name", "Name", lambda row: literal(row.job.name), sorting.NAME, ("name",), "text"),
        _field("state", "State", "state", cells.row_state),
        _text("user", "User"),
        _text("account", "Account"),
        Column("cluster", "Cluster", cells.cluster, sorting.CLUSTER, ("cluster",)),
        _text("partition", "Partition"),
        _text("qos", "QOS"),
        _field("gpus", "GPUs", "gpus", lambda r: cells.gpus(r.job), "gpu_types", style="number"),
        _usage("gpu_use", "GPU usage", "gpu_percent", cells.gpu_use, "gpu_measured_s"),
        _field("cpus", "CPUs", "cpus", cells.cpus, style="number"),
        _usage("cpu_use", "CPU usage", "cpu_percent", cells.cpu_use),
        _number("memory", "Memory", "memory_mib", size),
        _usage("memory_use", "Memory usage", "memory_percent", cells.memory_use, "peak_memory_mib"),
        _number("nodes", "Nodes", "node_count"),
        _field("priority", "Priority", "priority", cells.priority, style="number"),
        _field("submitted", "Submitted", "submitted_at", cells.submitted),
        _field("started", "Started", "started_at", cells.started),
        Column("elapsed", "Run time", cells.elapsed, sorting.ELAPSED, ("elapsed_s",), "number"),
        _number("limit", "Time limit", "time_limit_s", duration),
        Column("end", "End", cells.end, sorting.END, ("ended_at", "deadline")),
        _field("exit", "Exit", "exit_code", cells.exit_status, *_BESIDE_EXIT_CODE),
        Column("where", "Where, or why", cells.where, None, _WHERE, "text"),
    )
}
_DEFAULT = (
    "id name state user cluster partition gpus gpu_use cpus memory submitted elapsed end where"
)


def default_columns(clusters: Collection[Cluster]) -> list[Column]:
    is_useful = {"cluster": len(clusters) > 1, "gpus": not all(one.lacks_gpus for one in clusters)}
    is_useful["gpu_use"] = is_useful["gpus"] and any(map(_measures_gpus, clusters))
    return [COLUMNS[key] for key in _DEFAULT.split() if is_useful.get(key, True)]


def _measures_gpus(cluster: Cluster) -> bool:
    is_configured = bool(cluster.settings.telemetry.factory)
    return is_configured or len(store.get(cluster).gpu_readings) > 0
