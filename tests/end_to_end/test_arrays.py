"""Arrays on real Slurm, with sacct as the judge."""

import json
import random
import re
import time
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from portal.logins import link
from portal.models import Topic
from portal.notifications import jobs as notices
from queues.backends.slurm.connect import rest_backend
from queues.backends.slurm.values import printed_states
from queues.collector import cycle
from queues.scheduler import states
from tests.support.arrays import Readers
from tests.support.lab import Lab
from tests.support.machine import eventually
from tests.support.variants import NO_ACCOUNTING, reconfigure

USER = "bob"
BODY = "trap 'exit 3' USR1; trap 'exit 0' USR2; sleep 600 & wait"
SMALL = "--mem=10", "--time=10", "--requeue", "--output=/dev/null"
SPECS = "1-20%2", "0-30:3%2", "1,4-6,9,40-44%1", "1-3", "2-7%3", "5", "0-150:5,7%2"


@pytest.fixture
def readers(web, owner):
    return Readers(web, owner)


@pytest.fixture
def watch(add_cluster, tmp_path_factory):
    """Adds a lab as a cluster, and reads it for the first time."""
    backends = []

    def watching(lab, name="lab", by_rest=False):
        folder = tmp_path_factory.mktemp("s")
        if by_rest:
            lab.by_rest(USER, folder / "token")
            backends.append(rest_backend(rest=lab.rest_url, token_file=str(folder / "token")))
        else:
            backends.append(lab.backend(USER, folder))
        cluster = add_cluster(name, backends[-1])
        cycle.collect(cluster, ("settings", "partitions", "jobs", "history"))
        return cluster

    yield watching
    for backend in backends:
        backend.disconnect()


def read(cluster, *kinds):
    cycle.collect(cluster, kinds or ("jobs", "history"))
    assert not cluster.sources.exclude(error="", warning="").values_list("error", "warning")


def shell(lab, lines):
    """Slurm refuses some steps, since tasks start and end meanwhile."""
    return lab.run("bash", user=USER, stdin="\n".join([*lines, "true"]))


def indices(text):
    spans = re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", text.partition("%")[0])
    ranges = (range(int(low), int(high or low) + 1, int(step or 1)) for low, high, step in spans)
    return {task for span in ranges for task in span}


def queued(lab, array_id):
    """The state of each task that the controller has. 22.05's `squeue -r` would lose one."""
    lines = shell(lab, [f"SLURM_BITSTR_LEN=0 squeue -h -t all -j {array_id} -o '%K %T'"])
    rows = map(str.split, lines.splitlines())
    return {task: state for listed, state in rows for task in sorted(indices(listed))}


def accounted(lab, array_id):
    """The state of each task by its last record, or else by the last range that names it."""
    fields = "--format=JobID,State,Submit"
    text = shell(lab, [f"SLURM_BITSTR_LEN=0 sacct -XDnP -j {array_id} {fields}"])
    rows = sorted((line.split("|") for line in text.splitlines()), key=lambda row: row[2])
    found = {}
    for shown, state, _ in sorted(rows, key=lambda row: "[" not in row[0]):
        tasks = indices(shown.partition("_")[2])
        found |= dict.fromkeys(tasks, printed_states.IN_ACCOUNTING.get(state, state.split()[0]))
    return found


def failures(cluster):
    since = {Topic.JOB_FAILED: timezone.now() - timedelta(hours=1)}
    return [event.text for event in notices.job_events(link.owner(), cluster, since, set, False)]


