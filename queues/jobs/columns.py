"""The columns of a job list: how each sorts, and what it puts in a spreadsheet."""

from dataclasses import dataclass

from django.db.models import F, FloatField
from django.db.models.expressions import Combinable
from django.db.models.functions import Coalesce, Lower, Now

from queues.seconds import Seconds

_LEAD_ID = Coalesce("array_job_id", "het_job_id", "job_id")
_LAST_SEEN = Seconds(Coalesce("over_at", Now()))
_RUN_TIME = Coalesce("ran_s", _LAST_SEEN - Seconds("started_at"), output_field=FloatField())


@dataclass(frozen=True)
class Column:
    key: str
    label: str
    sort: Combinable | None
    style: str  # number, text or none
    exported: tuple[str, ...]  # attributes of a job

    @property
    def descends_first(self) -> bool:
        """People look for the largest, and for the latest."""
        return self.style == "number" or self.key in ("id", "submitted", "started", "end")


def _column(key: str, label: str, sort: Combinable | None, style: str, *exported: str) -> Column:
    return Column(key, label, sort, style, exported)


COLUMNS = {
    column.key: column
    for column in (
        _column("id", "Job", _LEAD_ID, "", "display_id", "job_id", "task_count"),
        _column("name", "Name", Lower("name"), "text", "name"),
        _column("state", "State", F("state"), "", "state"),
        _column("user", "User", F("user"), "", "user"),
        _column("account", "Account", F("account"), "", "account"),
        _column("cluster", "Cluster", F("cluster__name"), "", "cluster"),
        _column("partition", "Partition", F("partition"), "", "partition"),
        _column("qos", "QOS", F("qos"), "", "qos"),
        _column("gpus", "GPUs", F("gpus"), "number", "gpus", "gpu_types"),
        _column("cpus", "CPUs", F("cpus"), "number", "cpus"),
        _column("memory", "Memory", F("memory_mib"), "number", "memory_mib"),
        _column("nodes", "Nodes", F("node_count"), "number", "node_count"),
        _column("priority", "Priority", F("priority"), "number", "priority"),
        _column("submitted", "Submitted", F("submitted_at"), "", "submitted_at"),
        _column("started", "Started", F("started_at"), "", "started_at"),
        _column("elapsed", "Run time", _RUN_TIME, "number", "elapsed_s"),
        _column("limit", "Time limit", F("time_limit_s"), "number", "time_limit_s"),
        _column("end", "End", Coalesce("ended_at", "ends_by"), "", "ended_at", "deadline"),
        _column("exit", "Exit", F("exit_code"), "", "exit_code", "exit_signal"),
        _column("where", "Where, or why not", None, "text", "nodelist", "reason"),
    )
}
_USUAL = "id name state user cluster partition gpus cpus memory submitted elapsed end where"


def usual(*, several_clusters: bool = False) -> list[Column]:
    return [COLUMNS[key] for key in _USUAL.split() if key != "cluster" or several_clusters]
