"""This module finds where Slurm may not choose a set of nodes, although one exists."""

from collections.abc import Iterator

import numpy as np

from queues.forecast import topology
from queues.forecast.answer import Obstacle, ObstacleType
from queues.forecast.candidates import Candidate
from queues.forecast.earliest_start import Start
from queues.scheduler import features
from queues.scheduler.records import Unreported

_REORDERING = {"3d_torus", "hypercube", "switchasnoderank", "blockasnoderank"}


def obstacles(candidate: Candidate, start: Start) -> Iterator[Obstacle]:
    if start.allocation and (found := list(_not_modelled(candidate, start))):
        yield Obstacle(ObstacleType.OTHER, f"Nodeglass cannot judge {' or '.join(found)}.")
    if start.allocation and _is_misled_by_small_nodes(candidate, start):
        text = (
            "Slurm tries nodes with fewer free GPUs first, and this release may then fail to place"
            " a total that is given with --gpus. Ask with -N and --gpus-per-node instead."
        )
        yield Obstacle(ObstacleType.OTHER, text)
    if start.allocation and _is_misled_by_a_small_block(candidate, start):
        text = "Without -N, this Slurm may try only a block that has too few free nodes. Give -N."
        yield Obstacle(ObstacleType.OTHER, text)


def _is_misled_by_a_small_block(candidate: Candidate, start: Start) -> bool:
    """Before 26.05, Slurm picks the block for a total of GPUs by its nodes and CPUs alone."""
    view, needs, nodes = candidate.view, candidate.needs, len(start.allocation)
    layout = topology.of(view, candidate.partition)
    if layout.kind != "block" or view.cluster.version >= "26.05":
        return False
    if nodes <= needs.min_nodes or not needs.least.gpus:
        return False
    least = needs.takes(next(iter(start.allocation)).hardware, needs.least)
    rows = candidate.pool.available
    free = rows[view.timeline.first_free(rows, least, needs) <= start.at]
    sizes = np.bincount(topology.leaves(view, layout)[free] + 1)[1:]
    return bool(((sizes > 0) & (sizes < nodes)).any())


def _not_modelled(candidate: Candidate, start: Start) -> Iterator[str]:
    view, shape, partition = candidate.view, candidate.request.shape, candidate.partition
    scheduling, nodes = view.cluster.scheduling, len(start.allocation)
    layout, plugin = topology.of(view, partition), scheduling.policy.topology
    if Unreported.TOPOLOGY in view.cluster.untold:
        is_strict = partition.policy.topology or plugin == "block"
        if shape.exclusive_to == "topo" or (nodes > 1 and (is_strict or shape.switches)):
            yield "the topology, which slurmrestd does not tell"
    elif layout.kind == "torus" or (layout.kind == "ring" and nodes > 1):
        is_declared = nodes > 1 and plugin.startswith(layout.kind)  # by the table of settings
        if not is_declared and any(node.name in layout.leaves for node in start.allocation):
            yield f"a {layout.kind} topology"
    elif layout.is_unsure_of(shape.segment or nodes):
        yield "how this Slurm joins blocks"
    if shape.contiguous and nodes > 1 and _REORDERING & {plugin, *scheduling.topology_options}:
        yield "--contiguous where the topology orders the nodes"
    for constraint in filter(
        None, map(features.parse, filter(None, (shape.features, shape.prefer)))
    ):
        if shape.tasks and sum(count for _, count in constraint.counts) > shape.min_nodes:
            yield "counts of features that exceed -N together with a number of tasks"
        elif constraint.counts and candidate.selection.topology:
            yield "counts of features together with this topology"


def _is_misled_by_small_nodes(candidate: Candidate, start: Start) -> bool:
    """Slurm gathers a job's total of GPUs from the nodes of the lowest weight first."""
    view, needs, shape, pool = (
        candidate.view,
        candidate.needs,
        candidate.needs.shape,
        candidate.pool,
    )
    most, version = shape.max_nodes or shape.tasks, view.cluster.version
    if shape.gpus_per != "job" or shape.gpus < 2 or not most or needs.required:
        return False
    cpus, memory, gpus = view.timeline.capacities(pool, start.at, needs)
    taken = needs.takes(next(iter(start.allocation)).hardware, needs.least._replace(gpus=1))
    has_room = (cpus >= taken.cpus) & (memory >= taken.memory_mib) & (gpus > 0)
    rows, gpus = pool.available[has_room], gpus[has_room]
    weights = view.snapshot.nodes.weight[rows]
    if most == 1 and version >= "26.05" and len(rows):
        # It adds up the GPUs of all the nodes that it has tried, as if the job could have them.
        tried = gpus[np.lexsort((rows, weights))]
        before = tried[: np.argmax(tried >= shape.gpus)]
        return bool(before.sum() >= shape.gpus or (shape.cpus_per_gpu and len(before)))
    if not "24.05" <= version < "26.05" or not len(rows):
        return False
    # When the first try fails, the next forgets that the job has no more nodes than tasks. With
    # -N it recovers, unless it has to find several heavier nodes in a tree.
    heavier = view.snapshot.nodes.weight[[node.row for node in start.allocation]] > weights.min()
    in_tree = topology.of(view, candidate.partition).kind == "switch"
    if shape.max_nodes and not (in_tree and heavier.sum() > 1):
        return False
    return bool(gpus[np.lexsort((-gpus, weights))][:most].sum() < shape.gpus <= gpus.sum())
