"""This module builds a sweep's form from a template and the partitions that the user may use."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from django import forms

from launcher import fields
from launcher.core import digests, targets
from launcher.core.spec import SWEPT
from launcher.core.template import Template
from launcher.models import Sweep, Upload
from launcher.planning import destinations
from launcher.planning.destinations import Destination
from launcher.planning.plan import Entry, Plan
from queues import formatting
from queues.access import acting
from queues.access.identities import identity
from queues.access.permissions import Access
from queues.access.visibility import visible_clusters
from queues.forecast.cluster_view import ClusterView
from queues.models import Partition, Person

MAX_CONCURRENCY = 200
_PLACES = ("also", "gpu_model")  # each point's values already include these
_FOLDED = ("Placement", "Software", "Container")


class SweepForm(forms.Form):
    WHERE = ("cluster", "partition", "account", "qos", "gpu_model")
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
        """Unless `exact` is set, a cluster or partition that is not offered becomes the default."""
        self._data = dict(typed)
        super().__init__(self._data, label_suffix="")
        self.template, self._person, self._exact = template, person, exact
        uploads = Upload.objects.filter(owner_id=person.pk).defer("packed")
        for name, parameter in template.spec.parameters.items():
            self.fields[name] = fields.ParameterField(parameter, uploads)
        self.fields[targets.FIELD] = fields.targets_field(template.spec.figures)
        for name, field in self.fields.items():
            self._data.setdefault(name, "" if field.initial is None else str(field.initial))
        self._accesses = {
            cluster.name: Access(cluster, identity(person, cluster))
            for cluster in sorted(visible_clusters(person), key=lambda c: c.settings.simulated)
        }
        self._view = functools.cache(ClusterView)
        cluster = self._add_choice("cluster", "Cluster", list(self._accesses))
        self.access = self._accesses.get(cluster)
        self.destinations = self._add_destination_fields()

    @property
    def typed(self) -> dict[str, str]:
        return {name: self._data.get(name, "") for name in self.fields}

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
    def problems(self) -> list[str]:
        found = [f"{field.label}: {error}" for field in self for error in field.errors]
        return [*found, *map(str, self.non_field_errors())]

    @property
    def obstacle(self) -> str:
        """Returns why the sweep can be previewed but not submitted, or ""."""
        for access in filter(None, (self.access, *(one.access for one in self.destinations))):
            if why := acting.why_denied(self._person, access.cluster):
                return why
            if not access.identity.user:
                return f"Nodeglass has yet to learn who you are on {access.cluster}."
            if access.cluster.settings.simulated and self.template.name != "node-check":
                return "The demo has no real cluster behind it, and runs only Node check."
        return ""

    @property
    def where(self) -> list[forms.BoundField]:
        return [self[name] for name in self.WHERE if name in self.fields]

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
                many = "Every point is refused. For one: " if len(plan.refusals) > 1 else ""
                raise ValueError(many + plan.refusals.most_common(1)[0][0])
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

    def _add_destination_fields(self) -> list[Destination]:
        usable = {
            f"{name}/{partition}": (access, partition)
            for name, access in self._accesses.items()
            for partition in destinations.usable_partitions(access)
        }
        here = [partition.name for access, partition in usable.values() if access is self.access]
        wants_gpus = "gpus_per_node" in self.template.formulas
        if self.access and self._data.get("partition") not in here and wants_gpus:
            gpus = {name: self._view(self.access).pool(name).totals["gres/gpu"] for name in here}
            if here and not gpus[here[0]]:
                here.sort(key=lambda name: -gpus[name])
        name = self._add_choice("partition", "Partition", here)
        if self.access is None or not name:
            return []
        main = f"{self.access.cluster}/{name}"
        _, partition = usable.pop(main)
        by_account = {c.account: c.qos for c in self.access.account_choices(partition) if c.account}
        account = self._add_choice("account", "Account", list(by_account))
        qos = self._add_choice("qos", "QOS", by_account.get(account, ()))
        short = {key: key.partition("/")[2] if len(self._accesses) == 1 else key for key in usable}
        also = fields.chosen(self._data.get("also"))
        self._data["also"] = ", ".join(key for key in also if key != main)
        further = [usable[key] for key in self._add_multiple_choice("also", "Partitions", short)]
        chosen = [
            self._destination(*one, account, qos) for one in ((self.access, partition), *further)
        ]
        models = {
            m: formatting.model_name(m) for destination in chosen for m in destination.gpu_models
        }
        if len(models) > 1 or fields.chosen(self._data.get("gpu_model")):
            self._add_multiple_choice("gpu_model", "GPU model", models, "If none, the commonest.")
        return chosen

    def _destination(
        self, access: Access, partition: Partition, account: str, qos: str
    ) -> Destination:
        """Uses this account and QOS if the partition allows them, and otherwise its defaults."""
        charges = access.account_choices(partition)
        charge = next((one for one in charges if one.account == account), charges[0])
        qos = qos if qos in charge.qos else next(iter(charge.qos), "")
        return Destination(self._view(access), partition, charge.account, qos)

    def _add_choice(self, name: str, label: str, choices: Sequence[str]) -> str:
        if not choices and name in ("account", "qos"):
            return ""
        self.fields[name] = forms.ChoiceField(
            label=label,
            choices=[(choice, choice) for choice in choices],
            error_messages={"invalid_choice": fields.INVALID_CHOICE},
        )
        chosen = self._data.get(name, "")
        if chosen not in choices:
            is_replaced = not self._exact or not chosen
            chosen = next(iter(choices), "")
            if is_replaced:
                self._data[name] = chosen
        return chosen

    def _add_multiple_choice(
        self, name: str, label: str, choices: Mapping[str, str], help_text: str = ""
    ) -> list[str]:
        chosen = [one for one in fields.chosen(self._data.get(name)) if one in choices]
        if not self._exact:
            self._data[name] = ", ".join(chosen)
        if choices or self._data.get(name):
            self.fields[name] = fields.CommaSeparatedChoiceField(
                choices, label=label, help_text=help_text
            )
        return chosen


def _script(plan: Plan, entry: Entry) -> str:
    """Returns the job script, which includes what the cluster's settings add."""
    try:
        return plan.render(entry).script
    except ValueError as error:
        return str(error)


def _is_used(group: Sequence[forms.BoundField]) -> bool:
    return any(field.errors or (field.value() or "") != (field.initial or "") for field in group)
