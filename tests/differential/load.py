"""Fills a centre with the jobs of other people, and with its outages and reservations."""

import re
from collections import defaultdict
from contextlib import contextmanager

from tests.differential.centre import SPARE_NODE
from tests.differential.requests import Request

_SCRIPT = "#!/bin/sh\ntrap 'exit 0' USR1\nsleep 1d &\nwait\n"


class Load:
    def __init__(self, slurm, dice):
        self.slurm, self.centre, self.dice = slurm, slurm.centre, dice
        self.reservations = {}  # those drawn for this state, as scontrol is given them, by name
        self._submitted = {}  # the user and the flags, by the job's id
        self._running = []
        self._is_limit_lifted = False

    def arrange(self):
        """Draws a new state for an empty centre."""
        dice, names = self.dice, self.centre.node_names
        self._set_state(self.drained(), "State=RESUME")
        self.drain(dice.sample(names, dice.choice([0, 1 + len(names) // 60])))
        self.reservations = {}
        for one in self.centre.reservations:
            if dice.random() < (0.3 if "MAINT" in one else 0.6) and self._reserve(one):
                self.reservations[re.match(r"ReservationName=(\S+)", one)[1]] = one
        if self.centre.waiting:
            self._fill()
        else:
            for _ in range(round(len(names) * dice.uniform(0.7, 2))):
                self._submit(is_under_way=True)
        self.slurm.wait_for_passes()
        self.top_up()

    def _fill(self):
        # Small jobs slip past large ones, so far more of them run than wait.
        for _ in range(len(self.centre.node_names) * 3 // 5):
            self._submit(is_under_way=True, is_small=True)
        for _ in range(10):
            if self.top_up(is_under_way=True) < 20:
                return
            self.slurm.wait_for_passes()

    def top_up(self, *, is_under_way=False):
        """Keeps a busy centre's queue at its length. Returns how many jobs were missing."""
        jobs = self.slurm.jobs()
        self._running = [job for job in jobs if job.state == "RUNNING"]
        missing = self.centre.waiting - sum(job.is_waiting for job in jobs)
        for _ in range(missing):
            self._submit(is_under_way=is_under_way)
        return missing

    def perhaps_end_a_job(self):
        """On a busy centre, lets a job finish every other time. Returns whether it did.

        If jobs ended by the clock, a slow machine would make a centre more restless.
        """
        if not (self.centre.waiting and self._running and self.dice.random() < 0.5):
            return False
        job = self._running.pop(self.dice.randrange(len(self._running)))
        self.slurm.call(["scancel", "--batch", "--signal=USR1", job.task_id])
        return True

    def restore(self, stopped):
        """Makes up for jobs that have stopped running, which on a quiet centre were preempted."""
        if self.centre.waiting:
            self.top_up()
            return
        again = [job_id for job_id in stopped if job_id in self._submitted]
        self.slurm.cancel(again)
        for job_id in again:
            self._send(*self._submitted[job_id])

    def request(self, dice, **options):
        running = [job.array_id for job in self._running]
        state = {"running": running, "reservations": list(self.reservations.values())}
        return Request(self.centre, dice, **state, **options)

    def flags_of(self, job):
        return self._submitted[job.array_id][1]

    def drained(self):
        listed = self.slurm.run("sinfo", "-ahN", "--states=drain", "--format=%N").split()
        return set(listed) - {SPARE_NODE}

    def drain(self, names):
        self._set_state(names, "State=DRAIN", "Reason=disk")

    def empty(self, but=(), for_flags=()):
        """Ends all but these jobs, and all reservations but those that the flags name."""
        for states in ("--states=pending", "--states=pending,running,suspended,completing"):
            self.slurm.cancel(job.id for job in self.slurm.jobs(states) if job.array_id not in but)
        for name in self.reservations:
            if not any(f"--reservation={name}" in flags for flags in for_flags):
                self.end_reservation(name)

    def lift_limit(self, name, resource, owner):
        kind = "qos" if "QOS" in owner else "account"
        name = name.replace("WallPJ", "Wall").replace("PJ", "PerJob").replace("PN", "PerNode")
        value = f"{resource}=-1" if resource else "-1"
        self._manage(f"modify {kind} {owner.split()[-1]} set {name}={value}")
        self._is_limit_lifted = True

    def open_partitions(self):
        self._set_gates(lambda name, _: "ALL" if name.startswith("Allow") else "")
        self._is_limit_lifted = True

    def _set_gates(self, change):
        for one in self.centre.partitions:
            for name, value in re.findall(r"((?:Allow|Deny)\w+)=(\S+)", one.settings):
                setting = f"{name}={change(name, value)}"
                self.slurm.run("scontrol", "update", f"PartitionName={one.name}", setting)

    def restore_limits(self):
        if self._is_limit_lifted:
            self._set_gates(lambda _, value: value)
            defined = (f"modify qos {name} set {text}" for name, text in self.centre.qos.items())
            for command in filter(None, [*defined, *(self.centre.limits or ())]):
                self._manage(command)
        self._is_limit_lifted = False

    def _manage(self, command):
        self.slurm.call(["sacctmgr", "--immediate", *command.split()])

    def end_reservation(self, name):
        self.slurm.call(["scontrol", "delete", f"ReservationName={name}"])

    def by_reservation(self, trials):
        """Groups the trials by the reservation that each names, which may be none."""
        groups = defaultdict(list)
        for trial in trials:
            text = " ".join([*trial.flags, trial.script])
            named = (n for n in self.reservations if re.search(rf"--reservation\W+{n}\b", text))
            groups[next(named, None)].append(trial)
        return groups.items()

    @contextmanager
    def only(self, name):
        """Puts this one reservation in force now, on an empty centre."""
        if name:
            assert self._reserve(re.sub(r"StartTime=\S+", "StartTime=now", self.reservations[name]))
        yield
        if name:
            self.end_reservation(name)

    def _reserve(self, settings):
        return not self.slurm.call(["scontrol", "create", "reservation", *settings.split()])[0]

    def _set_state(self, names, *settings):
        if names:
            self.slurm.run("scontrol", "update", f"NodeName={','.join(names)}", *settings)

    def _submit(self, *, is_under_way, is_small=False):
        request = self.request(self.dice, is_load=True, is_small=is_small)
        if is_under_way and not {"time-min", "deadline"} & set(request.options):
            # These all start together, so each gets what would be left of its limit.
            request.options["time"] = self.dice.randint(request.minutes // 4 + 1, request.minutes)
        self._send(request.user, request.flags)

    def _send(self, user, flags):
        if job_id := self.slurm.submit(user, ["--output=/dev/null", *flags], _SCRIPT)[0]:
            self._submitted[job_id] = user, flags
