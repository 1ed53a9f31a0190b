"""The submit form, made from a template's spec and what the user may use."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from django import forms

from launcher import fields
from launcher.core import script
from launcher.core.spec import Template
from queues import quantities
from queues.access import Access
from queues.models import Node, Partition
from queues.visibility import visible_nodes


class RunForm(forms.Form):
    WHERE = ("partition", "account", "qos")
    RESOURCES = ("cpus", "gpus", "memory", "time", "node")

    partition = forms.ChoiceField()
    account = forms.ChoiceField()
    qos = forms.ChoiceField(label="QOS")
    cpus = fields.count_field(1, 4096, label="CPUs")
    gpus = fields.count_field(0, 64, label="GPUs", initial=0, required=False)
    memory = fields.SizeField(least="64 MB", most="64 TB")
    time = fields.DurationField(least="1m", most="365d", label="Time limit")
    node = forms.CharField(
        required=False, max_length=255, widget=forms.TextInput({"placeholder": "any"})
    )

    def __init__(
        self, template: Template, access: Access, typed: Mapping[str, str], *, exact: bool
    ) -> None:
        """Unless `exact`, values that are absent or no longer on offer become the defaults."""
        self._data = dict(typed)
        super().__init__(self._data, label_suffix="")
        self.template, self.access, self._exact = template, access, exact
        self._script = ""
        for name, parameter in template.spec.parameters.items():
            self.fields[name] = fields.for_parameter(parameter)
        for name in ("cpus", "memory", "time"):
            self.fields[name].initial = getattr(template.spec.resources, name)
        if not exact:
            for name, field in self.fields.items():
                self._data.setdefault(name, "" if field.initial is None else str(field.initial))
        self._offer_choices()

    @property
    def script(self) -> str:
        return self._script if self.is_valid() else ""

    @property
    def typed(self) -> dict[str, str]:
        return {name: self._data.get(name, "") for name in self.fields}

    @property
    def where(self) -> list[forms.BoundField]:
        return [self[name] for name in self.WHERE if name in self.fields]

    @property
    def resources(self) -> list[forms.BoundField]:
        return [self[name] for name in self.RESOURCES]

    @property
    def parameters(self) -> list[forms.BoundField]:
        return [self[name] for name in self.template.spec.parameters]

    def _offer_choices(self) -> None:
        usable = {
            partition.name: partition
            for partition in self.access.open_partitions
            if partition.accepts_jobs and not partition.needs_reservation
        }
        self._partition = usable.get(self._offer("partition", list(usable)))
        charges = self.access.charges(self._partition) if self._partition else []
        by_account = {charge.account: charge.qos for charge in charges if charge.account}
        self._offer("qos", by_account.get(self._offer("account", list(by_account)), ()))

    def _offer(self, name: str, choices: Sequence[str]) -> str:
        if not choices and name != "partition":
            del self.fields[name]
            return ""
        self.fields[name] = forms.ChoiceField(
            label=self.fields[name].label,
            choices=[(choice, choice) for choice in choices],
            error_messages={"invalid_choice": "You cannot use %(value)s here. Choose another."},
        )
        chosen = self._data.get(name, "")
        if chosen not in choices:
            chosen = next(iter(choices), "")
            if not self._exact:
                self._data[name] = chosen
        return chosen

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if self._partition and "partition" in values:
            self._check_against(self._partition)
        if not self.errors:
            resources = script.Resources(
                **{name: values.get(name, "") for name in (*self.WHERE, "node", "cpus")},
                gpus=values["gpus"] or 0,
                memory_mib=values["memory"],
                time_s=values["time"],
            )
            parameters = {name: values[name] for name in self.template.spec.parameters}
            try:
                self._script = script.render(self.template, resources, parameters)
            except ValueError as error:
                raise forms.ValidationError(str(error)) from error
        return values

    def _check_against(self, partition: Partition) -> None:
        """What Slurm would accept, and then leave waiting for ever."""
        values = self.cleaned_data
        longest = math.inf if partition.max_time_s is None else partition.max_time_s
        qos = self.access.cluster.qos.filter(name=values.get("qos", "")).first()
        if values.get("time", 0) > longest and not (qos and "PartitionTimeLimit" in qos.flags):
            self.add_error(
                "time",
                f"Partition {partition} allows {quantities.duration(longest)} at most. "
                "Ask for less, or choose another partition.",
            )
        if typed := values.get("node"):
            node = self._node_named(typed)
            if node is None:
                self.add_error("node", f"{self.access.cluster} has no node named {typed}.")
            elif partition.name not in node.partitions:
                mine = [
                    one.name for one in self.access.open_partitions if one.name in node.partitions
                ]
                within = f" It is in {', '.join(mine)}." if mine else ""
                self.add_error("node", f"{node} is not in partition {partition}.{within}")
            else:
                values["node"] = node.name

    def _node_named(self, name: str) -> Node | None:
        nodes = visible_nodes(self.access)
        return nodes.filter(name=name).first() or nodes.filter(name__iexact=name).first()
