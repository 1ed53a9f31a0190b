"""A suite's form chooses the nodes and the tests. Each test is then planned as a node check."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from django import forms

from launcher import catalog, fields
from launcher.core import digests, targets, values
from launcher.core.template import Template
from launcher.destination_form import DestinationForm
from launcher.forms import MAX_CONCURRENCY
from launcher.node_checks.form import FIGURE, ROUNDS, NodeCheckForm
from launcher.node_checks.plan import NodeCheckPlan, NoNodeLeft, supports_node_check
from launcher.planning import estimates
from launcher.suites.catalog import Suite, Test
from queues.access.visibility import visible_nodes, visible_reservations
from queues.models import Node, Person
from queues.scheduler import hostlist

_SOFTWARE = ("modules", "program_folder", "container_image")
_SET_BY_THE_FORM = ("nodes", "nodelist", "reservation")


@dataclass
class PlannedTest:
    """A test has a `form` unless no node can take it, and a `problem` if it is at fault."""

    test: Test
    skipped: list[str]  # the nodes that it does not apply to
    left_out: list[tuple[str, str]] = field(default_factory=list)  # hostlists, with the reason
    form: NodeCheckForm | None = None
    problem: str = ""

    @property
    def plan(self) -> NodeCheckPlan | None:
        plan = self.form and self.form.plan
        return plan if isinstance(plan, NodeCheckPlan) else None

    @property
    def script(self) -> str:
        return self.plan.render(self.plan.valid[0]).script if self.plan else ""

    @property
    def has_fixed_target(self) -> bool:
        if not (form := self.form):
            return False
        figures = form.template.all_figures(form.typed)
        found = targets.read(form.typed[targets.FIELD], form.template.spec, figures)
        return any(not target.is_of_peak for target in found)

    @property
    def hours(self) -> dict[str, float]:
        plan = self.plan
        names = {"cpu": "cpu", "gpu": "gres/gpu"}
        return {key: estimates.hours(plan, name) if plan else 0 for key, name in names.items()}


class SuiteForm(DestinationForm):
    nodelist = forms.CharField(
        label="Nodes",
        required=False,
        max_length=100_000,
        help_text="Like gpu[01-16].",
        widget=forms.Textarea({"rows": 1, "cols": 20, "placeholder": "those of the reservation"}),
    )
    concurrency = fields.count_field(
        1, MAX_CONCURRENCY, initial=16, label="Runs at a time", help_text="Of each test."
    )
    title = forms.CharField(required=False, max_length=50)
    modules = forms.CharField(required=False, max_length=1000, help_text="Like cuda/12.4 openmpi.")
    program_folder = forms.CharField(
        label="Folder of the programs", required=False, max_length=1000
    )
    container_image = forms.CharField(label="Container image", required=False, max_length=1000)

    def __init__(
        self, suite: Suite, person: Person, typed: Mapping[str, str], *, exact: bool
    ) -> None:
        super().__init__(person, {**typed, "also": "", "gpu_model": ""}, exact=exact)
        self.suite, self._templates = suite, catalog.templates()
        titles = {str(number): test.title for number, test in enumerate(suite.spec.tests, 1)}
        self.fields["tests"] = fields.CommaSeparatedChoiceField(
            titles, label="Tests", initial=", ".join(titles)
        )
        for number, test in enumerate(suite.spec.tests, 1):
            template = self._templates.get(test.template)
            own = fields.targets_field(template.spec.figures if template else {})
            own.initial, own.label = test.typed_targets, f"Targets of {test.title}"
            own.widget.attrs |= {"rows": 1, "placeholder": "No target: similar nodes are compared"}
            self.fields[f"targets-{number}"] = own
        self._add_destination_fields(wants_gpus=False)
        for name in ("also", "gpu_model"):
            self.fields.pop(name, None)
        found = visible_reservations(self.access) if self.access else ()
        self._reservations = {one.name: one for one in found if one.nodelist and not one.is_over}
        self.fields["reservation"] = forms.ChoiceField(
            required=False,
            choices={"": "None", **{name: name for name in self._reservations}},
            error_messages={"invalid_choice": fields.INVALID_CHOICE},
        )
        self.nodes: list[str] = []
        self.planned: list[PlannedTest] = []

    @property
    def test_fields(self) -> list[tuple[int, Test, Template | None, bool, forms.BoundField]]:
        chosen = fields.chosen(self._data["tests"])
        return [
            (n, test, self._templates.get(test.template), str(n) in chosen, self[f"targets-{n}"])
            for n, test in enumerate(self.suite.spec.tests, 1)
        ]

    @property
    def software(self) -> list[forms.BoundField]:
        return [self[name] for name in _SOFTWARE]

    @property
    def obstacle(self) -> str:
        found = (one.form.obstacle for one in self.planned if one.form)
        return super().obstacle or next(filter(None, found), "")

    @functools.cached_property
    def digest(self) -> str:
        """Identifies all that would be run. It is "" unless the form is valid."""
        parts = [one.form and one.form.digest for one in self.planned] if self.is_valid() else []
        return digests.digest(parts) if parts else ""

    def clean(self) -> dict[str, Any]:
        read = self.cleaned_data
        if self.errors or not self.destinations:
            return read
        try:
            nodes, elsewhere = self._chosen_nodes(read)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        self.nodes = sorted([*(one.name for one in nodes), *elsewhere], key=hostlist.natural_order)
        outside = f"Not in partition {read['partition']}."
        for number, test in enumerate(self.suite.spec.tests, 1):
            if str(number) in read["tests"]:
                self.planned.append(planned := self._plan(number, test, nodes))
                planned.left_out += [(hostlist.compress(elsewhere), outside)] if elsewhere else []
                if planned.problem:
                    self.add_error(None, f"{test.title}: {planned.problem}")
        if not self.errors and not any(one.form for one in self.planned):
            reasons = dict.fromkeys(pair for one in self.planned for pair in one.left_out)
            said = " ".join(f"{hosts[:100]}: {why}" for hosts, why in list(reasons)[:3])
            raise forms.ValidationError(f"No test can run. {said or 'Select one that applies.'}")
        return read

    def _chosen_nodes(self, read: Mapping[str, Any]) -> tuple[list[Node], list[str]]:
        """Returns the nodes, and the names of a reservation's nodes in other partitions."""
        destination = self.destinations[0]
        if not destination.view.nodes:
            raise ValueError(f"{destination.access.cluster} shows you no nodes to test.")
        if not read["nodelist"] and not read["reservation"]:
            raise ValueError("Name the nodes, or choose a reservation.")
        names = destination.select({"nodelist": read["nodelist"], "gpus_per_node": 0}, "").names
        wanted = names if read["nodelist"] else self._reservations[read["reservation"]].node_names
        if names.isdisjoint(wanted):
            destination.select({"nodelist": min(wanted), "gpus_per_node": 0}, "")  # it says where
        nodes = [one for one in visible_nodes(destination.access) if one.name in names]
        elsewhere = sorted(wanted - names, key=hostlist.natural_order)
        return [node for node in nodes if node.name in wanted], elsewhere

    def _plan(self, number: int, test: Test, nodes: list[Node]) -> PlannedTest:
        planned = PlannedTest(test, [one.name for one in nodes if len(one.gpus) < test.min_gpus])
        names = [one.name for one in nodes if len(one.gpus) >= test.min_gpus]
        template = self._templates.get(test.template)
        if template is None:
            planned.problem = (
                catalog.fault(test.template) or f"There is no template {test.template}."
            )
        elif why := _unsuitable(test, template):
            planned.problem = why
        elif names:
            typed = self._typed_for(number, test, template, names)
            form = NodeCheckForm(template, self._person, typed, exact=True)
            refusal = form.non_field_errors().as_data()
            if refusal and isinstance(cause := refusal[0].__cause__, NoNodeLeft):
                planned.left_out = cause.left_out
            elif form.problems:
                planned.problem = " ".join(form.problems)
            else:
                planned.form = form
                planned.left_out = planned.plan.left_out if planned.plan else []
        return planned

    def _typed_for(
        self, number: int, test: Test, template: Template, names: list[str]
    ) -> dict[str, str]:
        read = self.cleaned_data
        shared = ("cluster", "partition", "account", "qos", "reservation", "concurrency")
        return {
            **{name: read[name] for name in _SOFTWARE if name in template.spec.parameters},
            **{name: values.write(None, value) for name, value in test.parameters.items()},
            **{name: str(read[name]) for name in shared if name in read},
            "nodelist": hostlist.compress(sorted(names, key=hostlist.natural_order)),
            "nodes": "2" if test.pair_rounds else "1",
            ROUNDS: str(test.pair_rounds or 1),
            FIGURE: test.judged_by,
            targets.FIELD: read[f"targets-{number}"],
        }


def _unsuitable(test: Test, template: Template) -> str:
    parameters = template.spec.parameters
    if not supports_node_check(template) or (test.pair_rounds and "nodes" not in parameters):
        how = "pairs of" if test.pair_rounds else "single"
        return f"{test.template} cannot be run on {how} nodes."
    if fixed := next((name for name in test.parameters if name in _SET_BY_THE_FORM), None):
        return f"Remove {fixed}, since the form chooses the nodes. For pairs, set pair_rounds."
    unknown = next((name for name in test.parameters if name not in parameters), None)
    return f"{test.template} has no parameter {unknown}." if unknown else ""
