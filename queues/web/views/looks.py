"""This view has a worker sample the GPUs of a person's running job."""

from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from queues import tasks
from queues.access import audit
from queues.enqueue import enqueue
from queues.files import requests
from queues.usage import looks
from queues.web.views.file_requests import own_access
from queues.web.views.job import own_job
from queues.web.views.pages import person

AT_MOST_EVERY = timedelta(seconds=10)  # so that a double click spends one step


@require_POST
def look_now(request: HttpRequest, name: str, job_id: int) -> HttpResponse:
    access, me = own_access(request, name), person(request)
    job, cluster = own_job(request, access, job_id), access.cluster
    if (look := looks.question(job)) and requests.ask(me, cluster, look, AT_MOST_EVERY)[1]:
        audit.note(me, "look at GPUs", job.display_id, cluster=cluster, request=request)
        enqueue(tasks.answer_file_requests, me.pk, cluster.pk, near=name)
    return redirect(f"{job.get_absolute_url()}#usage")
