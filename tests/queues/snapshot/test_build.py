"""A snapshot says what the database says, whichever earlier snapshot it was built from."""

import math
import random
from collections import Counter
from dataclasses import fields, replace
from datetime import timedelta

import numpy as np
import pytest

from queues.collector import cycle
from queues.collector.sources import SOURCES
from queues.models import Job
from queues.scheduler.hostlist import natural_order
from queues.scheduler.records import UNLIMITED, GpuRecord, PlacementRecord
from queues.snapshot import files, store
from queues.snapshot.build import build
from queues.snapshot.columns import Categorical
from queues.snapshot.tables import GPU_USES
from tests.scale.cluster import Generated
from tests.support.fake import now


def rows_of(table):
    def listed(column):
        if isinstance(column, Categorical):
            assert column.values == sorted(set(column.at(slice(None))), key=str)
            return column.at(slice(None))
        return [None if math.isnan(value) else value for value in column.tolist()]

    columns = {one.name: listed(getattr(table, one.name)) for one in fields(table)}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def contents(snapshot):
    names = ("nodes", "jobs", "placements", "gpus", "holders")
    return {name: rows_of(getattr(snapshot, name)) for name in names}


def assert_rows_are(rows, instances):
    """Compares every column that the model has a field, a property or a time for."""
    assert [row["id"] for row in rows] == [one.pk for one in instances]
    for row, instance in zip(rows, instances, strict=True):
        for name, value in row.items():
            times = [name.removesuffix("_s") + end for end in ("_at", "")]
            times = ["deadline"] if name == "deadline_s" else times  # `deadline_at` is --deadline
            if hasattr(instance, name):
                assert value == getattr(instance, name), name
            elif found := [getattr(instance, one) for one in times if hasattr(instance, one)]:
                assert value == (found[0] and found[0].timestamp()), name


def uses_as_placed(gpus, named):
    left, uses = Counter(gpu.type for gpu in gpus if gpu.is_guessed), [gpu.use for gpu in gpus]
    for gpu in sorted(gpus, key=lambda gpu: gpu.index not in named):
        if gpu.is_guessed or gpu.use == "idle":
            uses[gpu.index] = "allocated" if left[gpu.type] > 0 else "idle"
            left[gpu.type] -= 1
    return uses


def assert_agrees_with_the_database(snapshot, cluster, jobs):
    found = contents(snapshot)
    nodes = sorted(cluster.nodes.all(), key=lambda node: natural_order(node.name))
    jobs = list(jobs.filter(Job.ACTIVE).order_by("-job_id", "pk").prefetch_related("placements"))
    assert_rows_are(found["nodes"], nodes)
    assert_rows_are(found["jobs"], jobs)
    assert [snapshot.jobs.display_id(row) for row in range(len(jobs))] == list(map(str, jobs))
    in_queue_order = sorted(jobs, key=lambda job: (-job.priority, job.job_id, job.pk))
    assert [jobs[row] for row in snapshot.jobs.queue_rank.argsort()] == in_queue_order

    held = [one for job in jobs if job.is_holding for one in job.placements.all()]
    placements, gpus, holders = [], [], []
    for row, node in enumerate(nodes):
        here = sorted((one for one in held if one.node == node.name), key=lambda one: one.pk)
        placements += [(one.pk, row, jobs.index(one.job), one.cpus) for one in here]
        uses = uses_as_placed(node.gpus, {index for one in here for index in one.gpu_indices})
        for gpu in node.gpus:
            holders += [
                (len(gpus), one.pk, jobs.index(one.job), is_shared)
                for one in here
                for is_shared, indices in enumerate((one.gpu_indices, one.shared_gpu_indices))
                if gpu.index in indices
            ]
            gpus.append((row, gpu.type or "", uses[gpu.index]))
    assert [(p["id"], p["node"], p["job"], p["cpus"]) for p in found["placements"]] == placements
    assert [(g["node"], g["model"], GPU_USES[g["use"]]) for g in found["gpus"]] == gpus
    assert [
        (h["gpu"], placements[h["placement"]][0], h["job"], h["is_shared"])
        for h in found["holders"]
    ] == holders


