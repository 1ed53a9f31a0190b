"""Where two backends' records of one cluster differ."""

from dataclasses import fields, is_dataclass
from datetime import UTC, datetime, timedelta

from queues.scheduler import states, tres


def everything(backend):
    """Each kind of record, by what identifies one."""
    jobs, now = backend.jobs().records, datetime.now(UTC)
    associations, qos = backend.allocations()
    readings = {
        "nodes": backend.nodes(),
        "partitions": backend.partitions(),
        "reservations": backend.reservations(),
        "qos": qos,
    }
    past = {user: backend.history(now - timedelta(days=1), now, user) for user in (None, "carol")}
    assert not any(one.unreadable for one in (*readings.values(), *past.values(), associations))
    ended = [job for job in jobs if job.state in states.ENDED]
    stepped = [job for job in ended if job.name in ("measured", "ends-completed")]
    stepped = sorted(stepped, key=lambda job: job.job_id)[-1:]
    return {
        **{kind: {one.name: one for one in found.records} for kind, found in readings.items()},
        "cluster": {"": backend.describe()},
        "licenses": {one.name: one for one in backend.licenses()},
        "diagnostics": {"": [label for label, _ in backend.diagnostics().figures][:4]},
        "jobs": {job.job_id: job for job in jobs},
        "placements": backend.placements([job for job in jobs if job.state in states.HOLDING]),
        "associations": {(a.account, a.user, a.partition): a for a in associations.records},
        "history": {
            (user, job.job_id, job.submitted_at): job
            for user, found in past.items()
            for job in found.records
        },
        "reports": {
            job.job_id: backend.job_details(job.job_id, job.submitted_at) for job in stepped
        },
        "usage": {one.job_id: one for one in backend.usage([job.job_id for job in stepped])},
    }


def steady(text, rest):
    """Both backends' records, unless the scheduler changed something meanwhile."""
    before, ours, theirs = everything(text), everything(rest), everything(text)
    return before == theirs and (theirs, ours)


def differences(theirs, ours):
    """By kind and field, as in jobs.shape.gpus: the text backend's value and the other's."""
    found = {}
    for kind, records in theirs.items():
        for key in {*records, *ours[kind]}:
            for path, *values in _differing(kind, records.get(key), ours[kind].get(key)):
                found.setdefault(path, []).append((key, *values))
    return found


def _differing(path, theirs, ours):
    if is_dataclass(theirs) and is_dataclass(ours):
        for name in (field.name for field in fields(theirs)):
            yield from _differing(f"{path}.{name}", getattr(theirs, name), getattr(ours, name))
    elif path.endswith((".limits", ".steps")) and len(theirs) == len(ours):
        order = repr if path.endswith(".limits") else lambda step: step.step_id
        for pair in zip(sorted(theirs, key=order), sorted(ours, key=order), strict=True):
            yield from _differing(path, *pair)
    elif isinstance(theirs, float) and isinstance(ours, float):
        if abs(theirs - ours) > 0.01:  # sacct cuts each step's time to milliseconds
            yield path, theirs, ours
    elif _meaning(path, theirs) != _meaning(path, ours):
        yield path, theirs, ours


def _meaning(path, value):
    if path.endswith("tres"):
        return {name: amount for name, amount in tres.amounts(value).items() if amount}
    if path.endswith((".flags", ".qos", "gpu_types", "minutes_used")) and isinstance(value, tuple):
        return sorted(value)
    return value


# The gaps that docs/reference/slurmrestd.md lists, each with the last release that has it.
_UNKNOWN_TO_REST = {
    "26.05": (
        "associations.running_jobs associations.queued_jobs associations.cpus_in_use "
        "associations.gpus_in_use associations.memory_in_use_mib associations.limits.used "
        "qos.limits.used qos.limits.used_by cluster.login_groups cluster.login_home "
        "cluster.utc_offset_s cluster.time_zone"
    ),
    "24.11": (
        "partitions.is_default partitions.hidden partitions.root_only "
        "partitions.needs_reservation cluster.usage_half_life_s cluster.scheduling.counts_memory "
        "cluster.scheduling.policy.memory_per_cpu_mib "
        "cluster.scheduling.priority_weights cluster.scheduling.policy.select_options "
        "cluster.scheduling.policy.topology cluster.scheduling.policy.preemption.exempt_s "
        "cluster.scheduling.backfill.interval_s "
        "cluster.scheduling.policy.over_time_s"
    ),
    "22.05": (
        "associations.fair_share associations.raw_usage associations.minutes_used "
        "associations.limits.committed history.exit_code history.exit_signal"
    ),
}
_SETTINGS = "cluster.scheduling."


def unexplained(theirs, ours, version):
    """The differences that are no known gap. In a gap, REST must say unknown and not zero."""
    gaps = " ".join(paths for last, paths in _UNKNOWN_TO_REST.items() if version <= last).split()

    def is_explained(path, key, text, rest):
        if path.startswith(f"{_SETTINGS}admission.") and version < "26.05":
            return not rest
        if path.endswith("preemption.modes"):  # scontrol prints the cluster's for a partition
            return not rest
        if path in gaps:
            return rest in (None, (), "") or path.startswith(_SETTINGS)
        if path in ("jobs.output_path", "jobs.error_path"):  # as a pattern or filled in
            return version < "26.05"
        if path == "jobs.shape.memory_per":  # squeue cannot tell them apart
            return theirs["jobs"][key].cpus == theirs["jobs"][key].node_count
        if path in ("jobs.shape.max_nodes", "jobs.shape.may_spread"):  # nor if there is a most
            return theirs["jobs"][key].shape.may_spread and not rest
        if path in ("jobs.shape.gres_flags", "jobs.shape.spread_job", "jobs.shape.use_min_nodes"):
            return not text
        if path == "jobs.shape.switches":
            return version == "22.05" and rest is None
        if path == "jobs.shape.exclude":  # nor this, in 22.05
            return not text
        if path == "history.is_exit_code_in_doubt":  # only sacct cuts it
            return not rest
        if path == "history":
            return version == "22.05" and rest is None and text.state == states.WAS_REQUEUED
        if path == "associations.raw_usage":
            return abs(rest - text) <= 1
        return path == "cluster.untold"

    found = differences(theirs, ours).items()
    left = {path: [one for one in each if not is_explained(path, *one)] for path, each in found}
    return {path: each for path, each in left.items() if each}
