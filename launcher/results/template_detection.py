from collections.abc import Iterable, Mapping

from launcher.core import figures
from launcher.core.template import Template
from launcher.logs.log_result import Status


def detect(templates: Iterable[Template], logs: Mapping[str, str]) -> dict[Template, str]:
    """Maps each template that reads any of the logs to the name of the first that it reads."""
    found: dict[Template, str] = {}
    fixed = [one for one in templates if one.spec.figures]
    for name, log in logs.items():
        scores = {template: _score(template, log) for template in fixed}
        if any(score for one, score in scores.items() if one.spec.reader == "hpl"):
            # hpcc prints STREAM's output as a part of its own.
            scores = {one: score for one, score in scores.items() if one.spec.reader != "stream"}
        best = max(scores.values(), default=0)
        for template, score in scores.items():
            if score and score == best:
                found.setdefault(template, name)
    return found


def _score(template: Template, log: str) -> int:
    """A built-in reader knows a program's output, whereas a pattern may match by chance."""
    result = figures.parse_log(template.spec, log, {})
    if not (result.figures or result.details):
        return 0
    return 1 + (result.status == Status.OK) + 2 * bool(result.details)
