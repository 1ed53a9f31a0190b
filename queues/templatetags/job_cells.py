"""Jobs in tables."""

from django import template
from django.utils.safestring import SafeString

from queues.jobs import cells
from queues.jobs.listing import Row
from queues.models import Job

register = template.Library()
register.filter("job_state", cells.state)
register.filter("job_gpus", cells.gpus)
register.filter(cells.task_states)


@register.simple_tag(takes_context=True)
def job_rows(context: template.RequestContext, rows: list[Row]) -> SafeString:
    def array_link(job: Job) -> str:
        if not context.get("options"):  # the list is on another page
            return f"{context['all_jobs_url']}&array={job.array_job_id}"
        query = context.request.GET.copy()
        query.pop("page", None)
        query["cluster"], query["array"] = job.cluster.name, str(job.array_job_id)
        return f"?{query.urlencode()}"

    return cells.table_rows(rows, context["columns"], context.get("selectable") or (), array_link)
