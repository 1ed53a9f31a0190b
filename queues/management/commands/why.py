from argparse import ArgumentParser
from typing import Any

import msgspec
from django.core.management import CommandError

from queues import formatting, units
from queues.access.identities import collector_identity
from queues.access.permissions import Access
from queues.db.transactions import consistent_read
from queues.forecast.cluster_view import ClusterView
from queues.forecast.why import Why
from queues.jobs.filters import latest_first, with_id
from queues.management.base import NodeglassCommand
from queues.models import Cluster, Job
from queues.scheduler import job_ids
from queues.schema import forecast_json
from queues.schema.fields import Json


class Command(NodeglassCommand):
    help = "Say why a job waits, by what is stored. It does not ask Slurm; `collect` does."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job", metavar="JOB", help="its id, such as 811 or 811_3")
        parser.add_argument("--cluster", metavar="NAME", help="needed if there are several")
        parser.add_argument("--json", action="store_true", help="a JSON object instead of text")

    def handle(self, *, job: str, cluster: str | None, json: bool, **_: Any) -> None:
        self.prepare_database()
        with consistent_read(), self.use_local_time():
            stored = self.stored_cluster(cluster)
            self.check_freshness(stored, "jobs")
            view = ClusterView(Access(stored, collector_identity(stored)))
            answer = forecast_json.why(Why(view, _find(stored, job.strip())))
            if json:
                self.stdout.write(msgspec.json.encode(answer).decode())
            else:
                self.write(*_lines(answer))


def _find(cluster: Cluster, typed: str) -> Job:
    """Finds a job. An array's own id, or a waiting task's, finds the waiting tasks' record."""
    try:
        wanted = job_ids.parse(typed)
    except ValueError as error:
        raise CommandError(f"{typed!r} is not a job's id. Write it like 811 or 811_3.") from error
    jobs = cluster.jobs.filter(with_id(typed))
    if typed.isdecimal():
        found = jobs.filter(job_id=wanted.job_id).order_by("submitted_at").last()
    else:
        found = latest_first(jobs).first()
    if found is None and wanted.tasks:
        first = with_id(f"{wanted.job_id}_{wanted.first_task}")
        found = latest_first(cluster.jobs.filter(first)).first()
    if found is None:
        raise CommandError(
            f"No job {typed} is stored for {cluster}. If it is new, run `nodeglass collect`."
        )
    return found


def _lines(answer: Json) -> list[str]:
    first, *others = answer["hindrances"]
    if answer["reason"] is None:
        return [first["text"]]
    cannot = "It cannot start as things stand. " if answer["will_start"] is False else ""
    lines = [f"{cannot}{first['text']}", f"Slurm's reason: {answer['reason']}"]
    lines += (*(f"Also: {one['text']}" for one in others), *answer["notes"])
    if answer["rank"]:
        lines.append(f"In its partition's queue: {answer['rank']} of {answer['rank_of']}")
    if answer["starts_by"]:
        who = answer["estimate_source"].title()
        lines.append(f"{who} expects it to start by about {formatting.clock(answer['starts_by'])}")
    if (recent := answer["recent_waits"])["median_s"] is not None:
        low, middle, high = (units.duration(recent[f"{k}_s"]) for k in ("low", "median", "high"))
        lines.append(f"{recent['count']} similar jobs waited {middle}; most, {low} to {high}")
    for remedy in answer["remedies"]:
        command = f"scontrol update JobId={answer['job_id']} {remedy['setting']}"
        lines += (f"{remedy['label']}. {remedy['outcome']}", f"  {command}")
    return lines
