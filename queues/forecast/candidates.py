"""A candidate is one user's request in one partition, under one account and QOS."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from queues.forecast import node_doubts, submission, topology
from queues.forecast.cluster_view import ClusterView, Submitter
from queues.forecast.defaults import PartitionNodes
from queues.forecast.node_selection import NodeSelection
from queues.forecast.node_sharing import Claim, Oversubscription
from queues.forecast.node_table import NodeInfo, NodePool
from queues.forecast.requirements import Allocation, NodeShare, Requirements
from queues.limits.demand import A_YEAR_S, Demand
from queues.limits.descriptions import Quota
from queues.models import Association, Job, Partition, Qos, Reservation
from queues.scheduler import features, sbatch_options
from queues.scheduler.records import UNLIMITED, ShapeRecord
from queues.scheduler.sbatch_options import Request

# A stored job is quicker to load with only these fields, which are all that `request_of` reads.
REQUEST_FIELDS = (
    *("cluster", "partition", "account", "qos", "reservation", "licenses", "time_limit_s"),
    *("shape", "node_count", "cpus", "gpus", "gpu_types", "memory_mib"),
    *("min_time_s", "deadline_at", "nice"),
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
            rows, all_ = view.pool(partition.name).rows, view.snapshot.nodes
            first_mib = all_.memory_mib.item(rows.min()) if len(rows) else 0
            nodes = PartitionNodes(first_mib, int(all_.cpus[rows].max(initial=0)))
            sharing = Oversubscription.of(shape, partition, view.cluster, view.partitions)
            return Requirements(shape, partition, view.cluster, nodes, claim, sharing)

        return view.cached((Requirements, shape, partition.name, claim), work_out)

    @cached_property
    def selection(self) -> NodeSelection:
        return self.selection_within(None)

    def selection_within(self, switches: int | None) -> NodeSelection:
        needs, shape, view, allowed = self.needs, self.request.shape, self.view, UNLIMITED
        if not needs.is_uniform or (shape.max_nodes or 0) > needs.min_nodes:
            allowed = self.most_nodes

        def select() -> NodeSelection:
            layout = topology.of(view, self.partition)
            rule = layout.rule(needs, self.partition, self.pool, switches)
            is_block = bool(rule and layout.kind == "block")
            is_contiguous = shape.contiguous and not topology.spreads(needs, self.partition)
            most = min(shape.max_nodes or shape.spread_job * (shape.tasks or 0), allowed)
            most = min(most, shape.tasks or most)
            # Slurm does not tell whether a waiting job asked for the fewest nodes.
            takes_fewest = is_block or needs.gpus or shape.use_min_nodes or self.job
            constraint = features.parse(shape.features)
            counts = tuple(
                (view.snapshot.nodes.features.map(features.matcher(text) or bool), count)
                for text, count in (constraint.counts if constraint else ())
            )
            wanted = 0 if takes_fewest or most <= needs.min_nodes else int(most)
            return NodeSelection(
                needs, rule, is_contiguous and not is_block, counts, wanted, allowed
            )

        return view.cached(
            (NodeSelection, needs, self.pool, switches, allowed, not self.job), select
        )

    def choices(self) -> list["Candidate"]:
        """Returns the candidate with each constraint that Slurm tries, the preferred first."""
        shape = self.request.shape
        if not shape.prefer and "[" not in shape.features and "*" not in shape.features:
            return [self]
        found = []
        for text in [shape.prefer, shape.features] if shape.prefer else [shape.features]:
            choices, counts = features.parse(text) or features.Constraint((text,))
            fewest = max(shape.min_nodes, sum(count for _, count in counts))
            nodes = shape.min_nodes if shape.max_nodes else fewest
            for choice in [text] if counts else choices:
                found.append(self.reshaped(features=choice, prefer="", min_nodes=nodes))
        return found

    @cached_property
    def associations(self) -> list[Association]:
        """Returns the user's associations with the account that the job is charged to."""
        return [a for a in self.submitter.access.associations if a.account == self.request.account]

    @cached_property
    def association(self) -> Association | None:
        return self.submitter.access.association(self.request.account, self.partition)

    @property
    def qos(self) -> Qos | None:
        return self.submitter.limits.qos_named(self.request.qos)

    @cached_property
    def quotas(self) -> list[Quota]:
        key = self.request.account, self.request.qos, self.partition
        return self.view.cached((self.submitter, key), lambda: self.submitter.limits.enforced(*key))

    @cached_property
    def most_nodes(self) -> float:
        """Slurm looks for no more nodes than the job's limits allow."""
        limits = (quota.limit for quota in self.quotas if quota.limit.resource == "node")
        names = "GrpTRES", "MaxTRESPJ", "MaxTRESPU", "MaxTRESPA"
        return min((one.value for one in limits if one.name in names), default=UNLIMITED)

    @cached_property
    def time_limit_s(self) -> float | None:
        """Returns the time limit that the job is submitted with. Without one, it gets MaxTime."""
        if given := self.request.time_s or self.partition.default_time_s:
            return given
        denies = self.submitter.limits.denies(self.request.qos, self.partition)
        return submission.time_from_limits(self.quotas, self._requested, denies=denies)

    @cached_property
    def time_s(self) -> float:
        """Returns how long the nodes must be free. Backfill cuts a job down to its --time-min."""
        limit_s = self.time_limit_s or self.partition.max_time_s or UNLIMITED
        least_s = self.request.min_time_s
        if self.request.deadline and not (least_s or self.time_limit_s):
            least_s = 60
        return (
            min(limit_s, least_s) if least_s and self.view.cluster.scheduling.backfills else limit_s
        )

    @property
    def duration_s(self) -> float:
        return min(self.time_s, A_YEAR_S)

    @cached_property
    def licenses(self) -> dict[str, int]:
        return sbatch_options.licenses(self.request.licenses.partition("|")[0])

    @cached_property
    def reservation(self) -> Reservation | None:
        return self.view.reservations.get(self.request.reservation)

    @cached_property
    def not_modelled(self) -> tuple[str, ...]:
        """Returns the parts of the request whose effect the forecast cannot work out."""
        shape = self.request.shape
        odd = [text for text in (shape.features, shape.prefer) if not features.parse(text)]
        odd += ["a heterogeneous job"] if self.request.other_parts else []
        odd += node_doubts.of(self.needs, self.pool, self.view.cluster)
        return (*shape.unread, *odd)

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
        """Returns the CPUs left under MaxCPUsPerNode, or in a reservation of single cores."""
        view, limit, own = self.view, self.needs.max_cpus, self.reservation
        if limit != UNLIMITED:
            limit -= view.partition_cpus_held(node, self.partition.name, at)
            limit = self.needs.cores.with_idle_threads(node.hardware, limit)
        if own and "FLEX" not in own.flags and (cores := own.cores_on.get(node.name)):
            reserved = cores * node.hardware.threads_per_core
            limit = min(limit, reserved - view.reserved_cpus_held(node, own.name, at))
        return limit

    def demand(self, shares: Allocation | Counter[tuple[NodeInfo, NodeShare]]) -> Demand:
        """Returns how much the job counts against limits if it gets these shares of nodes."""
        counts = shares if isinstance(shares, Counter) else Counter(shares.items())
        return self._with_times(self.needs.demand(counts, self.time_s, self.licenses))

    @cached_property
    def asked(self) -> Demand:
        """Returns how much the job counts against limits before it has any nodes."""
        return self._with_times(self._requested)

    @cached_property
    def _requested(self) -> Demand:
        found = self.view.cached((Demand, self.needs), lambda: submission.requested(self.needs))
        licenses = {f"license/{name}": count for name, count in self.licenses.items()}
        return self._billed(replace(found, others={**found.others, **licenses}))

    def _billed(self, demand: Demand) -> Demand:
        return replace(
            demand,
            billing_weights=self.partition.policy.billing,
            priority_flags=self.view.cluster.scheduling.priority_flags,
        )

    def _with_times(self, demand: Demand) -> Demand:
        return replace(
            self._billed(demand),
            time_s=self.time_s,
            time_limit_s=self.time_limit_s,
            lacks_time_limit=not (self.time_limit_s or self.request.min_time_s),
        )


def request_of(job: Job, partition: str) -> Request:
    return Request(
        shape=job.shape or _from_totals(job),
        time_s=job.time_limit_s,
        min_time_s=job.min_time_s,
        deadline=f"uts{job.deadline_at.timestamp():.0f}" if job.deadline_at else "",
        nice=job.nice,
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
