"""Checks the explanations of waiting jobs against what Slurm does once their obstacles are gone."""

from dataclasses import dataclass

from queues.scheduler import hostlist
from tests.differential import outcomes
from tests.differential.site import ADMIN

_DEFERRING = {"hold", "begin", "dependency"}


@dataclass
class Check:
    user: str  # who asked
    job_id: str
    flags: list[str]
    why: dict
    claim: str  # "cannot start", or "freed" for a job whose obstacles were taken away
    slurm_said: str = ""
    has_started: bool = False
    has_start_time: bool = False

    @property
    def disagreement(self):
        if self.claim == "freed":
            return "" if self.has_started else "wrong why"
        return "false cannot start" if self.has_started or self.has_start_time else ""


def ask_about_all(site, slurm, load, dice, pages):
    """Asks as each waiting job's owner. Returns the checks of the jobs that "cannot start"."""
    site.collect(everything=True)
    waiting, marked, checks = (
        [job for job in slurm.jobs() if job.is_waiting],
        site.marked_as_stuck(),
        [],
    )
    for job in waiting:
        why = site.why(job.user, job.id)
        if why and why["state"] == "PENDING" and (why["will_start"] is False or job.id in marked):
            check = Check(job.user, job.id, load.flags_of(job), why, "cannot start", str(job))
            # The start time of a deferred job is only when it becomes eligible.
            check.has_start_time = job.start.isdecimal() and job.reason != "BeginTime"
            checks.append(check)
    for job in dice.sample(waiting, min(len(waiting), pages)):
        for viewer in (job.user, dice.choice([ADMIN, "carol", dice.choice(waiting).user])):
            site.visit(viewer, f"/clusters/lab/jobs/{job.id}/")
    return len(waiting), checks


def free(site, slurm, load, job):
    """Takes away what the explanation names. Returns None if there is nothing to check."""
    explained, why = slurm.jobs(), _explanation(site, job)
    if why and _lift_rules(slurm, load, job, why):
        # What it would meet after that is not what it meets now, so the new explanation is judged.
        slurm.wait_for_passes()
        explained, why = slurm.jobs(), _explanation(site, job)
    if not why:
        load.restore_limits()
        return None
    before = slurm.jobs()
    # Other waiting jobs would take what comes free earlier than anyone expected.
    others = ",".join(
        one.id
        for one in before
        if one.is_waiting and one.array_id != job.array_id and not one.reason.startswith("JobHeld")
    )
    slurm.call(["scontrol", "hold", others])
    running = {one.id for one in slurm.jobs() if not one.is_waiting and one.id != job.id}
    named = {str(n) for one in why["hindrances"] for n in one["holder_ids"] + one["job_ids"]}
    if any(one["kind"] == "throttle" for one in why["hindrances"]):
        named |= {one.id for one in before if one.array_id == job.array_id}
    started_since = running - {one.id for one in explained if not one.is_waiting}
    slurm.cancel(running & named | started_since)
    for hindrance in why["hindrances"]:
        _lift(slurm, load, job, hindrance)
    check = Check(ADMIN, job.id, load.flags_of(job), why, "freed")
    others_before = [one for one in before if one.id != job.id]
    check.has_started = outcomes.starts_at_once(slurm, job.array_id, others_before)
    check.slurm_said = " ".join(map(str, outcomes.records_of(slurm, job.array_id)[:3]))
    load.restore_limits()
    slurm.call(["scontrol", "release", others])
    slurm.wait_for_passes()
    return check


def _explanation(site, job):
    site.collect()
    why = site.why(ADMIN, job.id)  # who sees all the jobs that are in the way
    return why if why and why["state"] == "PENDING" and why["will_start"] is not False else None


def _lift_rules(slurm, load, job, why):
    """Lifts the holds and rules that no job's end gets round. Returns whether there were any."""
    limits = [one["limit"] for one in why["hindrances"] if one["limit"] and not one["holder_ids"]]
    # If a start was promised, only a budget may be in the way, since its use decays.
    limits = [one for one in limits if one["name"] == "GrpTRESMins" or not why["will_start"]]
    for limit in limits:
        load.lift_limit(**limit)
    kinds = {one["kind"] for one in why["hindrances"]}
    if is_barred := "access" in kinds and not why["will_start"]:
        load.open_partitions()
    if is_deferred := bool(kinds & _DEFERRING):
        outcomes.stop_deferring(slurm, job.id)
    return is_deferred or is_barred or bool(limits)


def _lift(slurm, load, job, hindrance):
    for name in load.reservations:
        if name != hindrance["reservation"] and f"Reservation {name} " not in hindrance["text"]:
            continue
        if f"--reservation={name}" in load.flags_of(job):
            slurm.call(["scontrol", "update", f"ReservationName={name}", "StartTime=now"])
        else:
            load.end_reservation(name)
    if hindrance["kind"] == "outage" and hindrance["nodes"]:
        nodes = hostlist.compress(hindrance["nodes"])
        slurm.call(["scontrol", "update", f"NodeName={nodes}", "State=RESUME"])
