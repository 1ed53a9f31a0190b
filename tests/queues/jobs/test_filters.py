"""The snapshot and the database must select the same jobs, and put them in the same order."""

import random
from datetime import timedelta

import pytest

from queues.access import visibility
from queues.access.identities import Identity
from queues.access.permissions import Access
from queues.collector import cycle
from queues.jobs import job_list, search_index
from queues.jobs.filters import STATES, JobFilter
from queues.jobs.job_list import JobList
from queues.jobs.sorting import Order
from queues.models import Cluster, Job, Phase
from queues.scheduler import states
from queues.scheduler.records import PRIVATE_KINDS, UNLIMITED
from queues.snapshot import store
from queues.web.jobs.columns import COLUMNS
from tests.support.fake import FakeSlurm, now

USERS = ("ines", "Ines", "émile", "ÉMILE", "a_b", "axb", "İpek", "100%")
ACCOUNTS = ("", "ml", "ML", "größe", "GRÖSSE", "m_")
NAMES = (
    *("", "train", "TRAIN-2", "Zebra", "_z", "50%", "5x0", "a_b", "a\\b", "ines", "105", "a b"),
    *("Über", "über-all", "İstanbul", "\N{KELVIN SIGN}elvin", "ΟΔΟΣ", "日本語", "😀", "\uff5e"),
)
PARTS = ("%", "_", "\\", "ÜBER", "i̇", "kel", "ς", "5", "a_b", "本", "TRAIN", "nothing")
IDS = ("105", "130", "7", "7_1", "7_5", "8_2", "7_[4-9]", "300", "300+1", "9999999999")
PARTITIONS = ("main", "gpu", "gpu,main", "gpu_2,gpu", "Main", "gpu%")
NODES = ("n1", "n2", "gone")
RESERVATIONS = ("", "", "course", "Course")


def add_jobs(slurm, draw):
    pick, began = draw.choice, now()

    def fields(*allowed):
        state = pick(allowed)
        submitted_at = began - timedelta(days=pick((2, 3, 4)))
        found = {
            "state": state,
            "submitted_at": submitted_at,
            "name": pick(NAMES),
            "user": pick(USERS),
            "account": pick(ACCOUNTS),
            "partition": pick(PARTITIONS),
            "qos": pick(("", "high", "Low")),
            "reservation": pick(RESERVATIONS),
            "gpus": pick((None, 0, 1, 8)),
            "cpus": pick((1, 2, 64)),
            "memory_mib": pick((None, 0, 1024)),
            "node_count": pick((1, 1, 2)),
            "priority": pick((0, 1, 2**32 - 2)),
            "time_limit_s": pick((None, 60, 86400, UNLIMITED)),
        }
        if state in states.WAITING:
            return found
        # Run times are far from the time since any start, so the clock cannot reorder them.
        found["started_at"] = submitted_at + timedelta(hours=pick((1, 2)))
        found["ran_s"] = pick((None, 0, 600, 10**7))
        if state in states.HOLDING:
            return found | {"ends_by": pick((None, began + timedelta(hours=pick((1, 2)))))}
        ended_at = began - timedelta(minutes=pick((5, 30, 600)))
        return found | {"ended_at": ended_at, "exit_code": pick((None, 0, 1, 137))}

    for name in NODES:
        slurm.add_node(name, cpus=10_000)
    for _ in range(25):
        slurm.add_job(**fields("PENDING", "PENDING", "REQUEUE_HOLD"))
        slurm.add_job(**fields("COMPLETED", "FAILED"), nodelist=pick(NODES))  # still in the queue
        slurm.add_past_job(**fields("COMPLETED", "CANCELLED", "TIMEOUT"), nodelist=pick(NODES))
        running = fields("RUNNING", "RUNNING", "SUSPENDED", "COMPLETING")
        job = slurm.add_job(on=pick(NODES), **running | {"memory_mib": 1})
        slurm.change_job(job.job_id, memory_mib=running["memory_mib"])
    for array in (7, 8):
        own = {"user": pick(USERS)}
        slurm.add_task(array, 1, past=True, **fields("FAILED") | own)
        slurm.add_task(array, 2, **fields("RUNNING") | own)
        slurm.add_task(array, "[4-9]", job_id=array, task_count=6, **fields("PENDING") | own)
    for offset in (0, 1):
        part = fields("PENDING") | {"user": "ines", "display_id": f"300+{offset}"}
        slurm.add_job(job_id=300 + offset, het_job_id=300, **part)