def test_an_array_whose_waiting_tasks_are_cancelled_stays_one_row(lab, watch, readers, command):
    array = lab.submit(USER, "-J", "twenty", "--array=1-20%2", *SMALL, body=BODY)
    try:
        eventually(lambda: [*queued(lab, array).values()].count("RUNNING") == 2)
        cluster = watch(lab)
        shell(lab, [f"scancel --state=PENDING {array}"])
        read(cluster, "jobs")
        assert readers.size("lab", array, "twenty") == "20 tasks"
        assert readers.found("lab", f"{array}_10") == [f"{array}_[3-20%2]"]
        assert json.loads(command("why", f"{array}_10", "--json"))["state"] == "CANCELLED"
        shown = json.loads(command("show", "jobs", "--json"))
        assert sum(job["task_count"] for job in shown if job["array_job_id"] == array) == 20
        shell(lab, [f"scancel --batch --signal=USR1 {array}_1 {array}_2"])
        eventually(lambda: Counter(accounted(lab, array).values())["FAILED"] == 2)
        read(cluster)
        assert readers.states("lab", array) == {"FAILED": 2, "CANCELLED": 18}
        assert f"lab: Array {array} (twenty) has, of 20 tasks, 2 failed" in failures(cluster)
    finally:
        lab.run("scancel", "--quiet", str(array))


def spec_of(seed, number):
    return SPECS[(seed + number) % len(SPECS)]


def a_step(draw, array_id, tasks):
    """Something that the owner of an array might do to it."""
    waiting = [task for task, state in tasks.items() if state == "PENDING"]
    running = [task for task, state in tasks.items() if state == "RUNNING"]
    started = [task for task, state in tasks.items() if state in ("RUNNING", "FAILED", "COMPLETED")]

    def some(among):
        at = draw.randrange(len(among))
        return f"{array_id}_[{','.join(map(str, sorted(among)[at : at + draw.randint(1, 4)]))}]"

    steps = []
    if running:
        one = f"{array_id}_{draw.choice(running)}"
        steps += [f"scancel --batch --signal={name} {one}" for name in ("USR1", "USR2", "USR2")]
        steps += [f"scancel {one}", f"scontrol requeuehold {one}"]
    if started:
        steps += [f"scontrol requeue {array_id}_{draw.choice(started)}"] * 2
    if waiting:
        steps += [f"scancel '{some(waiting)}'", f"scontrol hold '{some(waiting)}'"]
        steps += [
            f"scontrol release {array_id}; scontrol update JobId={array_id} StartTime=now"
        ] * 2
        steps += [f"scancel --state=PENDING {array_id}"] * (draw.random() < 0.5)
    return draw.choice(steps or ["true"])


def play(lab, seed, count, steps, look, looks_first=False):
    """Returns the arrays' names by id, once they have ended."""
    draw, arrays, done = random.Random(seed), {}, []
    try:
        for number in range(count):
            name, held = f"history-{seed}-{number}-", ["--hold"] * (draw.random() < 0.2)
            spec = f"--array={spec_of(seed, number)}"
            arrays[lab.submit(USER, "-J", name, spec, *held, *SMALL, body=BODY)] = name
        if lab.version == "22.05":  # its accounting loses a range that is cancelled at once
            eventually(
                lambda: all(accounted(lab, one).keys() == queued(lab, one).keys() for one in arrays)
            )
        if looks_first:
            look(arrays)
        for _ in range(steps):
            time.sleep(1.1)  # two runs that are submitted in one second have the same key
            done = [a_step(draw, array, queued(lab, array)) for array in arrays]
            print(*done, sep="\n")
            shell(lab, done)
            if draw.random() < 0.7:
                look(arrays)
        time.sleep(1.1)
        shell(lab, [f"scancel --state=PENDING {array}" for array in arrays if draw.random() < 0.6])
    finally:
        live = ["squeue", "-h", "-u", USER, "-n", ",".join(arrays.values())]
        eventually(
            lambda: not shell(lab, [f"scancel -Q {' '.join(map(str, arrays))}", " ".join(live)])
        )
    return arrays


