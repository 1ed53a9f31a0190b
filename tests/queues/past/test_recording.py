"""What the collector saw comes back exactly, from changes that take bounded room."""

import random
from dataclasses import replace
from datetime import timedelta

import pytest
from django.utils import timezone

from queues.collector import cycle
from queues.past import encoding, moment, recording

LIVE = ("reservations", "jobs", "nodes", "placements", "recording")


@pytest.fixture
def read(slurm, cluster, collect, wait):
    """Reads the queue a little later, and returns when that was."""
    for number in range(4):
        slurm.add_node(f"n{number}", gpus=4)
    collect()

    def reading(seconds=15):
        wait(seconds=seconds)
        cycle.collect(cluster, LIVE)
        return timezone.now()

    return reading


def change_something(slurm, draw):
    node = draw.choice(list(slurm.all_nodes.values()))
    idle = [gpu.index for gpu in node.gpus if gpu.use == "idle"]
    match draw.randrange(6):
        case 0 | 1 if idle:
            some = sorted(draw.sample(idle, draw.randint(1, len(idle))))
            slurm.add_job(on=node.name, gpu_indices=some, cpus=1, user=draw.choice("ab"))
        case 2 if slurm.placed:
            slurm.end_job(draw.choice(sorted(slurm.placed)))
        case 3:
            reason = draw.choice(("", "", "fan", "größe\n😀"))
            slurm.change_node(node.name, flags=("DRAIN",) * bool(reason), reason=reason)
        case 4:
            slurm.all_reservations.clear()
            slurm.add_reservation(f"r{draw.randrange(9)}", node.name, users=("root",))


@pytest.mark.parametrize("longest_chain", [1500, 4])
def test_every_moment_comes_back(slurm, cluster, read, show, nodes_at, monkeypatch, longest_chain):
    monkeypatch.setattr(recording, "MAX_RECORDINGS", longest_chain)
    draw, seen = random.Random(longest_chain), []
    for number in range(25):
        change_something(slurm, draw)
        if number % 7 == 0:  # another worker goes on with the chain
            recording._chains.clear()
        seen.append((read(), show("nodes")))
    read()
    for at, nodes in seen:
        assert list(nodes_at(at + timedelta(seconds=5)).values()) == nodes
    chains = cluster.recordings.filter(is_last=True).count()
    assert chains == 1 if longest_chain == 1500 else chains > 3


def stored_bytes(cluster):
    return sum(cluster.recordings.filter(is_last=True).values_list("chain_bytes", flat=True))


def test_only_changes_are_stored(slurm, cluster, read):
    for _ in range(300):
        slurm.add_job(name=str(random.random()))
    read()
    before = stored_bytes(cluster), cluster.recordings.count()
    for job_id in slurm.all_jobs:
        slurm.change_job(job_id, priority=7)
    read()
    assert (stored_bytes(cluster), cluster.recordings.count()) == before
    slurm.add_job()
    read()
    assert 0 < stored_bytes(cluster) - before[0] < 500 < before[0] / 5


def test_the_oldest_go_once_the_room_is_used_up(slurm, cluster, read, settings, monkeypatch):
    settings.HISTORY = replace(settings.HISTORY, rewind_mib=1)
    monkeypatch.setattr(recording, "_BYTES_OF_A_ROW", 100_000)
    times = []
    for _ in range(16):
        slurm.add_job()
        times.append(read())
    cycle.collect(cluster, ["retention"])
    assert 700_000 < stored_bytes(cluster) <= 1 << 20
    assert [moment.at(cluster, at).is_rebuilt for at in (times[0], times[-8])] == [True, False]


def test_nothing_is_recorded_without_room(cluster, read, settings):
    settings.HISTORY = replace(settings.HISTORY, rewind_mib=0)
    read()
    cycle.collect(cluster, ["retention"])
    assert not cluster.recordings.exists()


def test_a_time_in_which_slurm_did_not_answer_is_not_passed_off_as_read(slurm, cluster, read):
    before = read()
    slurm.go_down()
    during = read(seconds=1800)
    slurm.come_back()
    after = read(seconds=1800)
    are_rebuilt = [moment.at(cluster, at).is_rebuilt for at in (before, during, after)]
    assert are_rebuilt == [False, True, False]


def test_a_node_that_slurm_no_longer_has_is_still_in_the_past(slurm, read, nodes_at):
    before = read()
    del slurm.all_nodes["n3"]
    slurm.add_node("new")
    after = read()
    assert list(nodes_at(before)) == ["n0", "n1", "n2", "n3"]
    assert list(nodes_at(after)) == ["n0", "n1", "n2", "new"]


def test_a_chain_that_lacks_a_column_of_today_is_read_but_not_continued(
    slurm, cluster, read, nodes_at, monkeypatch
):
    cluster.recordings.all().delete()
    with monkeypatch.context() as earlier:
        earlier.delitem(encoding.COLUMNS["nodes"], "features")
        job = slurm.add_job(on="n0", gpu_indices=[2])
        at = read()
    recording._chains.clear()
    slurm.end_job(job.job_id)
    read()
    assert [gpu["job_id"] for gpu in nodes_at(at)["n0"]["gpus"]] == [None, None, job.job_id, None]
    assert cluster.recordings.filter(is_last=True).count() == 2
