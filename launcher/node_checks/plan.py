"""This module plans a node check's first runs: the same point on every node or pair of nodes."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.urls import get_script_prefix

from launcher.core import points
from launcher.core.template import Template
from launcher.core.value_lists import MAX_POINTS
from launcher.models import NodeCheck, Sweep
from launcher.node_checks import pairing
from launcher.planning import estimates
from launcher.planning.destinations import Destination
from launcher.planning.plan import Entry, Plan
from launcher.verdicts import outliers
from queues import formatting, units
from queues.models import Node
from queues.scheduler import hostlist

# Like nodes report slightly different amounts of memory.
_MEMORY_SPREAD = 1.05


class NoNodeLeft(ValueError):
    def __init__(self, left_out: list[tuple[str, str]]) -> None:
        reasons = " ".join(f"{hosts}: {why}" for hosts, why in left_out[:3])
        super().__init__(f"No node can be tested. {reasons}".strip())
        self.left_out = left_out


@dataclass(frozen=True)
class PlannedGroup:
    name: str
    nodes: list[str]
    entry: Entry

    @property
    def hosts(self) -> str:
        return hostlist.compress(self.nodes)

    @property
    def is_too_small(self) -> bool:
        return len(self.nodes) < outliers.MIN_SAMPLES


def supports_node_check(template: Template) -> bool:
    """Tells whether the template's runs can be put on one or two named nodes."""
    spec = template.spec
    is_sized = "nodes" in spec.parameters or spec.derived.get("nodes") == "1"
    return is_sized and "nodelist" in spec.parameters