class Changes:
    """Does at random what happens on a cluster, including all that bypasses a job's digest."""

    def __init__(self, slurm, seed):
        self.slurm, self.draw = slurm, random.Random(seed)
        self.array_id = slurm.add_job(
            display_id="101_[0-50]", array_job_id=101, task_count=51
        ).job_id
        slurm.about = replace(slurm.about, accounts_for_gpus=bool(seed % 2))

    def node(self):
        draw, name = self.draw, f"n{self.draw.choice([1, 2, 9, 10, 11])}"
        if draw.random() < 0.2:
            self.slurm.all_nodes.pop(name, None)
            return
        self.slurm.add_node(name, flags=draw.choice([(), ("DRAIN",)]), reason_at=self.time())
        kinds = [{}, {"use": "shared"}, {"use": "allocated"}]
        kinds += 2 * [{"use": "allocated", "is_guessed": True}]
        gpus = tuple(
            GpuRecord(index=index, type=draw.choice(["h100", "h100", None]), **draw.choice(kinds))
            for index in range(draw.choice([0, 4, 6]))
        )
        self.slurm.all_nodes[name] = replace(self.slurm.all_nodes[name], gpus=gpus)

    def time(self):
        return self.draw.choice([None, now() - timedelta(seconds=self.draw.randrange(9999))])

    def submit(self):
        pick = self.draw.choice
        self.slurm.add_job(
            user=pick(["ines", "bob", "Éva"]),
            name=pick(["", "a", "B\n"]),
            memory_mib=pick([None, 0, 10]),
            time_limit_s=pick([None, UNLIMITED, 60]),
            reason=pick(["Priority", "DependencyNeverSatisfied"]),
        )

    def some_job(self):
        return self.draw.choice([*self.slurm.all_jobs])

    def start(self):
        draw, job_id = self.draw, self.some_job()
        if job_id == self.array_id:
            job_id = self.slurm.add_task(job_id, draw.randrange(9), task_count=1).job_id
        state, nodes = draw.choice(["RUNNING", "SUSPENDED"]), draw.sample(["n1", "n2", "n10"], 2)
        times = {"started_at": self.time(), "ends_by": self.time(), "ended_at": None}
        self.slurm.change_job(job_id, state=state, nodelist=",".join(nodes), **times)
        self.slurm.placed[job_id] = [
            PlacementRecord(
                node=node,
                cpus=draw.randrange(9),
                memory_mib=1,
                gpu_indices=tuple(draw.sample(range(6), 2)),
                shared_gpu_indices=tuple(draw.sample(range(6), 1)),
            )
            for node in nodes[: draw.randrange(3)]
        ]

    def end(self):
        if (job_id := self.some_job()) != self.array_id:
            self.slurm.forget_job(job_id, state="COMPLETED", ended_at=now())

    def end_a_task_unseen(self):
        self.slurm.add_task(self.array_id, self.draw.randrange(50), past=True, hours_ago=0)

    def requeue(self):
        self.slurm.requeue(self.some_job())

    def make_some(self):
        kinds = [self.node, self.submit, self.start] * 2
        for change in self.draw.choices(
            [*kinds, self.end, self.end_a_task_unseen, self.requeue], k=4
        ):
            change()


@pytest.mark.parametrize(("seed", "accounts_for_gpus"), [(0, True), (1, False)])
def test_it_follows_random_collections(slurm, cluster, collect, seed, accounts_for_gpus):
    slurm.about = replace(slurm.about, accounts_for_gpus=accounts_for_gpus)
    changes, earlier = Changes(slurm, seed), [None]
    in_the_snapshot = [name for name, source in SOURCES.items() if source.changes_snapshot]
    collect()
    for _ in range(25):
        changes.make_some()
        cycle.collect(cluster, changes.draw.sample(in_the_snapshot, 4))
        published = files.read(cluster.pk, cluster.live_revision)
        assert_agrees_with_the_database(published, cluster, cluster.jobs)
        assert contents(build(cluster, 0, changes.draw.choice(earlier))) == contents(published)
        earlier.append(published)

        is_shown = np.array([changes.draw.random() < 0.5 for _ in published.jobs.id], bool)
        shown = cluster.jobs.filter(pk__in=published.jobs.id[is_shown].tolist())
        assert_agrees_with_the_database(published.restrict(is_shown), cluster, shown)
    assert any(len(one.holders) for one in earlier[1:])


def test_it_follows_a_busy_cluster(add_cluster):
    cluster = add_cluster("big", Generated(40, now()))
    for _ in range(4):
        cycle.collect(
            cluster, ("settings", "partitions", "jobs", "nodes", "placements", "verdicts")
        )
    assert len(store.get(cluster).jobs) > 300
    assert_agrees_with_the_database(store.get(cluster), cluster, cluster.jobs)


@pytest.mark.parametrize(
    "change",
    [
        {"priority": 7},
        {"stuck_on": "limit"},
        {"task_count": 3},
        {"gpus": 8},
        {"family": 5},
        {"array_job_id": 90},
        {"name": "other", "digest": 0},
    ],
)
def test_it_follows_what_is_written_without_a_new_digest(slurm, cluster, collect, change):
    slurm.add_job()
    collect()
    cluster.jobs.update(**change)
    assert_agrees_with_the_database(build(cluster, 0, store.get(cluster)), cluster, cluster.jobs)


def test_rows_whose_digest_is_the_same_are_not_read_again(slurm, cluster, collect):
    slurm.add_node("n1")
    slurm.add_job(name="collected")
    collect()
    cluster.jobs.update(name="changed")
    cluster.nodes.update(state="DOWN")
    snapshot = build(cluster, 0, store.get(cluster))
    assert (snapshot.jobs.name[0], snapshot.nodes.state[0]) == ("collected", "IDLE")


def test_without_nodes_it_tells_nothing_of_them(slurm, cluster, collect):
    slurm.add_node("n1", gpus=1)
    slurm.add_job(on="n1", gpu_indices=[0])
    collect()
    found = contents(store.get(cluster).restrict(np.array([True]), with_nodes=False))
    assert {name for name, rows in found.items() if rows} == {"jobs"}