@pytest.fixture
def clusters(add_cluster):
    draw = random.Random(1)
    for name in ("alpha", "Beta"):
        cluster = add_cluster(name, slurm := FakeSlurm())
        add_jobs(slurm, draw)
        cycle.collect(cluster)
        del slurm.all_nodes["gone"]
        cycle.collect(cluster, ["nodes"])
        cluster.jobs.filter(Job.WAITING, cpus=2).update(stuck_on="size", digest=0)
        cycle.new_revision(cluster)
        cycle.publish(cluster)
    return list(Cluster.objects.all())


def draw_filter(draw):
    choices = {
        "user": (*USERS, "a%"),
        "account": ACCOUNTS,
        "partition": ("main", "gpu", "gpu_2", "Main", "gpu%", "g"),
        "reservation": RESERVATIONS,
        "node": (*NODES, "N1"),
        "array": (7, 8, 300),
        "state": (*STATES, "stuck", "running", "waiting"),
        "name_part": (*PARTS, "a b"),
        "words": [*((word,) for word in PARTS + IDS + USERS), ("TRAIN", "ines"), ("a", "b")],
        "ended_since": [now() - timedelta(minutes=minutes) for minutes in (10, 60)],
    }
    names = draw.sample(sorted(choices), draw.choice((1, 1, 1, 2, 2, 3)))
    return JobFilter(**{name: draw.choice(choices[name]) for name in names})


def draw_access(draw, cluster):
    me = Identity(
        user=draw.choice(("", *USERS)),
        coordinates=frozenset(draw.sample(ACCOUNTS[1:], draw.choice((0, 1, 2)))),
        private=draw.choice((PRIVATE_KINDS, frozenset(), *map(frozenset, (["jobs"], ["nodes"])))),
        sees_all=draw.random() < 0.2,
    )
    return Access(cluster, me)


def live_pks(jobs):
    return set(jobs.filter(Job.ACTIVE).values_list("pk", flat=True))


@pytest.mark.parametrize("most_names", [1, 5000])
def test_a_filter_masks_what_its_query_selects(clusters, monkeypatch, most_names):
    monkeypatch.setattr(search_index, "_MOST_NAMES", most_names)
    draw, sizes = random.Random(most_names), set()
    for _ in range(250):
        cluster, wanted = draw.choice(clusters), draw_filter(draw)
        snapshot, selected = store.get(cluster), cluster.jobs.filter(wanted.q())
        assert set(snapshot.jobs.id[wanted.mask(snapshot)]) == live_pks(selected), wanted
        ended = cluster.jobs.filter(wanted.ended_q())
        assert set(ended) == set(selected.filter(phase=Phase.OVER)), wanted
        sizes.add(len(live_pks(selected)))
    assert len(sizes) > 15


def test_a_viewer_is_shown_the_same_jobs_by_mask_and_by_query(clusters):
    draw, sizes = random.Random(2), set()
    for _ in range(200):
        access, only_own = draw_access(draw, draw.choice(clusters)), draw.random() < 0.3
        snapshot, mask = visibility.live_jobs(access, only_own=only_own)
        expected = live_pks(visibility.jobs_on(access, only_own=only_own))
        assert set(snapshot.jobs.id[mask]) == expected, access.identity
        restricted = visibility.visible_snapshot(access)
        assert set(restricted.jobs.id) == live_pks(visibility.jobs_on(access))
        assert len(restricted.nodes) == visibility.visible_nodes(access).count()
        sizes.add(len(expected))
    assert len(sizes) > 10


def test_pages_are_in_the_order_of_the_database(clusters, monkeypatch):
    monkeypatch.setattr(job_list, "ENDED_SORTED", 30)
    monkeypatch.setattr(job_list, "_COUNTED", 0)
    draw = random.Random(3)
    keys = {name: column.sort for name, column in COLUMNS.items() if column.sort}
    for name, key in {"": None, **keys}.items():
        for descends in (False, True) if key else (False,):
            order = Order(key, descends, includes_all_history=True)
            everything = JobList([Access(one, Identity()) for one in clusters], order=order)
            some = JobList([draw_access(draw, one) for one in clusters], draw_filter(draw), order)
            for jobs in (everything, some):
                expected = [job.pk for job in jobs]
                for size in (7, 500):  # with a small page, only the first jobs are sorted
                    page = jobs.page(size=size, folded=False)
                    assert page.pks == expected[:size], (name, descends, jobs.filter)


def test_a_list_counts_every_task_that_runs_or_waits(clusters):
    jobs = JobList([Access(one, Identity()) for one in clusters])
    running = Job.objects.filter(state__in=("RUNNING", "SUSPENDED")).count()
    assert jobs.counts == {"running": running, "waiting": 2 * (25 + 2 * 6 + 2)}
