"""This module updates sweeps and runs when their cluster is renamed or forgotten."""

from launcher import fields
from launcher.models import Run, Sweep
from launcher.running import sweeps
from queues.db import bulk
from queues.models import Cluster


def follow_rename(cluster: Cluster, old_name: str) -> None:
    """Rewrites the cluster's name in stored forms and runs.

    A clone or a recurrence goes where its form says, and the old name may be given away.
    """
    for sweep in Sweep.objects.filter(pk__in=cluster.runs.values("sweep")).only("typed"):
        typed = dict(sweep.typed)
        if typed.get("cluster") == old_name:
            typed["cluster"] = cluster.name
        if typed.get("also"):
            places = (place.partition("/") for place in fields.chosen(typed["also"]))
            typed["also"] = ", ".join(
                f"{cluster.name if name == old_name else name}{slash}{partition}"
                for name, slash, partition in places
            )
        sweep.change(typed=typed)
    for batch in bulk.in_batches(
        Run.objects.all(), list(cluster.runs.values_list("pk", flat=True))
    ):
        runs = list(batch.only("values"))
        for run in runs:
            run.values["cluster"] = cluster.name
        Run.objects.bulk_update(runs, ["values"])


def archive_runs(cluster: Cluster) -> None:
    """Keeps the results of a cluster that is being forgotten, under a name that none can have."""
    if not cluster.runs.exists():
        return
    sweeps.cancel_runs(cluster.runs.all())
    Sweep.objects.filter(pk__in=cluster.runs.values("sweep")).update(every_days=None, next_at=None)
    archive, _ = Cluster.objects.get_or_create(name=f"{cluster.name}{Cluster.FORGOTTEN}")
    cluster.runs.update(cluster=archive)
    cluster.node_checks.update(cluster=archive)
    follow_rename(archive, cluster.name)
