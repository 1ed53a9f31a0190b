"""Puts a request to Fit, submits it, and compares."""

import shlex
import time
from dataclasses import dataclass, field

from tests.differential import outcomes, scripts
from tests.differential.centre import USERS
from tests.differential.site import OTHER_VIEWERS

_TYPED = ({"time": "20m"}, {"mem": "8G"}, {"cpus": "2"}, {"nodes": "2"})
_PLACE = ("partition", "account", "qos", "reservation")


@dataclass
class Trial:
    user: str
    query: dict  # what Fit was asked
    flags: list[str]  # what sbatch was given, with the script
    script: str
    said: str  # a verdict; "invalid" if Fit refused the text; "nowhere" if it listed no place
    option: dict = field(default_factory=dict)  # the one that was followed
    near_miss: dict | None = None
    error: str = ""
    happened: str = ""  # now, later, never or refused
    can_start: bool = True  # at once, or on the emptied cluster
    slurm_said: str = ""
    ended_meanwhile: list[str] = field(default_factory=list)
    started_meanwhile: list[str] = field(default_factory=list)

    @property
    def is_called_refused(self):
        return self.said == "invalid" or (self.option.get("is_refused") and not self.near_miss)

    @property
    def is_false_never(self):
        if self.is_called_refused and self.happened == "refused":  # perhaps only for now
            return False
        return self.said in ("never", "nowhere", "invalid") and self.can_start

    @property
    def is_called_waiting(self):
        return self.said == "later" or bool(self.option.get("waits"))

    @property
    def disagreement(self):
        if self.is_called_refused:
            return "" if self.happened == "refused" else "false refusal"
        if self.said in ("never", "nowhere"):
            return "false never" if self.is_false_never else ""
        if self.said == "now":
            return "" if self.happened == "now" else "false now"
        if self.happened == "now":
            return "missed start"
        if self.said == "unknown":
            return "unknown"
        return "" if self.can_start else "missed never"


def try_one(site, slurm, load, dice):
    request = load.request(dice)
    script = scripts.write(request.options, dice)
    if load.perhaps_end_a_job():
        time.sleep(dice.uniform(0, 1.5))  # its nodes may have just come free, or be taken again
    before = slurm.jobs()
    site.collect()
    trial = _ask(site, request, script, dice)
    load.perhaps_end_a_job()
    job_id, trial.slurm_said = slurm.submit(trial.user, trial.flags, trial.script)
    load.perhaps_end_a_job()
    trial.happened = "refused"
    if job_id:
        trial.happened = "now" if outcomes.starts_at_once(slurm, job_id, before) else "later"
        records = outcomes.records_of(slurm, job_id)[:2]
        trial.slurm_said += "".join(f" {job}" for job in records)
        after = slurm.jobs()
        slurm.cancel([job_id])
        was, are = ({j.id for j in jobs if j.state == "RUNNING"} for jobs in (before, after))
        trial.ended_meanwhile, trial.started_meanwhile = sorted(was - are), sorted(are - was)
        load.restore(was - are)
    load.perhaps_end_a_job()
    viewers = [*[trial.user] * 4, *OTHER_VIEWERS, dice.choice(USERS)]
    site.visit(dice.choice(viewers), "/fit/", trial.query)
    if job_id and (trial.started_meanwhile or any(job.start.isdecimal() for job in records)):
        slurm.wait_for_passes()  # so that no plan still counts with it
    return trial


def _ask(site, request, script, dice):
    user, query = request.user, {"sbatch": script.pasted}
    options, error = site.fit(user, query)
    if options and dice.random() < 0.06:
        typed = query | dice.choice([*_TYPED, *[{"gpus": "1"}] * 2 * bool(request.group.gpus)])
        if changed := site.fit(user, typed)[0]:
            options, query = changed, typed
    if not options:
        said = "invalid" if error else "nowhere"
        return Trial(user, query, script.flags, script.text, said, error=error)
    option = options[0] if dice.random() < 0.75 else dice.choice(options)
    miss = dice.choice(option["near_misses"] or [None]) if dice.random() < 0.25 else None
    offer = miss or option
    flags, text = shlex.split(offer["flags"]), script.with_header(offer["header"])
    # Fit's flags would hide it if Fit had misread the script.
    if not miss and len(query) == 1 and dice.random() < 0.4:
        place = [f"--{name}={option[name]}" for name in _PLACE if option[name]]
        flags, text = [*script.flags, *place], script.text
    return Trial(user, query, flags, text, "now" if miss else option["verdict"], option, miss)


def try_on_the_emptied_cluster(slurm, trials):
    """Settles which of the requests that did not start at once ever would."""
    left = [trial for trial in trials if trial.happened != "now"]
    while left:
        ids, crowded_out = {}, []
        for trial in left:
            # The jobs that it depended on are gone, for which sbatch would now refuse it.
            flags = trial.flags + ["--dependency=0"] * (trial.happened == "later")
            job_id, refusal = slurm.submit(trial.user, flags, trial.script)
            trial.can_start = False
            if job_id:
                ids[job_id] = trial
                outcomes.stop_deferring(slurm, job_id)
            elif ids and "Submit" in refusal:  # a limit on submitted jobs, which the others fill
                crowded_out.append(trial)
        for job_id in outcomes.start_when_alone(slurm, ids):
            ids[job_id].can_start = True
        left = crowded_out
    for trial in trials:
        if trial.happened == "later" and not trial.can_start:
            trial.happened = "never"
