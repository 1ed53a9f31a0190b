"""The columns of a job list: how each sorts, and what it puts in a spreadsheet."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Column:
    key: str
    label: str
    sort: str  # a field of the roll, or "elapsed_s"; blank if it has no order
    style: str  # number, text or none
    exported: tuple[str, ...]  # attributes of a job

    @property
    def descends_first(self) -> bool:
        """People look for the largest, and for the latest."""
        return self.style == "number" or self.key in ("id", "submitted", "started", "end")


def _column(key: str, label: str, sort: str, style: str, *exported: str) -> Column:
    return Column(key, label, sort, style, exported)


_EXIT = "exit_code", "exit_signal"
COLUMNS = {
    column.key: column
    for column in (
        _column("id", "Job", "lead_id", "", "display_id", "job_id", "task_count"),
        _column("name", "Name", "name", "text", "name"),
        _column("state", "State", "state", "", "state"),
        _column("user", "User", "user", "", "user"),
        _column("account", "Account", "account", "", "account"),
        _column("cluster", "Cluster", "cluster_name", "", "cluster"),
        _column("partition", "Partition", "partition", "", "partition"),
        _column("qos", "QOS", "qos", "", "qos"),
        _column("gpus", "GPUs", "gpus", "number", "gpus", "gpu_types"),
        _column("cpus", "CPUs", "cpus", "number", "cpus"),
        _column("memory", "Memory", "memory_mib", "number", "memory_mib"),
        _column("nodes", "Nodes", "node_count", "number", "node_count"),
        _column("priority", "Priority", "priority", "number", "priority"),
        _column("submitted", "Submitted", "submitted_s", "", "submitted_at"),
        _column("started", "Started", "started_s", "", "started_at"),
        _column("elapsed", "Run time", "elapsed_s", "number", "elapsed_s"),
        _column("limit", "Time limit", "limit_s", "number", "time_limit_s"),
        _column("end", "End", "end_s", "", "ended_at", "deadline"),
        _column("exit", "Exit", "exit_code", "", *_EXIT),
        _column("where", "Where, or why", "", "text", "nodelist", "reason", *_EXIT),
    )
}
_USUAL = "id name state user cluster partition gpus cpus memory submitted elapsed end where"


def usual(*, several_clusters: bool = False) -> list[Column]:
    return [COLUMNS[key] for key in _USUAL.split() if key != "cluster" or several_clusters]
