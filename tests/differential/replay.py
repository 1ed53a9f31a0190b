"""Asks a saved disagreement's question again, of the recorded state and with no lab."""

import argparse
import gzip
import json
from pathlib import Path

import time_machine

from tests.differential import database

parser = argparse.ArgumentParser(prog="python -m tests.differential.replay", description=__doc__)
parser.add_argument("case", type=Path, help="its JSON file")
parser.add_argument("--sbatch", metavar="TEXT", help="ask Fit this instead")
parser.add_argument("--show", metavar="WORD", help="only print the commands with it, and replies")
options = parser.parse_args()
case = json.loads(options.case.read_text())
at, replies = json.loads(gzip.decompress(options.case.with_suffix(".state.gz").read_bytes()))
if options.show:
    for command, (_, output, errors) in replies.items():
        if options.show in command:
            print(f"$ {command}\n{output}{errors}")
    raise SystemExit

database.set_up()
from tests.differential.site import Recorder, Site  # noqa: E402

with time_machine.travel(at, tick=False):
    site = Site(Recorder(replies=replies))
    site.collect(everything=True)
    if options.sbatch:
        answer = site.fit(case["user"], {"sbatch": options.sbatch})
    elif "why" in case:
        answer = site.why(case["user"], case["job_id"])
    elif "path" in case:
        answer = site.visit(case["user"], case["path"], case["query"]).status_code
    else:
        found, error = site.fit(case["user"], case["query"])
        place = ("partition", "account", "qos", "reservation")
        answer = [o for o in found if all(o[k] == case["option"].get(k) for k in place)] or error
    print(json.dumps(answer, indent=1, ensure_ascii=False))
    for failure in site.failures:
        print(failure["error"])
