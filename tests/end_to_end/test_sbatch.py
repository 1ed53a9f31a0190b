"""Compares the reader of scripts with real sbatch."""

import json
import os
import random
import re
import shlex
from dataclasses import replace

import pytest

from queues.scheduler import sbatch_flags, sbatch_options
from queues.scheduler.sbatch import table
from tests.support import random_scripts
from tests.support.lab import Lab

SUBMIT = """
import json, subprocess, sys
for script, command in json.load(sys.stdin):
    run = ["sbatch", "--parsable", "--chdir=/tmp", *command]
    done = subprocess.run(run, input=script, capture_output=True, text=True)
    print(json.dumps([done.stdout.strip(), done.stderr.strip()]))
"""
# These depend on the cluster, so the forecast finds them and not the reader.
OF_THE_CLUSTER = "node configuration is not avail|More processors|MULTIPLE_SHARING|node name"
# Slurm refuses these when it first looks for nodes, which it does not do for a held job.
UNLESS_HELD = "more than --nodes times|wants one a node"
# A held job's record tells these as they were asked for.
TOLD = (
    *("tasks_per_socket", "threads_per_core", "cores_per_socket", "sockets_per_node", "gpu_model"),
    *("cpus_per_gpu", "exclusive", "exclusive_to", "oversubscribe", "contiguous", "switches"),
)


def test_the_table_has_the_options_of_sbatch_and_no_others(lab):
    """--help omits some, and still lists --power. An empty abbreviation makes getopt name all."""
    ours = table.of_release(lab.version)
    listed = re.findall(r"^ +(?:-(\w), +)?--([a-z][a-z0-9-]+)", lab.run("sbatch", "--help"), re.M)
    every = re.findall(r"'--([a-z][a-z0-9-]+)'", lab.run("sh", "-c", "sbatch --=x 2>&1; true"))
    assert len(listed) > 80
    assert {name for _, name in listed} <= {one.name for one in table.SBATCH}
    assert {pair for pair in listed if pair[0]} <= {(one.letter, one.name) for one in ours}
    assert sorted(every) == sorted(one.name for one in ours)


def read(script, command, version):
    try:
        return sbatch_options.read(f"sbatch {shlex.join(command)}\n{script}", version)
    except ValueError as error:
        return str(error)


def changed(rng, request):
    """Makes a change as a near miss or a typed field does, and follows Fit's offer."""
    changes = rng.choice(
        [
            {"gpus": 1},
            {"gpus": 3, "gpus_per": "node", "gpu_model": "h100"},
            {"min_nodes": 1, "max_nodes": 1},
            {"tasks": 2},
            {"cpus_per_task": 3, "cpus_per_gpu": None},
            {"memory_mib": 700, "memory_per": "node"},
        ]
    )
    wanted = sbatch_flags.accepted(replace(request, shape=replace(request.shape, **changes)))
    if wanted:
        offer = sbatch_flags.offer(wanted)
        yield wanted, f"#!/bin/bash\n{offer.directives}\ntrue\n", shlex.split(offer.flags)


def difference(request, job, error):
    if isinstance(request, str):
        is_wrong = job and not re.search(UNLESS_HELD, request)
        return f"only we refuse it: {request}" if is_wrong else ""
    if request.shape.unread:
        return ""
    if not job:
        return "" if re.search(OF_THE_CLUSTER, error) else f"only Slurm refuses it: {error}"
    ours, theirs = request.shape, job.shape
    pairs = {name: (getattr(ours, name), getattr(theirs, name)) for name in TOLD}
    pairs["gres"] = ours.gres, theirs.gres
    pairs["time"] = request.time_s or job.time_limit_s, job.time_limit_s
    pairs["array"] = sbatch_options.task_count(request.array), job.task_count
    pairs["nice"] = request.nice, job.nice
    if not ours.tasks_per_gpu:
        pairs["gpus"] = (ours.gpus, ours.gpus_per), (theirs.gpus, theirs.gpus_per)
    if ours.max_nodes:
        pairs["nodes"] = (ours.min_nodes, ours.max_nodes), (theirs.min_nodes, theirs.max_nodes)
    if ours.memory_mib is not None:
        pairs["memory"] = ours.memory_mib, theirs.memory_mib or 0
    if ours.cpus_per_task:
        pairs["cpus"] = ours.cpus_per_task, theirs.cpus_per_task or 1
    usual = theirs.min_nodes * (theirs.tasks_per_node or 1)
    pairs["tasks"] = ours.tasks or usual, theirs.tasks or usual
    return ", ".join(f"{name} {a} is {b}" for name, (a, b) in pairs.items() if a != b)


def differences(lab, backend, seed, count):
    rng, trials = random.Random(seed), []
    for script, command in (random_scripts.draw(rng) for _ in range(count)):
        trials.append((request := read(script, command, lab.version), script, command))
        trials += () if isinstance(request, str) else changed(rng, request)
    given = json.dumps([trial[1:] for trial in trials])
    replies = map(json.loads, lab.run("python3", "-c", SUBMIT, stdin=given).splitlines())
    jobs = {str(job.job_id): job for job in backend.jobs().records}
    lab.run("scancel", "--user=root")
    found = [
        (difference(request, jobs.get(job_id), error), script, command)
        for (request, script, command), (job_id, error) in zip(trials, replies, strict=True)
    ]
    print(f"{lab.version}: {len(trials)} submissions")
    return [one for one in found if one[0]]


@pytest.mark.long
def test_drawn_scripts_and_offered_flags_are_read_as_sbatch_reads_them(version, tmp_path):
    with Lab(f"{version}-sbatch").started() as lab:
        seed = int(os.environ.get("NODEGLASS_SEED", "1"))
        found = differences(lab, lab.backend("portal", tmp_path), seed, 600)
    assert not found, "\n".join(map(repr, found))
