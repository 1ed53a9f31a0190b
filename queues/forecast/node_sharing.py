"""This module works out which running jobs keep a request off a node, and which share cores."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from queues.forecast.node_steps import Steps
from queues.models import Cluster, Partition
from queues.scheduler.records import ShapeRecord
from queues.scheduler.settings import SchedulingRecord
from queues.snapshot.columns import Ints, Mask
from queues.snapshot.tables import Nodes


@dataclass(frozen=True, slots=True)
class Claim:
    """A claim is a job's wish to share nodes only with its user's jobs, or with its MCS label's."""

    user: str = ""  # blank while it makes no difference, so that all users share one forecast
    is_exclusive: bool = False
    label: str = ""

    @classmethod
    def of(
        cls,
        shape: ShapeRecord,
        partition: Partition,
        scheduling: SchedulingRecord,
        nodes: Nodes,
        identity: tuple[str, str, tuple[str, ...]],
    ) -> "Claim":
        """The identity is the job's user and account, and the user's groups."""
        is_exclusive = shape.exclusive_to == "user" or partition.policy.exclusive_user
        user = identity[0] if is_exclusive or nodes.owner.code(identity[0]) >= 0 else ""
        return cls(user, is_exclusive, _label(shape, scheduling, *identity))

    def barred_by_user(self, steps: Steps) -> Mask | None:
        """Marks the steps at which another user's jobs rule out a node, if any may."""
        owner = steps.nodes.owner
        if not self.is_exclusive:
            return _until_idle(steps, ~owner.isin(["", self.user]))
        others = steps.remaining(~steps.jobs.user.isin([self.user])[steps.placements.job]) > 0
        return others | (steps.has_hidden_jobs & ~owner.isin([self.user]))[steps.node]

    def barred_by_label(self, steps: Steps) -> Mask | None:
        """A job with a label does not join jobs that have none, either."""
        return _until_idle(steps, ~steps.nodes.mcs_label.isin([self.label]))


def _until_idle(steps: Steps, nodes: Mask) -> Mask | None:
    return steps.is_busy & nodes[steps.node] if nodes.any() else None


def _label(
    shape: ShapeRecord,
    scheduling: SchedulingRecord,
    user: str,
    account: str,
    groups: tuple[str, ...],
) -> str:
    """Returns the job's MCS label, if that is to choose its nodes."""
    common, _, listed = scheduling.mcs_parameters.partition(":")
    options = common.lower().split(",")
    is_forced = "select" in options and "enforced" in options
    if "noselect" in options or not (is_forced or shape.exclusive_to == "mcs"):
        return ""
    group = next((name for name in listed.split("|") if name in groups), "")
    return {"user": user, "account": account, "group": group}.get(scheduling.mcs_plugin, "")


@dataclass(frozen=True, slots=True)
class Oversubscription:
    """This class says which running jobs a job can share cores with, under OverSubscribe.

    A partition lays its jobs out in as many rows as a core may have jobs. Jobs of one row do not
    overlap, and a new job has to fit into one row.
    """

    partition: str
    rows: int  # 0 if the job needs idle cores
    is_willing: bool  # whether it is one of the jobs that share
    forcing: frozenset[str]  # the partitions whose jobs all share
    allowing: frozenset[str]  # those with more than one row
    exclusive: frozenset[str]
    avoided: frozenset[str]  # those whose cores it never shares
    avoids_any_row: bool  # before 23.11 it is enough that a job could have asked to share

    @classmethod
    def of(
        cls,
        shape: ShapeRecord,
        partition: Partition,
        cluster: Cluster,
        partitions: Mapping[str, Partition],
    ) -> "Oversubscription | None":
        own = partition.policy
        policies = {name: one.policy for name, one in partitions.items()}.items()
        forcing = frozenset(name for name, one in policies if one.forces_oversubscribe)
        allowing = frozenset(name for name, one in policies if one.jobs_per_core > 1)
        if not (forcing or allowing or cluster.scheduling.gangs):
            return None
        is_willing = own.forces_oversubscribe or (shape.oversubscribe and own.jobs_per_core > 1)
        shares = is_willing or (cluster.scheduling.gangs and not own.whole_nodes)
        # Where partitions preempt, taking the cores of another tier is a matter of preemption.
        avoided = (
            name
            for name, one in partitions.items()
            if cluster.scheduling.preempt_type == "partition_prio" and one != partition
            if one.priority_tier != partition.priority_tier or "off" in one.policy.preemption.modes
        )
        return cls(
            partition.name,
            own.jobs_per_core if shares else 0,
            is_willing,
            forcing,
            allowing,
            frozenset(name for name, one in policies if one.whole_nodes),
            frozenset(avoided),
            cluster.version < "23.11",
        )

    def barred(self, steps: Steps) -> Mask:
        """Marks the steps at which a node has jobs that share and this does not, or the reverse."""
        names, job = steps.jobs.partition.recode(_first), steps.placements.job
        has_rows = names.isin(self.allowing)[job]
        is_willing = names.isin(self.forcing)[job] | (has_rows & steps.placements.oversubscribe)
        if self.is_willing:
            return steps.remaining(~is_willing) > 0
        is_barred = steps.remaining(has_rows & ~names.isin([self.partition])[job]) > 0
        if not self.avoids_any_row:
            is_barred &= steps.remaining(is_willing | steps.placements.oversubscribe) > 0
        return is_barred | (steps.remaining(names.isin(self.exclusive)[job]) > 0)

    def barred_unseen(self, steps: Steps) -> Mask | None:
        """Marks the nodes with hidden jobs that their partitions could make bar this one."""

        def may_bar(names: tuple[str, ...]) -> bool:
            if self.is_willing:
                return not self.forcing.issuperset(names)
            return any(name != self.partition for name in self.forcing & self.allowing & {*names})

        return _until_idle(steps, steps.has_hidden_jobs & steps.nodes.partitions.map(may_bar))

    def cpus(self, steps: Steps) -> Ints:
        """Returns the CPUs in the emptiest row at each step."""
        names, placements = steps.jobs.partition.recode(_first), steps.placements
        is_own = names.isin([self.partition])[placements.job]
        total = steps.nodes.cpus[steps.node]
        total = total - steps.remaining(steps.held * names.isin(self.avoided)[placements.job])
        own = steps.remaining(steps.held * is_own)
        cpus = total - own if self.rows == 1 else total.copy()
        if self.rows > 1:
            # It takes two jobs on one core to begin a second row.
            for step in np.flatnonzero(steps.is_oversubscribed[steps.node] & (own > 0)).tolist():
                running = steps.running(step)
                cpus[step] -= self._emptiest(steps, running[is_own[running]])
        return np.where(steps.has_hidden_jobs[steps.node], steps.cpus, cpus.clip(steps.cpus))

    def _emptiest(self, steps: Steps, placements: Ints) -> int:
        """Puts each job into the first row where it fits, and counts the emptiest row's CPUs."""
        ids, held = [0] * self.rows, [0] * self.rows
        for one in placements.tolist():
            bits = steps.cpu_bits(one) or -1
            row = next((at for at, taken in enumerate(ids) if not taken & bits), self.rows - 1)
            ids[row], held[row] = ids[row] | bits, held[row] + steps.held.item(one)
        return min(held)


def _first(names: str) -> str:
    """A job that waited in several partitions runs in the first."""
    return names.partition(",")[0]