def agrees_with_sacct(lab, cluster, readers, arrays):
    def has_caught_up(array):
        tasks = accounted(lab, array)
        is_over = tasks and set(tasks.values()) <= states.ENDED - states.CONTINUED
        return is_over and queued(lab, array).items() <= tasks.items()

    eventually(lambda: all(map(has_caught_up, arrays)))
    read(cluster)
    mails = failures(cluster)
    for array, name in arrays.items():
        tasks = accounted(lab, array)
        counts, size = Counter(tasks.values()), f"{len(tasks)} task{'s' * (len(tasks) != 1)}"
        assert readers.states(cluster.name, array) == counts, array
        assert readers.size(cluster.name, array, name) == size
        for task in sorted(tasks)[::4]:
            assert readers.found(cluster.name, f"{array}_{task}")
        told = [text.partition(" has, ")[2] for text in mails if f"({name})" in text]
        assert told == [f"of {size}, {counts['FAILED']} failed"] * bool(counts["FAILED"])


def follow(lab, cluster, readers, seed, count, steps):
    def look(arrays):
        """Tasks that wait or run are counted once, whatever records they have left behind."""
        before = {array: queued(lab, array) for array in arrays}
        read(cluster)
        for number, (array, tasks) in enumerate(before.items()):
            if tasks == queued(lab, array):
                counts = readers.states(cluster.name, array)
                assert counts["RUNNING"] == Counter(tasks.values())["RUNNING"]
                assert counts.total() <= len(indices(spec_of(seed, number))), array

    arrays = play(lab, seed, count, steps, look)
    agrees_with_sacct(lab, cluster, readers, arrays)
    return arrays


def test_a_random_history_agrees_with_sacct(lab, watch, readers):
    follow(lab, watch(lab), readers, seed=0, count=3, steps=4)


@pytest.fixture(scope="module")
def forgetful(version, worker_id):
    """A lab that purges a job two seconds after its end."""
    with Lab(f"{version}-arrays{worker_id}").started() as lab:
        yield reconfigure(lab, MinJobAge="2")


@pytest.mark.long
@pytest.mark.parametrize("by_rest", [False, True])
@pytest.mark.parametrize("seed", [1, 2])
def test_long_histories_agree_with_sacct(lab, watch, readers, seed, by_rest):
    follow(lab, watch(lab, by_rest=by_rest), readers, seed + 10 * by_rest, count=7, steps=12)


@pytest.mark.long
@pytest.mark.parametrize("by_rest", [False, True])
def test_histories_with_purged_tasks_agree_with_sacct(forgetful, watch, readers, by_rest):
    follow(forgetful, watch(forgetful, by_rest=by_rest), readers, 20 + by_rest, count=7, steps=25)


@pytest.mark.long
@pytest.mark.parametrize("is_purged", [False, True])
def test_arrays_that_ended_unwatched_agree_with_sacct(request, version, watch, readers, is_purged):
    lab = request.getfixturevalue("forgetful" if is_purged else "lab")
    arrays = play(lab, 30 + is_purged, count=7, steps=10, look=lambda arrays: None)
    eventually(lambda: not is_purged or not lab.run("squeue", "-h", "-t", "all"), 150)
    agrees_with_sacct(lab, watch(lab), readers, arrays)


@pytest.mark.long
def test_without_accounting_no_task_that_was_seen_is_lost(version, worker_id, watch, readers):
    with Lab(f"{version}-unaccounted{worker_id}").started() as lab:
        reconfigure(lab, MinJobAge="2", **NO_ACCOUNTING)
        cluster, sizes = watch(lab), {}

        def look(arrays):
            read(cluster)
            for array, name in arrays.items():
                size = readers.size("lab", array, name)
                assert size == sizes.setdefault(array, size), array

        # Once an array is cancelled before it began, squeue no longer shows that it was one.
        arrays = play(lab, 40, count=7, steps=15, look=look, looks_first=True)
        eventually(lambda: not lab.run("squeue", "-h", "-t", "all"), 150)
        look(arrays)
        assert all(size.startswith("at least") for size in sizes.values())
