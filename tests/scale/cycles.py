"""Measures the collector against a big lab, over ssh."""

import random
import resource
import statistics
import subprocess
import sys
import time
from collections import Counter

import psutil
from django.conf import settings
from django.utils import timezone

from queues.collector import cycle, schedule
from queues.collector.sources import SOURCES
from queues.models import Cluster, Job
from tests.support.lab import TOOL

TIMED = ("jobs", "nodes", "placements")
_PRINTING = ("squeue-fields", "scontrol-jobs", "scontrol-nodes")


class BigLab:
    def __init__(self, name, jobs):
        self.name, self.draw = name, random.Random(1)
        self.cluster, _ = Cluster.objects.get_or_create(name="big")
        self.tool("refill", str(jobs))
        self.open_partitions()

    def tool(self, verb, *arguments):
        return subprocess.check_output([TOOL, verb, self.name, *arguments], text=True)

    def printing_s(self):
        rows = self.tool("measure", *_PRINTING).splitlines()[1:]
        return sum(float(row.split("\t")[2]) for row in rows)

    def open_partitions(self):
        """Opens only the three longest queues. With all open, Slurm does little but schedule."""
        waiting = Counter(self.tool("run", "squeue", "-h", "-t", "pending", "-o", "%P").split())
        self.open = [name for name, _ in waiting.most_common(3)]
        for name in waiting:
            state = "up" if name in self.open else "down"
            self.tool("run", "scontrol", "update", f"partitionname={name}", f"state={state}")
        time.sleep(15)  # for their jobs' reasons to settle

    def change_a_hundredth(self):
        """Cancels one job in 200, so that as many waiting jobs start in their place."""
        holding = self.cluster.jobs.filter(Job.HOLDING, partition__in=self.open)
        count = self.cluster.jobs.filter(left_queue_at=None).count() // 200
        small = holding.filter(node_count=1)  # which run out in a long measurement
        ids = list((small if small.count() >= count else holding).values_list("job_id", flat=True))
        if chosen := self.draw.sample(ids, min(len(ids), count)):
            self.tool("run", "scancel", "--ctld", *map(str, chosen))

    def change_every_priority(self):
        """A QOS's priority counts against the highest, which is 100."""
        listed = self.tool("run", "sacctmgr", "-nP", "show", "qos", "normal", "format=priority")
        factor = 0 if int(listed) else 60
        self.tool("run", "sacctmgr", "-iQ", "modify", "qos", "normal", "set", f"priority={factor}")
        time.sleep(75)  # for the next time that Slurm works them out

    def collect(self, names):
        began = time.monotonic()
        assert cycle.collect(self.cluster, names)
        errors = self.cluster.sources.filter(name__in=TIMED).exclude(error="")
        assert not errors, list(errors.values_list("error"))
        return time.monotonic() - began

    def marks(self, *fields):
        return set(self.cluster.jobs.filter(left_queue_at=None).values_list("pk", *fields))

    def steady_cycle(self):
        """Collects on the usual schedule. Returns the time taken, and what had changed."""
        before = self.marks("digest")
        self.change_a_hundredth()
        while "jobs" not in (due := schedule.due(self.cluster)):
            time.sleep(settings.TICK_S - time.monotonic() % settings.TICK_S)
        placed = self.cluster.jobs.filter(Job.HOLDING).exclude(placed=0)
        known = set(placed.values_list("pk", flat=True))
        took_s, now = self.collect([name for name in due if name in TIMED]), timezone.now()
        starts = [at for pk, at in placed.values_list("pk", "started_at") if pk not in known]
        self.collect([name for name in due if name not in TIMED])
        late_s = max(((now - at).total_seconds() for at in starts), default=0)
        return took_s, len(self.marks("digest") - before), len(starts), late_s


def measure(name, jobs):
    lab = BigLab(name, jobs)
    printing_times = [lab.printing_s()]
    lab.collect(["settings", "partitions"])
    first_s = lab.collect(TIMED)
    lab.collect(schedule.due(lab.cluster))
    times, changed, started, late = zip(*(lab.steady_cycle() for _ in range(10)), strict=True)
    lab.collect(TIMED)
    before = lab.marks("priority")
    lab.change_every_priority()
    priorities_s = lab.collect(TIMED)
    moved = len(lab.marks("priority") - before)
    assert moved > jobs / 2, f"only {moved} priorities changed"
    printing_times += [lab.printing_s(), lab.printing_s()]
    printing_s = statistics.median(printing_times)

    def against_slurm(seconds):
        return f"{seconds / printing_s:.2f} x ({seconds:.1f} s)"

    yield "Slurm's own time to print, the median of three", f"{printing_s:.1f} s"
    yield "A steady cycle, the mean of ten", against_slurm(statistics.mean(times))
    yield "Jobs changed in each, and started", f"{sum(changed) // 10:,}, {sum(started) // 10:,}"
    yield "The latest that GPU indices came", f"{max(late):.0f} s"
    yield "The first cycle", against_slurm(first_s)
    yield "Every priority changed", f"{against_slurm(priorities_s)}, {moved:,} jobs"
    yield "The collector's peak memory", f"{_peak_mib()} MiB"


def _peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def measure_memory(name, jobs, cycles):
    """Runs cycles back to back. Every tenth follows a change, and reads every source."""
    lab, held = BigLab(name, jobs), []
    lab.collect(SOURCES)
    for number in range(cycles):
        if number % 10 == 0:
            lab.change_a_hundredth()
        usual = ("jobs", "nodes") if number % 2 else (*TIMED, "verdicts")
        lab.collect(usual if number % 10 else SOURCES)
        held.append(psutil.Process().memory_info().rss >> 20)
        print(f"{number + 1}: {held[-1]} MiB, peak {_peak_mib()}", end="\r", file=sys.stderr)
    size = max(1, cycles // 4)
    quarters = (statistics.mean(held[at : at + size]) for at in range(0, cycles, size))
    means = ", ".join(f"{mib:.0f}" for mib in quarters)
    yield f"Memory over {cycles} cycles", f"peak {_peak_mib()} MiB; by quarter {means}"
