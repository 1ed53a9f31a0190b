"""This form offers the clusters, partitions, accounts and QOS that a person may send runs to."""

import functools
from collections.abc import Mapping, Sequence

from django import forms

from launcher import fields
from launcher.planning import destinations
from launcher.planning.destinations import Destination
from queues import formatting
from queues.access import acting
from queues.access.identities import identity
from queues.access.permissions import Access
from queues.access.visibility import visible_clusters
from queues.forecast.cluster_view import ClusterView
from queues.models import Partition, Person


class DestinationForm(forms.Form):
    """A subclass adds its own fields, and then calls `_add_destination_fields`."""

    WHERE = ("cluster", "partition", "account", "qos", "gpu_model")

    def __init__(self, person: Person, typed: Mapping[str, str], *, exact: bool) -> None:
        """Unless `exact` is set, a cluster or partition that is not offered becomes the default."""
        self._data = dict(typed)
        super().__init__(self._data, label_suffix="")
        self._person, self._exact = person, exact
        self._accesses = {
            cluster.name: Access(cluster, identity(person, cluster))
            for cluster in sorted(visible_clusters(person), key=lambda c: c.settings.simulated)
        }
        self._view = functools.cache(ClusterView)

    @property
    def typed(self) -> dict[str, str]:
        return {name: self._data.get(name, "") for name in self.fields}

    @property
    def problems(self) -> list[str]:
        found = [f"{field.label}: {error}" for field in self for error in field.errors]
        return [*found, *map(str, self.non_field_errors())]

    @property
    def obstacle(self) -> str:
        """Returns why the form can be previewed but not submitted, or ""."""
        for access in self._chosen_accesses:
            if why := acting.why_denied(self._person, access.cluster):
                return why
            if not access.identity.user:
                return f"Nodeglass has yet to learn who you are on {access.cluster}."
        return ""

    @property
    def where(self) -> list[forms.BoundField]:
        return [self[name] for name in self.WHERE if name in self.fields]

    @property
    def _chosen_accesses(self) -> list[Access]:
        return list(filter(None, (self.access, *(one.access for one in self.destinations))))

    def _add_destination_fields(self, *, wants_gpus: bool) -> None:
        for name, field in self.fields.items():
            self._data.setdefault(name, "" if field.initial is None else str(field.initial))
        cluster = self._add_choice("cluster", "Cluster", list(self._accesses))
        self.access = self._accesses.get(cluster)
        self.destinations = self._choose_destinations(wants_gpus=wants_gpus)

    def _choose_destinations(self, *, wants_gpus: bool) -> list[Destination]:
        usable = {
            f"{name}/{partition}": (access, partition)
            for name, access in self._accesses.items()
            for partition in destinations.usable_partitions(access)
        }
        here = [partition.name for access, partition in usable.values() if access is self.access]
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
