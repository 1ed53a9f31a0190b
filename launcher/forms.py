"""This module builds a sweep's form from a template and the partitions that the user may use."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from django import forms

from launcher import fields
from launcher.core import digests, targets
from launcher.core.spec import SWEPT
from launcher.core.template import Template
from launcher.destination_form import DestinationForm
from launcher.models import Sweep, Upload
from launcher.planning.plan import Entry, Plan
from queues.models import Person

MAX_CONCURRENCY = 200
_PLACES = ("also", "gpu_model")  # each point's values already include these
_FOLDED = ("Placement", "Software", "Container")


class SweepForm(DestinationForm):
    SWEEP = ("repeats", "concurrency", "retries", "title")

    repeats = fields.count_field(1, 1000, initial=1, help_text="Three or more show the noise.")
    concurrency = fields.count_field(1, MAX_CONCURRENCY, initial=4, label="Runs at a time")
    retries = fields.count_field(
        0, Sweep.MAX_RETRIES, initial=2, help_text="After a node failure, preemption or the like."
    )
    title = forms.CharField(required=False, max_length=100)

    def __init__(
        self, template: Template, person: Person, typed: Mapping[str, str], *, exact: bool
    ) -> None:
        super().__init__(person, typed, exact=exact)
        self.template = template
        uploads = Upload.objects.filter(owner_id=person.pk).defer("packed")
        for name, parameter in template.spec.parameters.items():
            self.fields[name] = fields.ParameterField(parameter, uploads)
        self.fields[targets.FIELD] = fields.targets_field(template.spec.figures)
        self._add_destination_fields(wants_gpus="gpus_per_node" in template.formulas)

    @property
    def obstacle(self) -> str:
        is_demo = any(access.cluster.settings.simulated for access in self._chosen_accesses)
        if is_demo and self.template.name != "node-check":
            return (
                super().obstacle
                or "The demo has no real cluster behind it, and runs only Node check."
            )
        return super().obstacle

    @property
    def plan(self) -> Plan:
        """Returns the plan. Check `has_plan` first."""
        plan: Plan = self.cleaned_data["plan"]
        return plan

    @property
    def has_plan(self) -> bool:
        self.is_valid()
        return "plan" in self.cleaned_data

    @functools.cached_property
    def digest(self) -> str:
        """Identifies the plan by all that its runs would be given. It is "" without a plan."""
        if not self.has_plan or self.errors:
            return ""
        plan, parameters = self.plan, self.template.spec.parameters
        texts = (name for name, one in parameters.items() if one.type not in SWEPT)
        by_destination = {id(entry.destination): entry for entry in plan.valid}.values()
        others = (name for name in self.fields if name not in (*parameters, *_PLACES))
        parts = [
            self.template.files,
            [self.typed[name].splitlines() for name in texts],
            [self.cleaned_data[name] for name in others],
            [entry.point.values for entry in plan.valid],
            [(e.destination.access.identity.user, _script(plan, e)) for e in by_destination],
        ]
        return digests.digest(parts)

    @property
    def groups(self) -> list[tuple[str, list[forms.BoundField], bool | None]]:
        """Returns each fieldset's title, fields and open state (None if it never folds)."""
        parameters = dict(self.template.spec.parameters)
        has_gpus = not all(access.cluster.lacks_gpus for access in self._accesses.values())
        if "gpus_per_node" in parameters and not (has_gpus or _is_used([self["gpus_per_node"]])):
            del parameters["gpus_per_node"]
        titles = dict.fromkeys(one.group for one in parameters.values())
        found = {t: [self[n] for n, one in parameters.items() if one.group == t] for t in titles}
        ordered = [t for t in titles if t not in (*_FOLDED, "Sweep")]
        found["Sweep"] = [*found.get("Sweep", ()), *(self[name] for name in self.SWEEP)]
        found["Sweep"].append(self[targets.FIELD])
        return [
            (title, found[title], _is_used(found[title]) if title in _FOLDED else None)
            for title in (*ordered, "Sweep", *(t for t in _FOLDED if t in found))
        ]

    def clean(self) -> dict[str, Any]:
        read = self.cleaned_data
        if self.errors or not self.destinations:
            return read
        try:
            plan = read["plan"] = self._make_plan(read)
            if not plan.valid:
                many = ["Every configuration is refused."] if len(plan.refusals) > 1 else []
                raise ValueError(
                    " ".join([*many, *(why for why, _ in plan.refusals.most_common(4))])
                )
            plan.render(plan.valid[0])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        try:
            figures = self.template.all_figures(self.typed)
            points = [entry.point.values for entry in plan.valid]
            targets.check(read[targets.FIELD], self.template.spec, figures, points)
        except ValueError as error:
            self.add_error(targets.FIELD, str(error))
        return read

    def _make_plan(self, read: Mapping[str, Any]) -> Plan:
        models = read.get("gpu_model", ())
        return Plan(
            self.template, read, self.destinations, models, read["repeats"], read["concurrency"]
        )


def _script(plan: Plan, entry: Entry) -> str:
    """Returns the job script, which includes what the cluster's settings add."""
    try:
        return plan.render(entry).script
    except ValueError as error:
        return str(error)


def _is_used(group: Sequence[forms.BoundField]) -> bool:
    return any(field.errors or (field.value() or "") != (field.initial or "") for field in group)
