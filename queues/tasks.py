"""These Celery tasks collect clusters and carry out what people have asked of them."""

from celery import shared_task
from django.conf import settings

from queues.collector import cycle, schedule, slurm_calls
from queues.db import leases
from queues.enqueue import enqueue
from queues.files import requests
from queues.jobs import actions, details, diagnoses, will_run
from queues.models import Cluster, Job, WillRunTest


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


@shared_task
def recover_lost_work() -> None:
    """Queues again or expires what a lost message or a dead worker has left undone."""
    enqueue_actions()
    actions.expire()
    will_run.expire()
    for pk, name in will_run.unsent().values_list("pk", "cluster__name"):
        enqueue(send_will_run, pk, near=name)
    requests.expire()
    for owner, pk, name in set(requests.waiting().values_list("owner", "cluster", "cluster__name")):
        enqueue(answer_file_requests, owner, pk, near=name)
    diagnoses.expire()
    enqueue_diagnoses()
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


@shared_task
def read_details(job_pk: int) -> None:
    for job in Job.objects.filter(pk=job_pk, cluster__name__in=settings.CLUSTERS):
        details.read_details(job)


@shared_task
def answer_file_requests(person_id: int, cluster_id: int) -> None:
    for cluster in Cluster.objects.filter(pk=cluster_id, name__in=settings.CLUSTERS):
        requests.answer_all(person_id, cluster)


@shared_task
def diagnose(person_id: int, cluster_id: int) -> None:
    for cluster in Cluster.objects.filter(pk=cluster_id, name__in=settings.CLUSTERS):
        diagnoses.read_due(person_id, cluster)


def enqueue_diagnoses(**only: object) -> None:
    due = diagnoses.due().filter(**only)
    for reader, pk, name in set(due.values_list("reader", "job__cluster", "job__cluster__name")):
        enqueue(diagnose, reader, pk, near=name)
