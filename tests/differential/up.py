"""Starts a profile's centre and leaves it up and loaded, to try things on."""

import argparse
import random
import time
from collections import Counter

from tests.differential import profiles, slurm
from tests.differential.load import Load
from tests.support.lab import Lab

parser = argparse.ArgumentParser(prog="python -m tests.differential.up", description=__doc__)
parser.add_argument("lab", help="such as 24.11-mine")
parser.add_argument("profile", choices=profiles.PROFILES)
parser.add_argument("seed", type=int)
parser.add_argument("--feed", type=int, default=0, metavar="SECONDS", help="keep the queue full")
parser.add_argument("--again", action="store_true", help="add load to the lab that is up")
options = parser.parse_args()
lab = Lab(options.lab)
centre = profiles.draw(options.profile, lab.version, options.seed)
if not options.again:
    slurm.start(lab, centre)
with slurm.Slurm(lab, centre) as running:
    load = Load(running, random.Random(None if options.again else options.seed))
    load.arrange()
    print(dict(Counter(f"{job.state} {job.reason[:24]}" for job in running.jobs())), flush=True)
    end = time.monotonic() + options.feed
    while time.monotonic() < end:
        time.sleep(2)
        load.perhaps_end_a_job()
        load.top_up()
