"""This module lists the ways in which Slurm tries to place a job, in the order that it does."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from queues.forecast import preemption, topology
from queues.forecast.answer import UNKNOWN, clock
from queues.forecast.candidates import Candidate
from queues.forecast.free_nodes import FreeNodes
from queues.forecast.node_timeline import Timeline
from queues.scheduler import features
from queues.snapshot.columns import Floats, Mask, group_by


def of(candidate: Candidate) -> Iterator[FreeNodes]:
    """Yields the nodes for each attempt that Slurm makes to place the job.

    Slurm tries each choice of features, first without preempting or rebooting and then with it.
    """
    view = candidate.view
    for choice in candidate.choices():
        may_reboot = view.cluster.scheduling.changes_features and needs_reboot(choice) is not None
        limited = [choice.request.shape.switches] if switch_wait_ends(choice) > view.now else []
        for timeline in _timelines(choice):
            for switches in (*limited, None):
                for reboots in (False, True) if may_reboot else (False,):
                    selection = choice.selection_within(switches)
                    after = switch_wait_ends(choice) if limited and not switches else 0
                    free = partial(_free_nodes, choice, switches, timeline, after, reboots=reboots)
                    yield view.cached((selection, timeline, after, reboots), free)


def restrictions(candidate: Candidate) -> Iterator[str]:
    """Says why nodes that have room may still not do."""
    view, choice = candidate.view, candidate.choices()[-1]
    yield choice.selection.explanation
    if (until := switch_wait_ends(choice)) > view.now:
        switches = choice.request.shape.switches
        yield f"Until {clock(until)}, it holds out for --switches={switches}."
    blocked = _blocked_until(choice, view.timeline)
    if blocked is not None and (blocked[choice.pool.available] > view.now).any():
        yield "A job that has a block to itself shares it with no other."


def switch_wait_ends(candidate: Candidate) -> float:
    """Returns until when a job holds out for the number of switches that it asks for."""
    view, shape, job = candidate.view, candidate.request.shape, candidate.job
    if not shape.switches or topology.of(view, candidate.partition).kind != "switch":
        return 0
    most = view.cluster.scheduling.max_switch_wait_s
    wait_s = most if shape.switch_wait_s is None else min(most, shape.switch_wait_s)
    return (job.submitted_at.timestamp() if job else view.now) + wait_s


def needs_reboot(candidate: Candidate) -> Mask | None:
    """Marks the nodes on which the features that it asks for are not active, if any may be."""
    nodes, text = candidate.view.snapshot.nodes, candidate.request.shape.features
    if not (text and any(nodes.inactive_features.values) and (matches := features.matcher(text))):
        return None
    rows, groups = group_by(nodes.features.codes, nodes.inactive_features.codes)
    active = ({*nodes.features[row]} - {*nodes.inactive_features[row]} for row in rows)
    return ~np.array(list(map(matches, active)), np.bool_)[groups]


def _timelines(candidate: Candidate) -> Iterator[Timeline]:
    yield candidate.view.timeline
    if timeline := preemption.timeline(candidate):
        yield timeline


def _free_nodes(
    candidate: Candidate, switches: int | None, timeline: Timeline, after: float, *, reboots: bool
) -> FreeNodes:
    view = candidate.view
    opens = [np.full(len(view.nodes), after)] if after else []
    if (inactive := needs_reboot(candidate)) is not None:  # Slurm reboots only idle nodes
        opens.append(np.where(inactive, timeline.idle_from if reboots else UNKNOWN, 0))
    if (blocked := _blocked_until(candidate, timeline)) is not None:
        opens.append(blocked)
    selection = candidate.selection_within(switches)
    nodes = FreeNodes(selection, candidate.pool, timeline, np.max(opens, 0) if opens else None)
    if (rule := selection.topology) and rule.span:
        blocks = topology.leaves(view, topology.of(view, candidate.partition)) // rule.span
        nodes.wait_for_others(blocks, rule.segment or selection.needs.min_nodes)
    elif selection.is_contiguous and selection.needs.min_nodes > 1:
        nodes.wait_for_neighbours(selection.needs.min_nodes)
    return nodes


def _blocked_until(candidate: Candidate, timeline: Timeline) -> Floats | None:
    """A job with --exclusive=topo, or of a partition with ExclusiveTopo, has its blocks alone."""
    view, nodes, jobs = candidate.view, candidate.view.snapshot.nodes, candidate.view.snapshot.jobs
    is_blocked = view.shared("BLOCKED", lambda: nodes.flags.map(lambda flags: "BLOCKED" in flags))
    exclusive = [one for one in view.partitions.values() if one.policy.exclusive_topo]
    wants_own = candidate.partition in exclusive or candidate.request.shape.exclusive_to == "topo"
    if not (exclusive or wants_own or is_blocked.any()):
        return None
    layout = topology.of(view, candidate.partition)
    if layout.kind != "block":
        return np.where(is_blocked, UNKNOWN, 0)
    blocks = topology.leaves(view, layout)
    names, placements = {one.name for one in exclusive}, view.snapshot.placements
    has_own = jobs.partition.map(lambda text: text.partition(",")[0] in names)[placements.job]
    is_taken = np.isin(blocks, np.append(blocks[is_blocked], blocks[placements.node[has_own]]))
    ends = np.zeros(blocks.max(initial=0) + 2)
    np.maximum.at(ends, blocks, timeline.idle_from)
    ends[-1] = 0  # for the nodes that are in no block
    return np.where(is_taken | wants_own, ends[blocks], 0)
