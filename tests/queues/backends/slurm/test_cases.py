"""Tricky values with model-labelled answers: ours, and whatever the corpus holds."""

import json
import os
from pathlib import Path

import pytest

from queues.backends.slurm.text import sbatch
from queues.backends.slurm.values import gres, printed_states
from queues.scheduler import hostlist, job_ids, parsing, tres
from queues.scheduler.records import UNLIMITED
from queues.scheduler.transports import Reply


def read_gres(text):
    items = gres.parse(text)
    listed = [
        {"name": item.name, "type": item.type, "count": item.count}
        | ({"no_consume": True} if item.no_consume else {})
        for item in items
    ]
    return {"gpus": gres.gpu_count(items), "items": listed}


def read_gres_used(text):
    return read_gres(text) | {"gpu_indices": list(gres.gpu_indices(gres.parse(text)))}


def read_tres(text):
    found = tres.parse(text)
    totals = {"cpu": found.cpus, "mem_mib": found.memory_mib, "node": found.nodes}
    return totals | {"gpus": found.gpus, "gpu_types": found.gpu_types}


def read_duration(text):
    seconds = parsing.duration_s(text)
    return "unlimited" if seconds == UNLIMITED else seconds


def read_node_state(given):
    if isinstance(given, dict):
        given = [given["state"], *given["state_flags"]]
    state = (
        printed_states.node_state(given)
        if isinstance(given, str)
        else printed_states.node_state_of(given)
    )
    return {"base": state.base, "flags": list(state.flags), "schedulable": state.schedulable}


def read_array(text):
    found = job_ids.parse(text)
    copied = ("job_id", "task_count", "throttle", "het_offset", "step", "truncated")
    task_ids = found.tasks and [task for span in found.tasks for task in span]
    return {name: getattr(found, name) for name in copied} | {"task_ids": task_ids}


def read_sbatch_reply(given):
    receipt = sbatch.parse(Reply(given["rc"], given["stdout"].encode(), given["stderr"]))
    return {"outcome": receipt.outcome, "job_id": receipt.job_id, "cluster": receipt.cluster}


READERS = {
    "hostlist": hostlist.expand,
    "gres": read_gres,
    "gres_used": read_gres_used,
    "tres": read_tres,
    "memory": parsing.memory_mib,
    "duration": read_duration,
    "node_state": read_node_state,
    "array": read_array,
    "sbatch_reply": read_sbatch_reply,
}


def cases(file):
    lines = file.read_text(encoding="utf-8-sig").split("\n")
    loaded = [json.loads(line) for line in lines if line.strip()]
    assert loaded
    return [pytest.param(case, id=f"{case['kind']}-{n}") for n, case in enumerate(loaded, 1)]


def corpus_cases():
    if folder := os.environ.get("NODEGLASS_CORPUS"):
        return cases(Path(folder, "slurm-output", "cases.jsonl"))
    return [pytest.param(None, marks=pytest.mark.skip(reason="NODEGLASS_CORPUS is not set"))]


def check(case):
    read = READERS[case["kind"]]
    if case["expect"] == {"error": True}:
        with pytest.raises(ValueError, match=r"\w"):
            read(case["input"])
    else:
        assert read(case["input"]) == case["expect"], case["why"]


@pytest.mark.parametrize("case", cases(Path(__file__).with_name("cases.jsonl")))
def test_our_tricky_values_are_read_as_labelled(case):
    check(case)


@pytest.mark.corpus
@pytest.mark.parametrize("case", corpus_cases())
def test_the_corpus_values_are_read_as_labelled(case):
    check(case)
