"""Runs the whole check on one lab, in a process of its own, and saves what it finds."""

import gzip
import json
import random
import shutil
import time
from collections import Counter
from dataclasses import asdict
from typing import NamedTuple

from tests.differential import fit_check, outcomes, profiles, slurm, why_check
from tests.differential.load import Load
from tests.differential.site import Recorder, Site
from tests.support.lab import Lab

_REQUESTS_PER_STATE = 15  # of a quiet centre; a busy one changes by itself
_CLEAR_AT_ONCE = ("false now", "missed start", "false refusal")


class State(NamedTuple):
    at: float
    replies: dict


class Run:
    def __init__(self, profile, version, seed, folder):
        self.about = {"profile": profile, "version": version, "seed": seed}
        self.name, self.folder = f"{profile}-{version}-{seed}", folder
        self.centre = profiles.draw(profile, version, seed)
        kinds = self.centre.settings.get("PrivateData", "") + self.centre.accounting_private_data
        self.about["private"] = "jobs" in kinds
        self.counts, self.disagreements = Counter(), []

    def judge(self, tag, requests, freed):
        """`freed` is the most jobs whose obstacles are taken away, in each state."""
        began = time.monotonic()
        with slurm.started(Lab(f"{self.about['version']}-{tag}"), self.centre) as self.slurm:
            self.recorder = Recorder(self.slurm)
            self.site = Site(self.recorder)
            self.load = Load(self.slurm, self._dice("load"))
            step = requests if self.centre.waiting else _REQUESTS_PER_STATE
            for first in range(0, requests, step):
                self._one_state(range(first, min(first + step, requests)), freed)
                self._save_counts(began)

    def _one_state(self, numbers, freed):
        site, slurm, load = self.site, self.slurm, self.load
        load.arrange()
        site.collect(everything=True)
        trials = []
        for number in numbers:
            trial = fit_check.try_one(site, slurm, load, self._dice(number))
            trials.append((trial, state := self._state()))
            if trial.disagreement in _CLEAR_AT_ONCE:
                self._save(trial.disagreement, asdict(trial), state)
        dice = self._dice(f"why {numbers}")
        explained, stuck = why_check.ask_about_all(site, slurm, load, dice, pages=8)
        stuck_state, stuck_ids = self._state(), {check.job_id for check in stuck}
        self.counts["explained"] += explained
        # They are held meanwhile, since what is lifted for another job might let them start.
        slurm.call(["scontrol", "hold", ",".join(stuck_ids)])
        started = {job.id for job in slurm.jobs("--states=all") if outcomes.has_started(job)}
        drained = load.drained()
        self._free_some(dice, freed, stuck_ids)
        load.drain(drained)
        load.empty(but=stuck_ids, for_flags=[check.flags for check in stuck])
        slurm.call(["scontrol", "release", ",".join(stuck_ids)])
        started |= outcomes.start_when_alone(slurm, stuck_ids - started)
        load.empty()
        for check in stuck:
            check.has_started = check.job_id in started
            self._count_check(check, stuck_state)
        self._settle(trials)

    def _free_some(self, dice, most, done):
        done, checked = set(done), 0
        while checked < most:
            waiting = [job for job in self.slurm.jobs() if job.is_waiting and job.id not in done]
            if not waiting:
                return
            # On a busy centre, each reason is as likely as any other.
            reason = dice.choice(sorted({job.reason for job in waiting}))
            done.add((job := dice.choice([one for one in waiting if one.reason == reason])).id)
            if check := why_check.free(self.site, self.slurm, self.load, job):
                checked += 1
                self._count_check(check, self._state())

    def _settle(self, trials):
        for reservation, some in self.load.by_reservation([trial for trial, _ in trials]):
            with self.load.only(reservation):
                fit_check.try_on_the_emptied_cluster(self.slurm, some)
        for trial, state in trials:
            self.counts.update(["requests", f"said {trial.said}", f"was {trial.happened}"])
            self.counts["now and now"] += trial.said == trial.happened == "now"
            self.counts["unknown, waits"] += trial.said == "unknown" and trial.is_called_waiting
            self.counts["barred, starts"] += trial.is_false_never
            self.counts["ended meanwhile"] += len(trial.ended_meanwhile)
            if trial.disagreement not in _CLEAR_AT_ONCE:
                self._save(trial.disagreement, asdict(trial), state)

    def _count_check(self, check, state):
        self.counts[check.claim] += 1
        self._save(check.disagreement, asdict(check), state)

    def _dice(self, purpose):
        return random.Random(f"{self.name} {purpose}")

    def _state(self):
        """Returns the state that was last collected, and saves the failures that it led to."""
        state = State(self.site.collected_at, dict(self.recorder.replies))
        while self.site.failures:
            failure = self.site.failures.pop()
            self._save(failure["kind"], failure, state)
        return state

    def _save(self, kind, case, state):
        if not kind:
            return
        self.counts[kind] += 1
        path = (
            self.folder / self.name / f"{len(self.disagreements):03}-{kind.replace(' ', '-')}.json"
        )
        self.centre.write(path.parent / "centre")
        path.write_text(json.dumps({"kind": kind, **self.about, **case}, indent=1))
        path.with_suffix(".state.gz").write_bytes(gzip.compress(json.dumps(state).encode(), 3))
        shutil.copy(self.slurm.lab.state / "log" / "slurmctld.log", path.parent)
        self.disagreements.append(path.name)

    def _save_counts(self, began):
        self.counts["pages"], self.counts["seconds"] = (
            self.site.pages,
            round(time.monotonic() - began),
        )
        (path := self.folder / self.name / "counts.json").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({**self.about, "counts": self.counts}))
