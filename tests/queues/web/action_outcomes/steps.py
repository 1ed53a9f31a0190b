"""These helpers change the fake's jobs, and read what the page says of an action."""

from tests.support.fake import now


def start(slurm, job_id, **fields):
    slurm.change_job(job_id, state="RUNNING", started_at=now(), nodelist="n1", **fields)


def finish(slurm, job_id):
    slurm.change_job(job_id, state="COMPLETED", ended_at=now())


def states(slurm):
    return {job.display_id: job.state for job in slurm.all_jobs.values()}


def said(page):
    return page.text("#answers .whole")
