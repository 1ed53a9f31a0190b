"""This module works out which running jobs a candidate would preempt, and when."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from queues import units
from queues.forecast import priority
from queues.forecast.answer import UNKNOWN, clock, name_jobs
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView
from queues.forecast.earliest_start import Start
from queues.forecast.node_steps import Steps, ends_of
from queues.forecast.node_timeline import Timeline
from queues.models import Partition, Qos
from queues.scheduler.settings import PreemptionRecord
from queues.snapshot.columns import Floats, Ints, group_by

_ACTIONS = {"cancel": "cancelled", "requeue": "requeued", "suspend": "suspended"}
_SHARED_FOR_S = 15
_FIRST_RANK = 1000  # jobs that yield at once get ends from this second of 1970 on, in order


@dataclass(frozen=True, slots=True)
class Preemptee:
    """The jobs of this partition or QOS yield to the candidate, if their priority is low enough."""

    name: str
    mode: str  # cancel, requeue or suspend
    grace_s: int
    rank: int  # Slurm preempts the lowest first
    priority_below: float = UNKNOWN


@dataclass(frozen=True, eq=False)
class Victims:
    """This class lists the running jobs that could be preempted, by their rows in the snapshot."""

    rows: Ints  # in the order in which Slurm takes them
    places: Ints  # of each of the snapshot's jobs among those rows, or -1
    kinds: Ints  # places among the preemptees
    ends: Floats
    steps: Steps


def preemptees(candidate: Candidate) -> tuple[Preemptee, ...]:
    view, request = candidate.view, candidate.request
    if not view.cluster.scheduling.preempts:
        return ()
    key = Preemptee, candidate.needs, request.account, request.qos, candidate.submitter
    return view.cached((*key, candidate.job), lambda: tuple(_preemptees(candidate)))


def yielding_qos(candidate: Candidate) -> frozenset[str]:
    """Names the QOS whose waiting jobs come after the candidate, whatever their priority."""
    scheduling, own = candidate.view.cluster.scheduling, candidate.qos
    if not own or not scheduling.preempts or scheduling.preempt_type != "qos":
        return frozenset()
    modes = *own.preemption.modes, *scheduling.policy.preemption.modes
    return frozenset(() if "priority" in modes else own.preemption.qos) - {own.name}


def timeline(candidate: Candidate) -> Timeline | None:
    """Returns the timeline with every preemptible job gone, or None if there is no such job."""
    view, victims = candidate.view, _victims(candidate)
    if not victims:
        return None
    return view.cached(victims, lambda: Timeline(victims.steps, view.now, preempts=True))


def description(candidate: Candidate, start: Start) -> str:
    """Says which jobs this start would preempt, if any."""
    view, victims = candidate.view, _victims(candidate)
    if not victims or not (places := _needed(candidate, start, victims)):
        return ""
    kinds = [preemptees(candidate)[at] for at in np.unique(victims.kinds[places])]
    jobs = tuple(view.job(victims.rows.item(place)) for place in places[:3])
    owners = " and ".join(f"{_owner(view)} {kind.name}" for kind in kinds)
    fates = " or ".join(sorted({_ACTIONS[kind.mode] for kind in kinds}))
    text = f"It would preempt {units.counted(len(places), 'job')} of {owners}, probably "
    text += f"{name_jobs(jobs, len(places) - len(jobs))}, which would be {fates}"
    if fates == "suspended" and view.cluster.scheduling.preempt_type == "qos":
        text += " or take turns with it"
    if (last := victims.ends[places].max()) > view.now:
        text += f" by {clock(last)}, after the time that Slurm leaves such a job"
    return f"{text}."


def may_preempt_hidden_jobs(candidate: Candidate) -> bool:
    return not candidate.view.sees_all_jobs and bool(preemptees(candidate))


def notes(candidate: Candidate, start: Start) -> Iterator[str]:
    view, scheduling = candidate.view, candidate.view.cluster.scheduling
    if not scheduling.preempts:
        return
    if text := description(candidate, start):
        yield text
    if start.at > view.now and not scheduling.preempt_type:
        yield "Preemption could make it sooner."
    elif start.at > view.now and may_preempt_hidden_jobs(candidate):
        yield "It starts sooner if it can preempt jobs that you cannot see."
    if preemptors := _preemptors(candidate):
        own = candidate.qos if scheduling.preempt_type == "qos" else candidate.partition
        settings = _settings(own) if own else PreemptionRecord()
        exempt_s = _exempt_s(view, candidate.partition.name, candidate.request.qos)
        after = f" after its first {units.duration(exempt_s)}" if exempt_s else ""
        fate = _ACTIONS[_mode(view, settings)]
        yield f"It can be preempted{after} by jobs of {preemptors}, and is then {fate}."


def _preemptees(candidate: Candidate) -> Iterator[Preemptee]:
    view, own = candidate.view, candidate.qos
    scheduling = view.cluster.scheduling
    others: list[tuple[Partition | Qos, int]] = []
    if scheduling.preempt_type == "partition_prio":
        modes, tier = candidate.partition.policy.preemption.modes, candidate.partition.priority_tier
        others = [(one, one.priority_tier) for one in view.partitions.values()]
        others = [(one, rank) for one, rank in others if rank < tier]
    elif scheduling.preempt_type == "qos" and own:
        modes = own.preemption.modes
        is_within = "within" in (*modes, *scheduling.policy.preemption.modes)
        names = sorted({*own.preemption.qos} - {own.name}) + [own.name] * is_within
        found = filter(None, map(view.viewer.limits.qos_named, names))
        others = [(one, min(one.priority, 0xFFFF)) for one in found]
    for other, rank in others:
        if mode := _mode(view, settings := _settings(other)):
            below = UNKNOWN
            if other == own or "priority" in (*modes, *scheduling.policy.preemption.modes):
                below = _priority(candidate) + isinstance(other, Partition)
            yield Preemptee(other.name, mode, settings.grace_s * (mode != "suspend"), rank, below)


def _preemptors(candidate: Candidate) -> str:
    """Says whose jobs could preempt the candidate. It names no partition, which may be hidden."""
    view, partition, own = candidate.view, candidate.partition, candidate.qos
    scheduling = view.cluster.scheduling
    if scheduling.preempt_type == "partition_prio" and _mode(view, partition.policy.preemption):
        tier, others = partition.priority_tier, candidate.pool.partitions & view.partitions.keys()
        if any(view.partitions[name].priority_tier > tier for name in others):
            return "a partition with a higher tier"
    if scheduling.preempt_type == "qos" and own and _mode(view, own.preemption):
        is_within = "within" in (*own.preemption.modes, *scheduling.policy.preemption.modes)
        every = view.shared((Qos, view.cluster.revision), lambda: list(view.cluster.qos.all()))
        names = [q.name for q in every if (is_within if q == own else own.name in q.preemption.qos)]
        return f"QOS {', '.join(names[:4])}{' and others' * bool(names[4:])}" * bool(names)
    return ""


def _victims(candidate: Candidate) -> Victims | None:
    view, kinds = candidate.view, preemptees(candidate)
    if not kinds:
        return None
    is_personal = any(kind.priority_below != UNKNOWN for kind in kinds)
    key = Victims, kinds, view.cluster.revision, view.now // _SHARED_FOR_S
    return (view.cached if is_personal else view.shared)(key, lambda: _find_victims(view, kinds))


def _find_victims(view: ClusterView, kinds: tuple[Preemptee, ...]) -> Victims | None:
    snapshot, scheduling = view.snapshot, view.cluster.scheduling
    jobs, places = snapshot.jobs, {kind.name: at for at, kind in enumerate(kinds)}
    partitions = jobs.partition.recode(lambda names: names.partition(",")[0])
    column = jobs.qos if scheduling.preempt_type == "qos" else partitions
    kind = column.map(lambda name: places.get(name, -1), np.int64)
    options = ",".join(scheduling.preempt_options)
    exempt = re.search(r"min_exempt_priority=(\d{1,10})", options)
    is_low = jobs.priority < np.array([one.priority_below for one in kinds])[kind]
    is_low &= jobs.priority <= (int(exempt[1]) if exempt else UNKNOWN)
    rows = np.flatnonzero(jobs.is_holding & (kind >= 0) & is_low)
    if not len(rows):
        return None
    ranks = np.array([one.rank for one in kinds])[kind[rows]]
    keys = (
        [-jobs.started_s[rows]] if "youngest_first" in options else [jobs.node_count[rows], ranks]
    )
    rows = rows[np.lexsort((jobs.job_id[rows], *keys))]
    first, groups = group_by(partitions.codes[rows], jobs.qos.codes[rows])
    exempt_s = np.array([_exempt_s(view, partitions[row], jobs.qos[row]) for row in rows[first]])
    due = np.fmax(jobs.started_s[rows] + exempt_s[groups], view.now)
    ends = due + np.array([one.grace_s for one in kinds])[kind[rows]]
    ends = np.where(ends > view.now, ends, _FIRST_RANK + np.arange(len(rows)))
    deadlines, is_suspended = jobs.deadline_s.copy(), np.zeros(len(jobs), np.bool_)
    deadlines[rows] = np.minimum(ends, ends_of(deadlines[rows], 0))
    is_suspended[rows] = np.array([one.mode == "suspend" for one in kinds])[kind[rows]]
    # A suspended job gives up only its cores.
    placements, holders = snapshot.placements, snapshot.holders
    memory = np.where(is_suspended[placements.job], 0, placements.memory_mib)
    yielded = replace(
        snapshot,
        jobs=replace(jobs, deadline_s=deadlines),
        placements=replace(placements, memory_mib=memory),
        holders=holders.take(np.flatnonzero(~is_suspended[holders.job])),
    )
    order = np.full(len(jobs), -1)
    order[rows] = np.arange(len(rows))
    return Victims(rows, order, kind[rows], ends, Steps(yielded))


def _needed(candidate: Candidate, start: Start, victims: Victims) -> list[int]:
    """Returns the indices of the preemptible jobs that must make room on the start's nodes."""
    view, needs, found = candidate.view, candidate.needs, set[int]()
    placements, deadlines = view.snapshot.placements, view.snapshot.jobs.deadline_s
    for node, share in start.allocation.items():
        free = view.timeline.capacity(node, start.at, needs)
        short = np.subtract(needs.takes(node.hardware, share)[:3], free[:3])
        if (short <= 0).all():
            continue
        rows = np.arange(*np.searchsorted(placements.node, [node.row, node.row + 1]))
        rows = rows[ends_of(deadlines[placements.job[rows]], view.now) > start.at]
        for place, row in sorted(zip(victims.places[placements.job[rows]], rows, strict=True)):
            held = (
                placements.cpus[row],
                placements.memory_mib[row],
                len(placements.gpu_indices[row]),
            )
            if place >= 0 and victims.ends[place] <= start.at and np.minimum(short, held).max() > 0:
                found.add(int(place))
                short -= held
    return sorted(found)


def _exempt_s(view: ClusterView, partition: str, qos: str) -> int:
    named, where = view.viewer.limits.qos_named, view.partitions.get(partition)
    own, other = named(qos), named(where.qos) if where else None
    order = [own, other] if own and "OverPartQOS" in own.flags else [other, own]
    settings = *(one.preemption for one in order if one), view.cluster.scheduling.policy.preemption
    return next((one.exempt_s for one in settings if one.exempt_s is not None), 0)


def _mode(view: ClusterView, settings: PreemptionRecord) -> str:
    """Returns how a job with these settings is preempted, or "" if it is not."""
    modes = settings.modes or view.cluster.scheduling.policy.preemption.modes
    return next((mode for mode in modes if mode in _ACTIONS), "")


def _settings(owner: Partition | Qos) -> PreemptionRecord:
    return owner.preemption if isinstance(owner, Qos) else owner.policy.preemption


def _priority(candidate: Candidate) -> float:
    if candidate.job:
        return candidate.job.priority
    return priority.of_new_job(candidate)


def _owner(view: ClusterView) -> str:
    return "QOS" if view.cluster.scheduling.preempt_type == "qos" else "partition"
