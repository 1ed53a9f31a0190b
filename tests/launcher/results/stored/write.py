"""Writes 0.1.0.json.xz: the sweeps that test_stored_baselines.py migrates.

It runs as a test in a checkout of release 0.1.0. Copy this folder, ../conftest.py and
tests/support/nccl_logs.py there, and run `pytest tests/launcher/results/stored/write.py`.
"""

import json
import lzma
from pathlib import Path

from django.core.serializers.json import DjangoJSONEncoder

from launcher.models import Baseline, Run, RunOutput, Sweep
from tests.support.nccl_logs import nccl, talkative, three


def test_write(measure, imported, pin, change, post, tick, end):
    pin(imported(three(), title="Three"))
    imported(three(0.5), title="Three at half speed")
    imported(three(), title="Three again")
    imported({"a.log": nccl(hosts="xxyy"), "b.log": "nothing"}, title="Unrelated")
    pin(imported({"a.log": nccl()}, hardware="pairs", parameters="nodes=2", title="Pairs"))
    imported({"b.log": nccl(speed=50)}, hardware="Pairs", title="Slower pairs")
    pin(imported({"a.log": talkative(nccl())}, hardware="debug", title="Long"))
    pin(measure(lambda run: run.values["memory"], memory="1G, 2G", repeats=2, title="Memory"))
    measure(lambda run: run.values["memory"], memory="1G, 2G", title="Memory cloned")

    post("custom", time="5m, 10m", commands="timed", title="Time")
    tick()
    sweep = Sweep.objects.first()
    end("", "TIMEOUT", sweep.runs.filter(point=1))
    end("answer: 10", runs=sweep.runs.filter(point=2))
    tick()
    change(sweep, "rerun timed-out")
    tick()
    end("answer: 5")
    tick()
    pin(sweep)
    tick()

    assert not Sweep.objects.filter(regressions=None).exists()
    rows = {one.__name__: list(one.objects.values()) for one in (Sweep, Run, RunOutput, Baseline)}
    text = json.dumps(rows, cls=DjangoJSONEncoder)
    Path(__file__).with_name("0.1.0.json.xz").write_bytes(lzma.compress(text.encode()))
