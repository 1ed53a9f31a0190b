"""These Celery tasks collect clusters and carry out what people have asked of them.

Some are given the name that they have in messages queued by 0.1.0.
"""

from celery import shared_task
from django.conf import settings

from queues.collector import cycle, schedule, slurm_calls
from queues.db import leases
from queues.enqueue import enqueue
from queues.jobs import actions, remote_reads, will_run
from queues.models import Cluster, JobDetails, OutputChunk, WillRunTest


@shared_task
def collect(cluster_name: str) -> None:
    cycle.collect_what_is_due(cluster_name)


def refresh(cluster: Cluster) -> bool:
    """Has nodes and jobs read early. Returns False if that was already asked for a moment ago."""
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


@shared_task(name="queues.tasks.tend_errands")
def recover_lost_work() -> None:
    """Queues again or expires what a lost message or a dead worker has left undone."""
    enqueue_actions()
    actions.expire()
    will_run.expire()
    for pk, name in will_run.unsent().values_list("pk", "cluster__name"):
        enqueue(send_will_run, pk, near=name)
    remote_reads.forget_old_output()
    leases.forget_abandoned()


@shared_task
def send_will_run(pk: int) -> None:
    for test in WillRunTest.objects.filter(pk=pk, cluster__name__in=settings.CLUSTERS):
        will_run.send(test)


@shared_task
def store_calls() -> None:
    """Stores the timings of the calls to Slurm that this worker process has made."""
    for cluster in Cluster.objects.filter(name__in=settings.CLUSTERS):
        slurm_calls.store(cluster)


@shared_task(name="queues.tasks.read_report")
def read_details(job_pk: int) -> None:
    for details in JobDetails.objects.filter(pk=job_pk, job__cluster__name__in=settings.CLUSTERS):
        remote_reads.read_details(details)


@shared_task(name="queues.tasks.read_excerpt")
def read_output(chunk_id: int) -> None:
    for chunk in OutputChunk.objects.filter(pk=chunk_id, job__cluster__name__in=settings.CLUSTERS):
        remote_reads.read_output(chunk)
