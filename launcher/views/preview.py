from typing import Any

from launcher.core.names import LOG
from launcher.planning import estimates
from launcher.planning.plan import Entry, Plan
from launcher.results import columns
from queues.jobs.will_run import Question
from queues.scheduler.submissions import Submission

MAX_LISTED = 200


def context_of(plan: Plan, typed_point: str) -> dict[str, Any]:
    spec = plan.template.spec
    listed = [entry.point.values for entry in plan.valid or plan.refused]
    both = [entry.point.values for entry in (*plan.valid, *plan.refused)]
    distinguishing = columns.distinguishing(spec, listed)
    every = columns.distinguishing(spec, both) if plan.refused else []

    def cells(values: dict[str, Any]) -> list[str]:
        return [column.write(values.get(column.key)) for column in distinguishing]

    def label(values: dict[str, Any]) -> str:
        known = (column for column in every if values.get(column.key) not in (None, ""))
        return ", ".join(column.named(values[column.key]) for column in known)

    examples: dict[str, list[str]] = {}
    for entry in plan.refused:
        examples.setdefault(entry.point.refusal, []).append(label(entry.point.values))
    number = point_number(plan, typed_point)
    shown = {
        name: one
        for name, one in spec.estimates.items()
        if all(type(entry.point.values[name]) in (int, float) for entry in plan.valid[:MAX_LISTED])
    }
    # A warning about every point is given once, above the table.
    common = set(plan.valid[0].point.warnings if plan.valid else ())
    common.intersection_update(*(entry.point.warnings for entry in plan.valid))
    context = {
        "plan": plan,
        "columns": distinguishing,
        "points": [
            {
                "cells": cells(entry.point.values),
                "shape": columns.shape(entry.point.values),
                "time_s": entry.point.values["time"] + -entry.point.values["time"] % 60,
                "estimates": [(one, entry.point.values[name]) for name, one in shown.items()],
                "warnings": [text for text in entry.point.warnings if text not in common],
            }
            for entry in plan.valid[:MAX_LISTED]
        ],
        "estimates": list(shown.values()),
        "refusals": list(examples.items())[:MAX_LISTED],
        "gpu_hours": estimates.hours(plan, "gres/gpu"),
        "cpu_hours": estimates.hours(plan, "cpu"),
        "costs": estimates.costs(plan),
        "clashes": estimates.warnings_for(plan),
        "number": number,
    }
    if plan.valid:
        context["start"] = estimates.start_of(plan.valid[number - 1])
        try:
            context["rendered"] = plan.render(plan.valid[number - 1])
            context["question"] = question(plan, plan.valid[number - 1])
        except ValueError as error:
            context["unrendered"] = str(error)
    return context


def point_number(plan: Plan, typed: str) -> int:
    """Returns the number of the chosen point, or 1 if the plan has no such point."""
    number = int(typed) if typed.isdecimal() and len(typed) < 9 else 1
    return number if 1 <= number <= len(plan.valid) else 1


def question(plan: Plan, entry: Entry) -> Question:
    """Returns a point's script with the flags that it would be submitted with."""
    directory = plan.directory(entry)
    submission = Submission(
        name=f"{plan.template.name}-RUN",
        script=plan.render(entry).script,
        directory=directory,
        log_path=f"{directory}/{LOG}",
    )
    return Question(entry.destination.access.cluster, submission.script, submission.flags)
