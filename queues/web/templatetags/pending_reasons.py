"""These filters say on pages why a job waits."""

import re

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from queues.forecast import reasons
from queues.forecast.answer import Obstacle

register = template.Library()

_ID = r"[0-9]+(?:_(?:[0-9]+|\[[^\]]*\])|\+[0-9]+)?"
_JOBS = re.compile(rf"\bjobs? {_ID}(?:(?:, | and ){_ID}(?![0-9,]* more))*")


@register.filter
def linked(obstacle: Obstacle) -> SafeString:
    """Returns the obstacle's text, with a link for each job id in it."""
    urls = {job.display_id: job.get_absolute_url() for job in obstacle.jobs}

    def link(found: re.Match[str]) -> str:
        url = urls.get(found[0])
        return format_html('<a href="{}">{}</a>', url, found[0]) if url else found[0]

    return mark_safe(_JOBS.sub(lambda jobs: re.sub(_ID, link, jobs[0]), escape(obstacle.text)))


@register.filter
def in_plain_words(code: str) -> str:
    reason = reasons.explain(code)
    return reason.text if reason else code
