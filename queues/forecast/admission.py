"""This module checks a job's partition, account, QOS and names, as the controller does."""

from collections.abc import Iterator
from dataclasses import replace

from queues.access.permissions import passes
from queues.access.visibility import visible_partitions
from queues.forecast import reservations
from queues.forecast.answer import Obstacle, ObstacleType, fatal, refusal
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView
from queues.scheduler import features, hostlist, parsing, sbatch_options
from queues.scheduler.records import UNLIMITED
from queues.scheduler.sbatch_options import Request
from queues.units import counted


def of_partition(candidate: Candidate) -> Iterator[Obstacle]:
    """Unless EnforcePartLimits is set, Slurm queues most of the jobs that these rules bar."""
    request, partition, access = candidate.request, candidate.partition, candidate.submitter.access
    cluster, where, is_new = candidate.view.cluster, f"Partition {partition}", not candidate.job
    is_checked = is_new and cluster.scheduling.admission.enforces_partition_limits

    def barred(kind: ObstacleType, text: str, is_refusal: bool = is_checked) -> Obstacle:
        resource = "node" if kind == ObstacleType.LIMIT else ""
        return replace(fatal(kind, text, resource), is_refusal=is_refusal)

    if not partition.is_up and (is_new or partition.state != "DRAIN"):
        state = partition.state.lower().replace("drain", "draining")
        text = f"{where} is {state}, so it starts no new job."
        yield barred(ObstacleType.PARTITION, text, is_new and not partition.accepts_jobs)
    if partition.needs_reservation and not request.reservation:
        text = f"{where} takes only jobs that name a reservation."
        yield barred(ObstacleType.ACCESS, text, is_new)
    if request.qos and not passes([request.qos], partition.allow_qos, partition.deny_qos):
        yield barred(ObstacleType.ACCESS, f"{where} does not take QOS {request.qos}.")
    if (own := candidate.association) and not access.takes_account(partition, own):
        yield barred(ObstacleType.ACCESS, f"{where} does not take account {request.account}.")
    # We may not know all the groups of a queued job's owner, but Slurm's reason covers those.
    elif is_new and partition not in access.open_partitions:
        why = access.why_denied(partition)
        at_once = partition.root_only or ("group" in why and cluster.version < "23.02")
        text = f"{where} is closed to this user: {why}."
        yield barred(ObstacleType.ACCESS, text, bool(at_once) or is_checked)
    shape, flags = request.shape, candidate.qos.flags if candidate.qos else ()
    if "PartitionMinNodes" not in flags and shape.min_nodes < partition.min_nodes:
        text = f"{where} needs at least {partition.min_nodes} nodes per job."
        # Slurm raises the number of nodes where it can, but newer releases check it first.
        lacks_tasks = cluster.version >= "26.05" and 0 < (shape.tasks or 0) < partition.min_nodes
        if (shape.max_nodes or partition.min_nodes) < partition.min_nodes:
            yield barred(ObstacleType.LIMIT, text)
        elif (is_checked and cluster.version >= "23.02") or (is_new and lacks_tasks):
            yield barred(ObstacleType.LIMIT, text, is_refusal=True)
    most = None if "PartitionMaxNodes" in flags else partition.max_nodes
    if is_new and most and shape.min_nodes <= most < (shape.max_nodes or 0):
        text = f"{where} allows {counted(int(most), 'node')} per job, and this asks for up to "
        yield barred(ObstacleType.LIMIT, f"{text}{shape.max_nodes}.")


def refusals(candidate: Candidate) -> Iterator[Obstacle]:
    """Yields why sbatch would refuse a new job, under any limits and on any nodes."""
    for kind, rule in (
        (ObstacleType.ACCESS, _membership),
        (ObstacleType.RESERVATION, _reservation),
        (ObstacleType.LIMIT, _array),
        (ObstacleType.LIMIT, _time_limit),
        (ObstacleType.SHAPE, _names),
    ):
        yield from (refusal(kind, text) for text in rule(candidate))
    yield from _features(candidate)


def of_lists(candidate: Candidate, typed: Request) -> str:
    """Returns why sbatch would refuse the partitions or QOS that were typed, given together."""
    view, cluster = candidate.view, candidate.view.cluster
    if "," not in typed.partition + typed.qos:
        return ""
    if "," in typed.qos and cluster.version < "24.11":
        return "Before 24.11, Slurm takes only one QOS."
    seen = {one.name for one in visible_partitions(view.access)} & {*typed.partition.split(",")}
    each = [
        candidate.changed(partition=partition, qos=qos or candidate.request.qos)
        for partition in sorted(seen) or [candidate.request.partition]
        for qos in typed.qos.lower().split(",")[:20]
    ]
    if len({one.association for one in each}) > 1:
        return "A membership that is for one partition cannot be used in several."
    checks_all = cluster.scheduling.admission.partition_limits == "ALL"
    for one in each:
        is_checked = checks_all or one.partition.needs_reservation or one.partition.root_only
        barred = (o for o in of_partition(one) if o.is_refusal and o.kind != ObstacleType.PARTITION)
        if texts := [*_membership(one), *(o.text for o in barred if is_checked)]:
            return texts[0]
    return ""


