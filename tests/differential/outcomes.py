"""Finds out whether Slurm starts jobs, by the passes of its schedulers and not by the clock."""

# With any other reason, a job on an empty cluster is not merely behind another.
_PERHAPS_BEHIND = ("None", "Priority", "Resources", "ReqNodeNotAvail", "Nodes required", "Licenses")
_NEVER_RAN = ("PENDING", "DEADLINE", "CANCELLED")


def records_of(slurm, job_id):
    return slurm.jobs("--states=all", f"--jobs={job_id}")


def has_started(job):
    return job.state not in _NEVER_RAN or job.restarts != "0"


def starts_at_once(slurm, job_id, before):
    """`before` is the queue as it was, by which the jobs that this one preempts are noticed."""
    running = {job.id for job in before if job.state == "RUNNING"}
    earlier = {job.id for job in before if has_started(job)}

    def is_started():
        return any(has_started(job) and job.id not in earlier for job in records_of(slurm, job_id))

    slurm.wait_for_passes(is_started)
    while slurm.centre.settings.get("PreemptType") and not is_started():
        left = running & {job.id for job in slurm.jobs() if job.state == "RUNNING"}
        if left == running:
            break
        running = left
        slurm.wait_for_endings()
        slurm.wait_for_passes(is_started)
    return is_started()


def start_when_alone(slurm, ids):
    """Returns which of these jobs start, when there are no others. It cancels them all."""
    waiting, started = set(ids), set()

    def take_those_that_start(among):
        def found():
            return among & {job.array_id for job in slurm.jobs("--states=all") if has_started(job)}

        slurm.wait_for_passes(found)
        slurm.cancel(new := found())
        started.update(new)
        waiting.difference_update(new)
        return new

    while waiting and take_those_that_start(waiting):
        pass
    doubtful = [job.array_id for job in slurm.jobs() if job.reason.startswith(_PERHAPS_BEHIND)]
    if len(waiting) > 1 and doubtful:
        slurm.call(["scontrol", "hold", ",".join(waiting)])
        for job_id in doubtful:
            slurm.call(["scontrol", "release", job_id])
            if not take_those_that_start({job_id}):
                slurm.call(["scontrol", "hold", job_id])
    slurm.cancel(waiting)
    return started


def stop_deferring(slurm, job_id):
    slurm.call(["scontrol", "update", f"JobId={job_id}", "StartTime=now", "Dependency="])
    slurm.call(["scontrol", "release", job_id])
