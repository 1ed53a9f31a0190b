"""One request, by one user, in one partition under one account and QOS."""

from dataclasses import dataclass
from functools import cache, cached_property

from queues.forecast.cluster_view import ClusterView, Submitter
from queues.forecast.node_pools import Pool
from queues.forecast.node_timeline import NodeTimeline
from queues.forecast.requirements import NodeShare, Requirements
from queues.limits.demand import A_YEAR_S, Demand
from queues.limits.descriptions import Quota, longest_time_s
from queues.models import Association, Job, Partition, Reservation
from queues.scheduler import features, hostlist, sbatch_options
from queues.scheduler.records import UNLIMITED, ShapeRecord
from queues.scheduler.sbatch_options import Request


@dataclass(frozen=True, eq=False)
class Candidate:
    view: ClusterView
    submitter: Submitter
    request: Request  # with its partition, account and QOS
    job: Job | None = None  # if it is in the queue already

    @cached_property
    def partition(self) -> Partition:
        return self.view.partitions[self.request.partition]

    @cached_property
    def needs(self) -> Requirements:
        shape, scheduling = self.request.shape, self.view.cluster.scheduling
        return self.view.memo(
            ("need", shape, self.partition.name),
            lambda: Requirements(shape, self.partition, scheduling),
        )

    @cached_property
    def association(self) -> Association | None:
        """The one for this partition, or else the general one."""
        own = (a for a in self.submitter.access.associations if a.account == self.request.account)
        fitting = (one for one in own if one.partition in ("", self.partition.name))
        return max(fitting, key=lambda one: one.partition, default=None)

    @cached_property
    def quotas(self) -> list[Quota]:
        return self.submitter.limits.enforced(
            self.request.account, self.request.qos, self.partition
        )

    @cached_property
    def time_s(self) -> float:
        """Unless it is given: the partition's default, cut to what the limits allow."""
        usual = self.partition.default_time_s or UNLIMITED
        return self.request.time_s or min(usual, longest_time_s(self.quotas))

    @property
    def duration_s(self) -> float:
        return min(self.time_s, A_YEAR_S)

    @cached_property
    def licenses(self) -> dict[str, int]:
        return sbatch_options.licenses(self.request.licenses)

    @cached_property
    def reservation(self) -> Reservation | None:
        return self.view.reservations.get(self.request.reservation)

    @cached_property
    def unread(self) -> tuple[str, ...]:
        """What it asks for that we cannot judge."""
        shape, licenses = self.request.shape, self.request.licenses
        odd = [shape.features] if features.matcher(shape.features) is None else []
        return (*shape.unread, *odd, *([licenses] if "|" in licenses else []))

    @property
    def names_nodes(self) -> bool:
        return bool(self.request.shape.nodelist or self.reservation)

    @cached_property
    def pool(self) -> Pool:
        shape, needs, view, held = self.request.shape, self.needs, self.view, self.reservation
        named = shape.nodelist if not needs.required or len(needs.named) == needs.max_nodes else ""
        key = self.partition.name, named, shape.exclude, shape.features, held and held.digest
        return view.nodes.memo((*key, view.lost), lambda: Pool(self._eligible(named), view.lost))

    def _eligible(self, only_named: str) -> list[NodeTimeline]:
        needs, slots = self.needs, self.view.slots_in(self.partition.name)
        if only_named:
            slots = [slot for slot in slots if slot.node.name in needs.named]
        if left_out := set(hostlist.expand(self.request.shape.exclude)):
            slots = [slot for slot in slots if slot.node.name not in left_out]
        held = self.reservation
        if held and held.nodelist and {"FLEX", "ANY_NODES"}.isdisjoint(held.flags):
            slots = [slot for slot in slots if slot.node.name in held.node_names]
        return self.with_features(slots)

    def with_features(self, slots: list[NodeTimeline]) -> list[NodeTimeline]:
        matches = self.request.shape.features and features.matcher(self.request.shape.features)
        if not matches:
            return slots
        has_them = cache(matches)
        return [slot for slot in slots if has_them(slot.node.features)]

    def most_cpus(self, slot: NodeTimeline, at: float) -> float:
        """Its partition's share of a node, and its reservation's, are shared with their jobs."""
        most, held = self.needs.most_cpus, self.reservation
        if most != UNLIMITED:
            most -= slot.cpus_of(self.partition.name, at)
        if held and "FLEX" not in held.flags and (cores := held.cores_on.get(slot.node.name)):
            most = min(most, cores * slot.node.threads_per_core - slot.cpus_in(held, at))
        return most

    def demand(self, given: dict[NodeTimeline, NodeShare]) -> Demand:
        shares = [(slot.node, share) for slot, share in given.items()]
        return self.needs.demand(shares, self.time_s, self.licenses)


def request_of(job: Job, partition: str) -> Request:
    return Request(
        shape=job.shape or _from_totals(job),
        time_s=job.time_limit_s,
        licenses=job.licenses,
        partition=partition,
        account=job.account,
        qos=job.qos,
        reservation=job.reservation,
    )


def _from_totals(job: Job) -> ShapeRecord:
    nodes = max(1, job.node_count)
    return ShapeRecord(
        min_nodes=nodes,
        max_nodes=nodes,
        cpus_per_task=max(1, job.cpus // nodes),
        gpus=(job.gpus or 0) // nodes,
        gpu_model=job.gpu_types[0] if len(job.gpu_types) == 1 else "",
        memory_mib=job.memory_mib and job.memory_mib // nodes,
    )
