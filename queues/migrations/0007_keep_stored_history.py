from typing import Any

from django.db import migrations
from django.db.models import F, Max


def keep_stored_history(apps: Any, _: object) -> None:
    """Notes whose jobs are kept, and up to when history has aged."""
    for cluster in apps.get_model("queues", "Cluster").objects.exclude(login_user=""):
        read_at = cluster.sources.aggregate(at=Max("read_at"))["at"]
        history = cluster.sources.filter(name="history").exclude(read_at=None).first()
        if read_at is None:
            continue
        aged_at = (history.read_at if history else None) or read_at
        coverage = apps.get_model("queues", "Coverage").objects.filter(cluster=cluster).first()
        # Only the jobs that are kept are booked.
        of_others = cluster.jobs.filter(is_booked=True).exclude(user=cluster.login_user)
        is_of_everyone = (coverage and not coverage.user) or of_others.exists()
        apps.get_model("queues", "Retention").objects.create(
            cluster=cluster,
            users=[cluster.login_user],
            everyone_until=read_at if is_of_everyone else None,
            read_at=aged_at,
            trusted_at=aged_at,
            proposed_at=aged_at,
        )


def read_history_again(apps: Any, _: object) -> None:
    """Jobs may have been deleted from a stretch of time that counts as read."""
    apps.get_model("queues", "Coverage").objects.update(check_before=F("until"))


class Migration(migrations.Migration):
    dependencies = [("queues", "0006_cluster_identity_and_retention")]

    operations = [
        migrations.RunPython(keep_stored_history, migrations.RunPython.noop),
        migrations.RunPython(read_history_again, migrations.RunPython.noop),
    ]
