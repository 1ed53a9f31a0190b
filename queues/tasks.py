from celery import shared_task

from queues.collector import cycle, schedule
from queues.models import Cluster
from queues.nudges import nudge


@shared_task
def collect(cluster_name: str) -> None:
    cycle.collect_what_is_due(cluster_name)


def refresh(cluster: Cluster) -> None:
    """Has nodes and jobs read ahead of their time."""
    if schedule.ask_for_refresh(cluster):
        nudge(collect, cluster.name)
