"""This module groups the nodes of a map into sections. Every node is in exactly one."""

import bisect
import re
from typing import NamedTuple

import numpy as np

from queues import formatting
from queues.capacity.classes import Resource
from queues.capacity.occupancy import Occupancy
from queues.capacity.totals import count_models
from queues.scheduler.hostlist import natural_order
from queues.scheduler.records import GpuRecord, Unreported
from queues.snapshot.columns import Categorical, Ints
from queues.web.maps import racks

_NO_SWITCH = "On no switch that Slurm knows"
_NUMBER = re.compile(r"[-_.]*[0-9]+[^0-9]*$")


class Section(NamedTuple):
    title: str
    rows: Ints  # These are its nodes, in natural order.

    def between(self, first: str, last: str, names: Categorical[str]) -> "Section":
        def order(row: int) -> str:
            return natural_order(names[row])

        start = bisect.bisect_left(self.rows, natural_order(first), key=order)
        end = bisect.bisect_right(self.rows, natural_order(last), key=order)
        return Section(self.title, self.rows[start:end])


def split_by(labels: Categorical[str], rows: Ints) -> list[Ints]:
    """Splits the rows into one array for each label that any of them has."""
    codes = labels.codes[rows]
    parts = np.split(rows[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum())
    return [part for part in parts if len(part)]


def group(occupancy: Occupancy, by: str, resource: Resource) -> list[Section]:
    """Orders switches and prefixes by name, and other sections by how much they have."""
    titles, rows, nodes = _titles(occupancy, by), occupancy.rows, occupancy.snapshot.nodes
    sections = [Section(titles[some[0]], some) for some in split_by(titles, rows)]
    if by in ("switch", "prefix"):
        return sorted(sections, key=lambda one: (one.title == _NO_SWITCH, natural_order(one.title)))
    sizes = {"gpu": nodes.gpu_count, "cpu": nodes.cpus, "memory": nodes.memory_mib}[resource]
    return sorted(sections, key=lambda one: (-sizes[one.rows].sum(), one.title))


def _titles(occupancy: Occupancy, by: str) -> Categorical[str]:
    nodes, cluster = occupancy.snapshot.nodes, occupancy.access.cluster
    if by == "partition":
        return occupancy.partitions.recode(lambda one: " + ".join(sorted(one)) or "In no partition")
    if by == "prefix":
        return nodes.name.recode(lambda name: _NUMBER.sub("", name) or "Numbered")
    if by == "switch":
        switches = racks.switch_names(racks.leaf_switches(cluster))
        other = "Switch unknown" if Unreported.TOPOLOGY in cluster.untold else _NO_SWITCH
        return nodes.name.recode(lambda name: switches.get(name, other))
    return nodes.gpus.recode(_model_title)


def _model_title(gpus: tuple[GpuRecord, ...]) -> str:
    return formatting.model_name(" + ".join(dict(count_models(gpus)))) or "No GPUs"