class NodeCheckPlan(Plan):
    def __init__(
        self,
        template: Template,
        read: Mapping[str, Any],
        destination: Destination,
        nodes: Sequence[Node],
        *,
        rounds: int | None,
        figure: str,
    ) -> None:
        """Raises ValueError if there is nothing to run, or too much."""
        super().__init__(template, read, [], (), 1, read["concurrency"])
        self.destinations, self.figure = [destination], figure
        self.in_pairs = read.get("nodes") == [2]
        self.kinds: list[PlannedGroup] = []
        self._left_out: dict[str, list[str]] = defaultdict(list)
        for name, alike in _by_kind(self._available(nodes)).items():
            self._add_kind(name, alike)
        if not self.kinds:
            raise NoNodeLeft(self.left_out)
        sizes = (len(kind.nodes) for kind in self.kinds)
        count = sum(pairing.count(n, rounds) if self.in_pairs else n for n in sizes)
        if count > MAX_POINTS:
            fewer = "rounds or nodes" if self.in_pairs else "nodes"
            raise ValueError(
                f"That makes {count:,} runs, and a search may have {MAX_POINTS:,}. "
                f"Choose fewer {fewer}."
            )
        by_round = itertools.zip_longest(*(self._rounds(kind, rounds) for kind in self.kinds))
        self.valid = [entry for one_round in by_round for some in one_round for entry in some or ()]

    @property
    def left_out(self) -> list[tuple[str, str]]:
        return [(hostlist.compress(names), why) for why, names in self._left_out.items()]

    @property
    def retests(self) -> dict[str, float]:
        """Returns the worst-case cost of retests: all of every node's, and a control per group."""
        entries = [
            kind.entry
            for kind in self.kinds
            if not kind.is_too_small
            for _ in range(outliers.RETESTS * len(kind.nodes) + 1)
        ]
        hours = {name: estimates.hours(self, name, entries) for name in ("cpu", "gres/gpu")}
        return {"runs": len(entries), "cpu_hours": hours["cpu"], "gpu_hours": hours["gres/gpu"]}

    def create_node_check(self, sweep: Sweep) -> None:
        title = sweep.typed["title"].strip() or f"Slow-node search {sweep.pk}"
        sweep.change(title=title, is_single=False)
        NodeCheck.objects.create(
            sweep=sweep,
            cluster=self.destinations[0].access.cluster,
            owner_id=sweep.owner_id,
            benchmark=self.template.spec.title,
            path=sweep.get_absolute_url().removeprefix(get_script_prefix()),
            figure=self.figure,
            kinds={node: kind.name for kind in self.kinds for node in kind.nodes},
            left_out=self.left_out,
        )

    def _available(self, nodes: Iterable[Node]) -> Iterable[Node]:
        """Yields the nodes that can take a job. A job that names another would never start."""
        reservation = self._read.get("reservation", [None])[0]
        named = (one for one in self.destinations[0].access.reservations if one.name == reservation)
        within = next((one.node_names for one in named), None)
        for node in sorted(nodes, key=lambda node: hostlist.natural_order(node.name)):
            if not node.is_in_service:
                self._left_out["Out of service."].append(node.name)
            elif within is not None and node.name not in within:
                self._left_out["Not in the reservation."].append(node.name)
            elif not reservation and node.condition.is_set_aside:
                self._left_out["Reserved. Name the reservation to test it."].append(node.name)
            else:
                yield node

    def _add_kind(self, name: str, nodes: Sequence[Node]) -> None:
        """Plans one group. Blank resources follow its smallest node, so that all get the same."""
        names, by_size = [node.name for node in nodes], sorted(nodes, key=lambda n: n.memory_mib)
        smallest = ",".join(node.name for node in by_size[: 1 + self.in_pairs])
        read = {**self._read, "nodelist": [smallest]}
        if self.in_pairs and len(nodes) == 1:  # tried alone, to tell whether it suits at all
            read["nodes"] = [1]
        for key, some in points.dimensions(self.template.spec, read).items():
            if len(some) > 1:
                parameter = self.template.spec.parameters.get(key)
                label = parameter.label if parameter else key
                raise ValueError(f"{label}: give one value, since every node must run the same.")
        plan = Plan(self.template, read, self.destinations, (), 1, 1)
        if self.in_pairs and len(nodes) == 1:
            refusal = "" if plan.valid else plan.refused[0].point.refusal
            self._left_out[f"{refusal} No similar node to pair it with.".strip()] += names
        elif not plan.valid:
            self._left_out[plan.refused[0].point.refusal] += names
        else:
            entry = plan.valid[0]
            selection = entry.selection and replace(entry.selection, names=frozenset(names))
            self.kinds.append(PlannedGroup(name, names, replace(entry, selection=selection)))

    def _rounds(self, kind: PlannedGroup, most: int | None) -> Iterable[list[Entry]]:
        rounds: list[Sequence[Sequence[str]]] = [[[name] for name in kind.nodes]]
        if self.in_pairs:
            rounds = list(itertools.islice(pairing.rounds(kind.nodes), most))
            # Of an odd number of nodes, one sits out each round.
            paired = {name for one_round in rounds for pair in one_round for name in pair}
            extra = [[name, min(paired)] for name in kind.nodes if name not in paired]
            rounds += (
                [[sorted(pair, key=hostlist.natural_order) for pair in extra]] if extra else []
            )
        point = kind.entry.point
        for one_round in rounds:
            placed = (point.values | {"nodelist": hostlist.compress(names)} for names in one_round)
            yield [replace(kind.entry, point=replace(point, values=values)) for values in placed]


def _by_kind(nodes: Iterable[Node]) -> dict[str, list[Node]]:
    shapes = defaultdict(list)
    for node in nodes:
        models = sorted(Counter(gpu.type or "" for gpu in node.gpus).items())
        gpus = (f"{count} × {formatting.model_name(model) or 'GPU'}" for model, count in models)
        threads = f" ({node.threads_per_core} per core)" * (node.threads_per_core > 1)
        shapes[", ".join([*gpus, f"{node.cpus} CPUs{threads}"])].append(node)
    kinds = defaultdict(list)
    for shape, alike in shapes.items():
        least, steps = 0, {}
        for memory in sorted({node.memory_mib for node in alike}):
            least = steps[memory] = memory if memory > least * _MEMORY_SPREAD else least
        for node in alike:
            kinds[f"{shape}, {units.size(steps[node.memory_mib])}"].append(node)
    return kinds
