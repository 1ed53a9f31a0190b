"""Fills a centre with the jobs of other people, and with its outages and reservations."""

from tests.differential.requests import Request

_SECONDS_BETWEEN_ENDS = 4  # on a busy centre, on average


class Load:
    def __init__(self, slurm, dice):
        self.slurm, self.centre, self.dice = slurm, slurm.centre, dice
        self.reservations = []  # those in force, as scontrol was given them
        self.submitted = {}  # the user and the flags, by the job's id
        self._running = []

    def drain_some_nodes(self):
        names = self.centre.node_names
        for name in self.dice.sample(names, self.dice.randint(0, 1 + len(names) // 60)):
            self.slurm.run("scontrol", "update", f"NodeName={name}", "State=DRAIN", "Reason=disk")

    def arrange(self):
        """Gives a quiet centre another state, and fills a busy one."""
        slurm, dice = self.slurm, self.dice
        if not self.centre.waiting:
            share = dice.choice([0.4, 0.7, 1])
            slurm.cancel(job.array_id for job in slurm.jobs() if dice.random() < share)
        self.end_reservations()
        for one in self.centre.reservations:
            is_chosen = dice.random() < (0.3 if "MAINT" in one else 0.6)
            if is_chosen and not slurm.call(["scontrol", "create", "reservation", *one.split()])[0]:
                self.reservations.append(one)
        if self.centre.waiting:
            for _ in range(30):
                if self.top_up(at_least=40, is_under_way=True) < 40:
                    break
        else:
            for _ in range(round(len(self.centre.node_names) * dice.uniform(0.7, 2.2))):
                self._submit(life_s=86400, is_under_way=True)
        slurm.wait_for_passes()

    def end_reservations(self, but=()):
        for one in self.reservations[:]:
            name = one.split()[0]
            is_wanted = name.partition("=")[2] in but
            if not is_wanted and not self.slurm.call(["scontrol", "delete", name])[0]:
                self.reservations.remove(one)

    def top_up(self, at_least=0, *, is_under_way=False):
        """Keeps a busy centre's queue at its length. Returns how many jobs were missing."""
        jobs = self.slurm.jobs()
        self._running = [job.array_id for job in jobs if job.state == "RUNNING"]
        missing = self.centre.waiting - sum(job.is_waiting for job in jobs)
        mean_life_s = _SECONDS_BETWEEN_ENDS * max(len(self._running), 150)
        for _ in range(min(max(missing, at_least), 100) if missing > 0 else 0):
            self._submit(5 + self.dice.expovariate(1 / mean_life_s), is_under_way)
        return missing

    def request(self, dice, **options):
        state = {"running": self._running, "reservations": self.reservations}
        return Request(self.centre, dice, **state, **options)

    def _submit(self, life_s, is_under_way):
        request = self.request(self.dice, is_load=True)
        if is_under_way and not {"time-min", "deadline"} & set(request.options):
            # These all start together, so each gets what would be left of its limit.
            request.options["time"] = self.dice.randint(request.minutes // 4 + 1, request.minutes)
        script = f"#!/bin/sh\nexec sleep {life_s:.0f}\n"
        job_id, _ = self.slurm.submit(request.user, ["-o/dev/null", *request.flags], script)
        if job_id:
            self.submitted[job_id] = request.user, request.flags
