"""A candidate is one user's request in one partition, under one account and QOS."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from queues.forecast.cluster_view import ClusterView, Submitter
from queues.forecast.node_selection import NodeSelection
from queues.forecast.node_sharing import Claim, Oversubscription
from queues.forecast.node_table import NodeInfo, NodePool
from queues.forecast.requirements import Allocation, Requirements
from queues.limits.demand import A_YEAR_S, Demand
from queues.limits.descriptions import Quota, longest_time_s
from queues.models import Association, Job, Partition, Reservation
from queues.scheduler import features, sbatch_options
from queues.scheduler.records import UNLIMITED, ShapeRecord
from queues.scheduler.sbatch_options import Request

# A stored job is quicker to load with only these fields, which are all that `request_of` reads.
REQUEST_FIELDS = (
    *("cluster", "partition", "account", "qos", "reservation", "licenses", "time_limit_s"),
    *("shape", "node_count", "cpus", "gpus", "gpu_types", "memory_mib"),
)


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
        view, shape, partition = self.view, self.request.shape, self.partition
        who = self.submitter.user, self.request.account, self.submitter.access.identity.groups
        claim = Claim.of(shape, partition, view.cluster.scheduling, view.snapshot.nodes, who)

        def work_out() -> Requirements:
            rows = view.pool(partition.name).rows
            first_mib = view.snapshot.nodes.memory_mib.item(rows.min()) if len(rows) else 0
            sharing = Oversubscription.of(shape, partition, view.cluster, view.partitions)
            return Requirements(shape, partition, view.cluster, first_mib, claim, sharing)

        return view.cached((Requirements, shape, partition.name, claim), work_out)

    @cached_property
    def selection(self) -> NodeSelection:
        return self.view.cached((NodeSelection, self.needs), lambda: NodeSelection(self.needs))

    @cached_property
    def associations(self) -> list[Association]:
        """These are the user's associations with the account that the job is charged to."""
        return [a for a in self.submitter.access.associations if a.account == self.request.account]

    @cached_property
    def association(self) -> Association | None:
        """An association for this partition goes before the general one."""
        fitting = (one for one in self.associations if one.partition in ("", self.partition.name))
        return max(fitting, key=lambda one: one.partition, default=None)

    @cached_property
    def quotas(self) -> list[Quota]:
        key = self.request.account, self.request.qos, self.partition
        return self.view.cached((self.submitter, key), lambda: self.submitter.limits.enforced(*key))

    @cached_property
    def time_s(self) -> float:
        """A job with no time limit gets the partition's default, cut to what its limits allow."""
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
    def not_modelled(self) -> tuple[str, ...]:
        """These are the parts of the request whose effect the forecast cannot work out."""
        shape, licenses = self.request.shape, self.request.licenses
        odd = [shape.features] if features.matcher(shape.features) is None else []
        odd += ["a heterogeneous job"] if self.request.other_parts else []
        return (*shape.unread, *odd, *([licenses] if "|" in licenses else []))

    @cached_property
    def pool(self) -> NodePool:
        needs, own, within = self.needs, self.reservation, list[frozenset[str]]()
        # With fewer names than nodes, Slurm adds any others.
        if needs.named and (not needs.required or len(needs.named) == needs.max_nodes):
            within.append(needs.named)
        if own and own.nodelist and {"FLEX", "ANY_NODES"}.isdisjoint(own.flags):
            within.append(own.node_names)
        return self.view.pool(self.partition.name, needs.shape.features, needs.excluded, (*within,))

    def changed(self, **fields: Any) -> "Candidate":
        """Returns the same candidate with other values for these fields of its request."""
        return replace(self, request=replace(self.request, **fields))

    def reshaped(self, **fields: Any) -> "Candidate":
        return self.changed(shape=replace(self.request.shape, **fields))

    def cpu_limit(self, node: NodeInfo, at: float) -> float:
        """Returns what other jobs leave of MaxCPUsPerNode, and of a reservation of single cores."""
        view, limit, own = self.view, self.needs.max_cpus, self.reservation
        if limit != UNLIMITED:
            limit -= view.partition_cpus_held(node, self.partition.name, at)
        if own and "FLEX" not in own.flags and (cores := own.cores_on.get(node.name)):
            reserved = cores * node.hardware.threads_per_core
            limit = min(limit, reserved - view.reserved_cpus_held(node, own.name, at))
        return limit

    def demand(self, allocation: Allocation) -> Demand:
        return self.needs.demand(Counter(allocation.items()), self.time_s, self.licenses)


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
