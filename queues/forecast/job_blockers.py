"""This module decides whether it is proven that a waiting job cannot start.

Our own rules are not enough, since an admin can let a job past a limit and Slurm tells only part
of a request. Nor is Slurm's reason, which is only that of its last attempt.
"""

from dataclasses import replace
from functools import cached_property

from queues import units
from queues.forecast import blockers, defaults, reasons
from queues.forecast.answer import Obstacle, ObstacleType, fatal
from queues.forecast.candidates import REQUEST_FIELDS, Candidate, request_of
from queues.forecast.cluster_view import ClusterView
from queues.models import Job

# These are all the fields of a job that this module reads.
FIELDS = *REQUEST_FIELDS, "user", "state", "reason", "priority", "expected_start_at"

_IN_EVERY_PARTITION = ("DependencyNeverSatisfied", "InvalidAccount", "InvalidQOS")


class JobBlockers:
    def __init__(self, view: ClusterView, job: Job) -> None:
        self._view, self._job, self.reason = view, job, reasons.explain(job.reason)

    @cached_property
    def candidates(self) -> list[Candidate]:
        """Returns a candidate for each of the job's partitions and QOS."""
        view, job = self._view, self._job
        found = (
            Candidate(view, view.submitter(job.user), replace(request_of(job, name), qos=qos), job)
            for name in job.partition.split(",")
            if name in view.partitions and job.is_waiting
            for qos in job.qos.split(",")
        )
        return [_spread_if_blocked(_with_its_own_memory(one, job)) for one in found]

    @cached_property
    def proven(self) -> list[Obstacle]:
        """Returns the obstacles that surely block the job until somebody acts.

        Dependencies are not followed.
        """
        if self._job.expected_start_at:
            return []
        each = [list(filter(self._is_proof, found)) for found in self._ours]
        if each and all(each):
            return _together(each)
        reason = self.reason
        if reason and reason.is_fatal and not self.why_temporary and not self._hangs_on_nodes:
            return [fatal(reason.kind, reason.text, reason.resource)]
        return []

    @cached_property
    def suspected(self) -> list[Obstacle]:
        """Returns the obstacles that may block the job for good, but are not proven."""
        reason = self.reason
        if self.why_temporary or self.is_cleared:
            return []
        found = _together(self._ours)
        if not (found or self.proven) and reason and reason.is_fatal:
            found = [Obstacle(reason.kind, reason.text, resource=reason.resource)]
        return [replace(one, is_fatal=False) for one in found if one not in self.proven]

    @property
    def is_cleared(self) -> bool:
        """Says whether Slurm has passed the job's limits and gone on to look for nodes."""
        code = self._job.reason
        if self._ours and not self._job.expected_start_at and self._lacks_nodes:
            return False
        return code == "Resources" or (code in ("", "Priority") and bool(self._job.planned_nodes))

    @cached_property
    def why_temporary(self) -> str:
        """Explains why a normally permanent reason does not block this job, or returns ""."""
        job, reason = self._job, self.reason
        if not (reason and reason.is_fatal):
            return ""
        if job.reason == "InvalidAccount" and "associations" not in self._view.cluster.enforces:
            return "That passes by itself, since this cluster does not enforce accounts."
        if self._ours or job.is_held or job.reason in _IN_EVERY_PARTITION:
            return ""
        if "," in job.partition + job.qos:
            return "That holds for only some of its partitions or QOS."
        least_s = self.candidates[0].request.min_time_s if self.candidates else None
        if least_s and job.reason in ("PartitionTimeLimit", "PartitionConfig"):
            return f"Slurm can shorten it, down to its --time-min of {units.duration(least_s)}."
        return ""

    @cached_property
    def _ours(self) -> list[list[Obstacle]]:
        """Returns our own blockers for each candidate, but only if every candidate has some."""
        each = list(map(blockers.suspected, self.candidates))
        knows_all = self._view.partitions.keys() >= set(self._job.partition.split(","))
        return each if knows_all and all(each) else []

    def _is_proof(self, obstacle: Obstacle) -> bool:
        code, reason = self._job.reason, self.reason
        if not obstacle.is_fatal:
            return False
        if obstacle.kind in (ObstacleType.LIMIT, ObstacleType.SHAPE):
            # With several candidates, the reason can confirm only one of them.
            is_one_of_many = reason and reason.is_fatal and len(self.candidates) > 1
            return bool(is_one_of_many or (reason and reason.names(obstacle)))
        if obstacle.kind == ObstacleType.OUTAGE and self._nodes_may_return:
            return False
        # Slurm gives these two reasons only to a job that has passed the check in question.
        return code != "Resources" and (code, obstacle.kind) != ("Priority", ObstacleType.PARTITION)

    @property
    def _lacks_nodes(self) -> bool:
        """Slurm says Resources, and gives no start, for some jobs that no node will ever take."""
        kinds = ObstacleType.SHAPE, ObstacleType.OUTAGE
        return all(any(one.kind in kinds for one in found) for found in self._ours)

    @property
    def _nodes_may_return(self) -> bool:
        """Says whether a node that is not responding could come back through ReturnToService."""
        silent = self._view.snapshot.nodes.reason.isin(["Not responding"])
        return any(silent[one.pool.rows].any() for one in self.candidates)

    @property
    def _hangs_on_nodes(self) -> bool:
        """Says whether the job is over a limit only on the nodes that Slurm last tried for it."""
        reason, quotas = self.reason, (q for one in self.candidates for q in one.quotas)
        is_by_size = reason and "TRES" in reason.limit and not self._ours
        return bool(reason and is_by_size and any(map(reason.names_quota, quotas)))


def _together(each: list[list[Obstacle]]) -> list[Obstacle]:
    return list({one.text: one for found in each for one in found}.values())


def _with_its_own_memory(candidate: Candidate, job: Job) -> Candidate:
    """Slurm shows DefMemPerGPU also for a job with --mem, whose total then fits no default."""
    shape, partition, view = candidate.request.shape, candidate.partition, candidate.view
    per_gpu = defaults.memory_per_gpu(partition, view.cluster.scheduling)
    if not (
        per_gpu and job.memory_mib and (shape.memory_per, shape.memory_mib) == ("gpu", per_gpu)
    ):
        return candidate
    policies = partition.policy, view.cluster.scheduling.policy
    totals = [(one.memory_per_cpu_mib or 0) * job.cpus for one in policies]
    sizes = [one.memory_per_node_mib for one in policies]
    sizes += (node.hardware.memory_mib for node in candidate.pool.types)
    each = job.memory_mib // shape.min_nodes
    if job.memory_mib in (*totals, per_gpu * (job.gpus or 0)) or each in sizes:
        return candidate
    return candidate.reshaped(memory_mib=each, memory_per="node")


def _spread_if_blocked(candidate: Candidate) -> Candidate:
    """A job that may spread starts by the time that Slurm's count of nodes is free, if ever."""
    is_blocked = candidate.request.shape.may_spread and blockers.suspected(candidate)
    return candidate.reshaped(max_nodes=None) if is_blocked else candidate
