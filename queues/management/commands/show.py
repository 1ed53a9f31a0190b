from argparse import ArgumentParser
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import msgspec
from django.conf import settings
from django.core.management import CommandError
from django.utils import timezone

from queues import moments, units
from queues.access.identities import collector_identity
from queues.access.permissions import Access
from queues.access.visibility import attach_usage
from queues.capacity.details import node_details
from queues.capacity.occupancy import Occupancy
from queues.db import bulk
from queues.db.transactions import consistent_read
from queues.limits import descriptions
from queues.management.base import NodeglassCommand
from queues.scheduler.records import LimitRecord
from queues.schema import cluster_json, job_json
from queues.schema.fields import Json

_USUAL_AGE = timedelta(seconds=30)


def _nodes(access: Access) -> list[Json]:
    return [cluster_json.node(detail) for detail in node_details(Occupancy.of(access))]


def _jobs(access: Access) -> list[Json]:
    queue, found = access.cluster.jobs.filter(left_queue_at=None).order_by("job_id"), list[Json]()
    for batch in bulk.batches(queue.prefetch_related("placements").iterator(2000), 2000):
        attach_usage([access], batch)
        found += map(job_json.job, batch)
    return found


def _allocations(access: Access) -> list[Json]:
    cluster = access.cluster
    return [
        *map(cluster_json.association, cluster.associations.all()),
        *map(cluster_json.qos, cluster.qos.all()),
    ]


def _gpus(node: Json) -> str:
    statuses = [gpu["status"] for gpu in node["gpus"]]
    usable = "?" if "unknown" in statuses else statuses.count("usable") + statuses.count("unheld")
    types = "+".join(dict.fromkeys(gpu["type"] or "gpu" for gpu in node["gpus"]))
    return f"{usable}/{len(node['gpus'])} {types}" if types else ""


def _memory(node: Json) -> str:
    amounts = node["memory_allocated_mib"], node["memory_mib"]
    return "/".join("?" if mib is None else units.size(mib) for mib in amounts)


def _cpus(node: Json) -> str:
    return f"{'?' if node['cpus_allocated'] is None else node['cpus_allocated']}/{node['cpus']}"


def _limits(row: Json) -> str:
    quotas = [
        descriptions.Quota(
            LimitRecord(name=one["name"], resource=one["resource"] or "", value=one["value"]),
            "",
            one["used"],
        )
        for one in row["limits"]
    ]
    return "; ".join(
        f"{q.label} {'/'.join(filter(None, (q.used_text, q.cap_text)))}" for q in quotas
    )


Column = str | Callable[[Json], object]
_KINDS: dict[str, tuple[Callable[[Access], list[Json]], dict[str, Column]]] = {
    "nodes": (
        _nodes,
        {
            "NODE": "name",
            "STATE": lambda node: node["state"] or "?",
            "CPUS USED": _cpus,
            "MEMORY USED": _memory,
            "GPUS USABLE": _gpus,
            "REASON": "reason",
        },
    ),
    "jobs": (
        _jobs,
        {
            "JOB": "display_id",
            "USER": "user",
            "PARTITION": "partitions",
            "STATE": "state",
            "CPUS": "cpus",
            "GPUS": "gpus",
            "NODES OR REASON": lambda job: job["nodelist"] or job["reason"],
            "NAME": "name",
        },
    ),
    "partitions": (
        lambda access: list(map(cluster_json.partition, access.partitions)),
        {
            "PARTITION": "name",
            "STATE": "state",
            "DEFAULT": lambda row: "yes" if row["is_default"] else "",
            "TIME LIMIT": lambda row: (
                units.duration(limit) if isinstance(limit := row["max_time_s"], int) else limit
            ),
            "NODES": "nodelist",
        },
    ),
    "reservations": (
        lambda access: list(map(cluster_json.reservation, access.reservations)),
        {
            "RESERVATION": "name",
            "STARTS": "starts_at",
            "ENDS": "ends_at",
            "FOR": lambda row: (*row["users"], *row["groups"], *row["accounts"]),
            "FLAGS": "flags",
            "NODES": "nodelist",
        },
    ),
    "allocations": (
        _allocations,
        {
            "ACCOUNT OR QOS": lambda row: row.get("account") or f"QOS {row['name']}",
            "USER": "user",
            "PARTITION": "partition",
            "QOS": "qos",
            "LIMITS": _limits,
        },
    ),
}


def _applicable(access: Access, columns: dict[str, Column]) -> dict[str, Column]:
    """Leaves out the columns about what the cluster does not have, or does not count."""
    cluster, is_rebuilt = access.cluster, access.past and access.past.is_rebuilt
    renamed = {"GPUS USABLE": "GPUS IDLE"} if is_rebuilt else {}
    lacking = {"GPUS", "GPUS USABLE"} if cluster.lacks_gpus else set()
    lacking |= set() if cluster.allots_memory else {"MEMORY USED"}
    return {
        renamed.get(heading, heading): column
        for heading, column in columns.items()
        if heading not in lacking
    }


def _cell(row: Json, column: Column) -> str:
    value = row.get(column) if isinstance(column, str) else column(row)
    if isinstance(value, datetime):
        return f"{value.astimezone(settings.LOCAL_TIME_ZONE):%Y-%m-%d %H:%M %Z}"
    if isinstance(value, tuple | list):
        return ",".join(value)
    return "" if value is None else str(value)


class Command(NodeglassCommand):
    help = "Print what is stored about a cluster. It does not ask Slurm; `collect` does."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind", choices=_KINDS, type=str.lower)
        parser.add_argument("--cluster", metavar="NAME", help="needed if there are several")
        parser.add_argument("--json", action="store_true", help="a JSON array instead of a table")
        parser.add_argument(
            "--at", metavar="TIME", help="the nodes as they were, such as 2031-01-20T03:10"
        )

    def handle(
        self, *, kind: str, cluster: str | None, json: bool, at: str | None, **_: Any
    ) -> None:
        moment = None if at is None else self.moment(kind, at)
        self.prepare_database()
        select, columns = _KINDS[kind]
        with consistent_read():
            stored = self.stored_cluster(cluster)
            access = Access(stored, collector_identity(stored)).at(moment)
            if not (moment and stored.live_revision):
                self.check_freshness(stored, kind)
            rows = select(access)
        if access.past and access.past.is_rebuilt:
            lacks = "" if access.past.has_all_jobs else " Jobs may be missing."
            self.warn(f"There is no reading of that time, so it was rebuilt from history.{lacks}")
        elif (past := access.past) and past.read_at and past.at - past.read_at > _USUAL_AGE:
            age = units.duration((past.at - past.read_at).total_seconds())
            self.warn(f"This is the last reading before that time, and was {age} old then.")
        if json:
            self.stdout.write(msgspec.json.encode(rows).decode())
        else:
            columns = _applicable(access, columns)
            cells = ([_cell(row, column) for column in columns.values()] for row in rows)
            self.write_table(list(columns), cells)

    def moment(self, kind: str, text: str) -> datetime:
        if kind != "nodes":
            raise CommandError("Only nodes can be shown --at a time.")
        now = timezone.now().astimezone(settings.LOCAL_TIME_ZONE)
        try:
            moment = moments.read(text, now)
        except ValueError as error:
            raise CommandError(f"--at: {error}") from error
        if moment > now:
            raise CommandError("--at: That is in the future.")
        return moment
