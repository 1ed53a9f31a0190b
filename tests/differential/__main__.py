"""Lets real Slurm judge Fit and why; see docs/contributing.md."""

import argparse
import itertools
import multiprocessing
import os
import shutil
import signal
import sys
from multiprocessing.connection import wait
from pathlib import Path

from tests.differential import database, report
from tests.differential.profiles import PROFILES

VERSIONS = ("22.05", "24.11", "26.05")


def parse():
    parser = argparse.ArgumentParser(prog="scripts/differential", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="for the counts and the disagreements; runs in it add up")
    add("--profiles", nargs="+", choices=PROFILES, default=list(PROFILES), metavar="PROFILE")
    add("--versions", nargs="+", choices=VERSIONS, default=VERSIONS)
    add("--seed", type=int, default=1, help="of the first version; each further one adds 1")
    add("--requests", type=int, help="on each lab; by default 45 on a busy one, else 75")
    add("--freed", type=int, default=8, help="the most jobs whose obstacles are freed, in a state")
    add("--labs", type=int, default=14, help="how many run at once")
    add("--report", action="store_true", help="only add up what the folder holds")
    return parser.parse_args()


def judge(profile, version, seed, options):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the lab is taken down
    database.set_up()
    from tests.differential.run import Run

    run = Run(profile, version, seed, options.folder)
    shutil.rmtree(options.folder / run.name, ignore_errors=True)
    requests = options.requests or (45 if run.centre.waiting else 75)
    run.judge(f"d{os.getpid()}", requests, options.freed)
    print(f"{run.name}, {run.counts['seconds']} s: {' '.join(run.disagreements)}", flush=True)
    shutil.rmtree(os.environ["NODEGLASS_HOME"])


def main():
    options = parse()
    labs = itertools.product(options.profiles, enumerate(options.versions, options.seed))
    waiting = [] if options.report else [(p, version, seed) for p, (seed, version) in labs]
    running, failed = [], []
    while waiting or running:
        while waiting and len(running) < options.labs:
            lab = waiting.pop(0)
            running.append(
                multiprocessing.Process(target=judge, args=(*lab, options), name=str(lab))
            )
            running[-1].start()
        wait([process.sentinel for process in running])
        ended = [process for process in running if not process.is_alive()]
        failed += [process.name for process in ended if process.exitcode]
        running = [process for process in running if process not in ended]
    print(report.table(report.runs_in([options.folder])))
    sys.exit(f"These did not finish: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
