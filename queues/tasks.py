from celery import shared_task
from django.conf import settings

from queues.collector import cycle, extras, schedule
from queues.db import leases
from queues.enqueue import enqueue
from queues.jobs import actions, remote_reads
from queues.models import Cluster, JobDetails, OutputChunk


@shared_task
def collect(cluster_name: str) -> None:
    cycle.collect_what_is_due(cluster_name)


def refresh(cluster: Cluster) -> bool:
    """Has nodes and jobs read ahead of their time. False if that was asked for a moment ago."""
    if is_granted := schedule.ask_for_refresh(cluster):
        enqueue(collect, cluster.name, near=cluster.name)
    return is_granted


@shared_task
def send_actions(cluster_id: int) -> None:
    cluster = Cluster.objects.get(pk=cluster_id)
    if actions.send_all(cluster):
        refresh(cluster)


def enqueue_actions() -> None:
    for cluster_id, name in set(actions.unsent().values_list("cluster", "cluster__name")):
        enqueue(send_actions, cluster_id, near=name)


@shared_task
def tend_errands() -> None:
    """Makes up for every lost message and every worker that died."""
    enqueue_actions()
    actions.expire()
    remote_reads.forget_old_excerpts()
    leases.forget_abandoned()


@shared_task
def store_calls() -> None:
    """Those that this process has made."""
    for cluster in Cluster.objects.filter(name__in=settings.CLUSTERS):
        extras.store_calls(cluster)


@shared_task
def read_report(job_pk: int) -> None:
    for report in JobDetails.objects.filter(pk=job_pk, job__cluster__name__in=settings.CLUSTERS):
        remote_reads.read_report(report)


@shared_task
def read_excerpt(excerpt_id: int) -> None:
    for excerpt in OutputChunk.objects.filter(
        pk=excerpt_id, job__cluster__name__in=settings.CLUSTERS
    ):
        remote_reads.read_excerpt(excerpt)
