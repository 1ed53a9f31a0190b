"""The form for a node check is a sweep's form in which only the nodes vary."""

import re
from collections.abc import Mapping
from typing import Any

from django import forms

from launcher import catalog, fields
from launcher.core.template import Template
from launcher.forms import SweepForm
from launcher.node_checks.plan import NodeCheckPlan, supports_node_check
from queues.access.visibility import visible_nodes
from queues.models import Person

# No parameter's name has a hyphen.
ROUNDS, FIGURE = "pair-rounds", "judged-by"
_OWN = ("nodelist", "nodes", ROUNDS, FIGURE)


class NodeCheckForm(SweepForm):
    SWEEP = ("concurrency", "retries", "title")  # type: ignore[assignment]

    def __init__(
        self, template: Template, person: Person, typed: Mapping[str, str], *, exact: bool
    ) -> None:
        super().__init__(template, person, _completed(template, typed), exact=exact)
        for name in ("repeats", "also", "gpu_model"):
            self.fields.pop(name, None)
        self.fields["nodelist"] = forms.CharField(
            label="Nodes",
            required=False,
            max_length=100_000,
            help_text="Like gpu[01-16].",
            widget=forms.Textarea({"rows": 1, "cols": 20, "placeholder": "all in service"}),
        )
        if "nodes" in self.fields:
            self.fields["nodes"] = forms.TypedChoiceField(
                label="Test them", choices={"1": "One by one", "2": "In pairs"}, coerce=int
            )
            self.fields[ROUNDS] = fields.count_field(
                1, 10_000, label="Rounds of pairs", required=False, help_text="Blank for all pairs."
            )
        self.fields[FIGURE] = forms.ChoiceField(
            label="Compare by",
            required=False,
            choices={"": "Its first metric", **self._figures()},
            error_messages={"invalid_choice": fields.INVALID_CHOICE},
        )

    @property
    def benchmarks(self) -> list[Template]:
        return list(filter(supports_node_check, catalog.templates().values()))

    @property
    def groups(self) -> list[tuple[str, list[forms.BoundField], bool | None]]:
        found: list[tuple[str, list[forms.BoundField], bool | None]] = [
            ("Search", [self[name] for name in _OWN if name in self.fields], None)
        ]
        for title, group, is_open in super().groups:
            rest = [field for field in group if field.name not in _OWN]
            is_used = any(field.errors or field.value() for field in rest)
            found.append((title, rest, is_open and is_used))
        return found

    def _make_plan(self, read: Mapping[str, Any]) -> NodeCheckPlan:
        destination = self.destinations[0]
        if not self._figures():
            raise ValueError("It needs a metric to compare the nodes by.")
        if not destination.view.nodes:
            raise ValueError(f"{destination.access.cluster} shows you no nodes to test.")
        values = {**read, "nodelist": [None]}
        if "nodes" in read:
            values["nodes"] = [read["nodes"]]
        limits = {name: read[name][0] for name in ("exclude", "features") if read.get(name)}
        selection = destination.select(
            {**limits, "nodelist": read["nodelist"], "gpus_per_node": 0}, ""
        )
        nodes = [node for node in visible_nodes(destination.access) if node.name in selection.names]
        return NodeCheckPlan(
            self.template, values, destination, nodes, rounds=read.get(ROUNDS), figure=read[FIGURE]
        )

    def _figures(self) -> dict[str, str]:
        try:
            declared = self.template.all_figures(self.data)
        except ValueError:  # its own field says why
            return {}
        return {key: one.label for key, one in declared.items() if one.better != "neither"}


def _completed(template: Template, typed: Mapping[str, str]) -> dict[str, str]:
    found = {ROUNDS: "3", **typed, "also": "", "gpu_model": ""}
    if nodes := template.spec.parameters.get("nodes"):
        found.setdefault("nodes", "1" if nodes.default == 1 else "2")
    variables = found.get("variables", "")
    is_chosen = re.search(r"^\s*(export +)?NCCL_ALGO *=", variables, re.M)
    # With a tree on two nodes, bus bandwidth is not that of the link between them.
    if template.spec.reader == "nccl-tests" and found.get("nodes") == "2" and not is_chosen:
        found["variables"] = f"NCCL_ALGO=Ring\n{variables}".strip()
    return found
