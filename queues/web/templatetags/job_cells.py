"""These tags and filters draw job tables."""

from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.safestring import SafeString

from queues.jobs.listing import Row
from queues.models import Job
from queues.web import links
from queues.web.jobs import cells, table
from queues.web.search import job_list_url

register = template.Library()
register.filter("job_state", cells.state)
register.filter("job_gpus", cells.gpus)
register.filter(cells.task_states)


@register.simple_tag(takes_context=True)
def job_headings(context: template.RequestContext) -> SafeString:
    address = context.get("options") and links.without(context.request, "page", "sort")
    return table.headings(context["columns"], context.get("sort") or "", address)


@register.simple_tag(takes_context=True)
def job_rows(context: template.RequestContext, rows: list[Row]) -> SafeString:
    def array_url(job: Job) -> str:
        if not context.get("options"):  # the list is on another page
            return job_list_url(cluster=job.cluster.name, array=job.array_job_id)
        address = links.without(context.request, "page", "cluster", "array")
        return address + urlencode({"cluster": job.cluster.name, "array": job.array_job_id})

    return table.body(rows, context["columns"], context.get("selectable") or (), array_url)


@register.simple_tag
def job_url(route: str, job: Job, **query: str) -> str:
    """Returns the address of a page about a job, with its submit time if it is a past one."""
    query |= {"submitted": f"{job.submitted_at.timestamp():.0f}" if job.left_queue_at else ""}
    given = {name: value for name, value in query.items() if value}
    return reverse(route, args=[job.cluster.name, job.job_id], query=given)
