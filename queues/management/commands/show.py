from argparse import ArgumentParser
from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec
from django.conf import settings

from queues import schema, units
from queues.access.identities import collector_identity
from queues.access.permissions import Access
from queues.access.visibility import attach_usage
from queues.capacity.details import node_details
from queues.capacity.occupancy import Occupancy
from queues.db import bulk
from queues.db.transactions import consistent_read
from queues.limits import descriptions
from queues.management.base import NodeglassCommand
from queues.models import Cluster
from queues.scheduler.records import LimitRecord
from queues.schema import Json


def _nodes(cluster: Cluster) -> list[Json]:
    access = Access(cluster, collector_identity(cluster))
    return [schema.node(detail) for detail in node_details(Occupancy.of(access))]


def _jobs(cluster: Cluster) -> list[Json]:
    queue = cluster.jobs.filter(left_queue_at=None).order_by("job_id")
    access, found = Access(cluster, collector_identity(cluster)), list[Json]()
    for batch in bulk.batches(queue.prefetch_related("placements").iterator(2000), 2000):
        attach_usage([access], batch)
        found += map(schema.job, batch)
    return found


def _allocations(cluster: Cluster) -> list[Json]:
    return [
        *map(schema.association, cluster.associations.all()),
        *map(schema.qos, cluster.qos.all()),
    ]


def _gpus(node: Json) -> str:
    usable = sum(gpu["status"] == "usable" for gpu in node["gpus"])
    types = "+".join(dict.fromkeys(gpu["type"] or "gpu" for gpu in node["gpus"]))
    return f"{usable}/{len(node['gpus'])} {types}" if types else ""


def _memory(node: Json) -> str:
    return "/".join(units.size(node[key]) for key in ("memory_allocated_mib", "memory_mib"))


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
_KINDS: dict[str, tuple[Callable[[Cluster], list[Json]], dict[str, Column]]] = {
    "nodes": (
        _nodes,
        {
            "NODE": "name",
            "STATE": "state",
            "CPUS USED": lambda node: f"{node['cpus_allocated']}/{node['cpus']}",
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
        lambda cluster: [schema.partition(row) for row in cluster.partitions.all()],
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
        lambda cluster: [schema.reservation(row) for row in cluster.reservations.all()],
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


def _applicable(cluster: Cluster, columns: dict[str, Column]) -> dict[str, Column]:
    """Leaves out the columns about what the cluster does not have, or does not count."""
    lacking = {"GPUS", "GPUS USABLE"} if cluster.lacks_gpus else set()
    lacking |= set() if cluster.allots_memory else {"MEMORY USED"}
    return {heading: column for heading, column in columns.items() if heading not in lacking}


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

    def handle(self, *, kind: str, cluster: str | None, json: bool, **_: Any) -> None:
        self.prepare_database()
        select, columns = _KINDS[kind]
        with consistent_read():
            stored = self.stored_cluster(cluster)
            self.check_freshness(stored, kind)
            rows = select(stored)
        if json:
            self.stdout.write(msgspec.json.encode(rows).decode())
        else:
            columns = _applicable(stored, columns)
            cells = ([_cell(row, column) for column in columns.values()] for row in rows)
            self.write_table(list(columns), cells)