def _membership(candidate: Candidate) -> Iterator[str]:
    request, own, qos = candidate.request, candidate.association, candidate.qos
    enforces = candidate.view.cluster.enforces
    if qos and "RequiresReservation" in qos.flags and not request.reservation:
        yield f"QOS {qos} takes only jobs that name a reservation."
    if qos and {"Relative", "PartQOS"} <= set(qos.flags):
        yield f"QOS {qos} is relative to a partition, so no job may name it."
    if not request.account or not candidate.submitter.access.associations:
        return
    if own is None and "associations" in enforces:
        yield f"{candidate.submitter.user} is not a member of account {request.account} there."
    elif own and own.qos and request.qos not in ("", *own.qos) and "qos" in enforces:
        yield f"QOS {request.qos} cannot be used there; {', '.join(own.qos)} can."


def _reservation(candidate: Candidate) -> Iterator[str]:
    name, found = candidate.request.reservation, candidate.reservation
    if name and not (found and reservations.may_use(candidate, found)):
        yield f"There is no reservation {name} for this user and account."


def _time_limit(candidate: Candidate) -> Iterator[str]:
    cluster = candidate.view.cluster
    is_required = "job_submit/require_timelimit" in cluster.scheduling.submit_plugins
    if is_required and candidate.request.time_s in (None, UNLIMITED):
        yield f"{cluster} takes only jobs that give a time limit."


def _array(candidate: Candidate) -> Iterator[str]:
    view, array = candidate.view, candidate.request.array
    if not array:
        return
    rules, tasks = view.cluster.scheduling.admission, sbatch_options.task_count(array)
    last = max(one.stop - 1 for one in parsing.index_ranges(array.partition("%")[0]))
    if rules.max_array_size == 0:
        yield f"{view.cluster} takes no job arrays."
    elif rules.max_array_size and last >= rules.max_array_size:
        most = rules.max_array_size - 1
        yield f"An array's indices end at {most:,} (MaxArraySize), and this goes to {last:,}."
    elif rules.max_array_tasks is not None and tasks > rules.max_array_tasks:
        yield f"An array may have {counted(rules.max_array_tasks, 'task')}, and this has {tasks:,}."
    elif (
        rules.max_jobs and tasks + (queued := int(view.snapshot.jobs.tasks.sum())) > rules.max_jobs
    ):
        yield f"The queue holds {rules.max_jobs:,} jobs (MaxJobCount), and has {queued:,} already."


def _names(candidate: Candidate) -> Iterator[str]:
    """Checks the nodes and generic resources that the request names."""
    view, needs, shape = candidate.view, candidate.needs, candidate.request.shape
    cluster, rules = view.cluster, view.cluster.scheduling.admission
    if both := needs.required & needs.excluded:
        yield f"It both asks for and excludes {hostlist.compress(sorted(both))}."
    asked = {one.name for one in shape.gres}
    if rules.gres_types is not None and (unknown := asked - {"gpu", "license", *rules.gres_types}):
        yield f"{cluster} has no generic resource {', '.join(sorted(unknown))}."
    if shape.cpus_per_gpu and rules.gres_types is not None and "gpu" not in rules.gres_types:
        yield f"{cluster} has no GPUs, so it takes no --cpus-per-gpu."
    pers = {shape.gpus_per if shape.gpus else "node", *(one.per for one in shape.gres)}
    is_by_gpu = pers != {"node"} or shape.cpus_per_gpu or shape.memory_per == "gpu"
    if is_by_gpu and not cluster.scheduling.selects_by_gpu:
        yield f"{cluster} takes GPUs only per node, and no CPUs or memory per GPU."
    if names := needs.named | needs.excluded:
        strays = view.cached(("strays", names), lambda: _unknown_nodes(view, names))
        yield from [f"{cluster} has no node {strays}."] if strays else []


def _features(candidate: Candidate) -> Iterator[Obstacle]:
    """Every feature must exist somewhere, even one that is only an alternative or preferred."""
    view, shape = candidate.view, candidate.request.shape
    rules, nodes = view.cluster.scheduling.admission, view.snapshot.nodes
    texts = shape.features * rules.checks_features, shape.prefer * rules.checks_preferred
    if not any(texts) or not len(nodes):
        return
    lists = *nodes.features.values, *nodes.inactive_features.values
    if unknown := {name for text in texts for name in features.names(text)}.difference(*lists):
        words = f"has the feature {', '.join(sorted(unknown))}"
        if any(map(view.hides_nodes_of, view.partitions)):
            yield Obstacle(ObstacleType.SHAPE, f"sbatch refuses it unless a hidden node {words}.")
        else:
            yield refusal(ObstacleType.SHAPE, f"No node of {view.cluster} {words}.")


def _unknown_nodes(view: ClusterView, names: frozenset[str]) -> str:
    """A partition may list nodes that Slurm does not show, and hidden ones may be in none."""
    column = view.snapshot.nodes.name
    missing = frozenset(name for name in names if len(column) and column.code(name) < 0)
    for partition in view.partitions.values() if missing else ():
        missing -= partition.node_names
    return hostlist.compress(sorted(missing))[:200]
