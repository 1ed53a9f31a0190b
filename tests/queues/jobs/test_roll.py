import random

import pytest
from django.db import connection
from django.db.models import Q
from django.test.utils import CaptureQueriesContext

from queues.capacity import summaries
from queues.collector import cycle
from queues.forecast.pending_queue import COMPETING
from queues.jobs import paging
from queues.jobs.columns import COLUMNS
from queues.jobs.paging import Order, Selection
from queues.models import Job
from queues.snapshot import roll
from tests.scale.cluster import Generated
from tests.support.fake import FakeSlurm, now

LIVE = ("jobs", "nodes", "placements")


@pytest.fixture
def big(add_cluster):
    cluster = add_cluster("big", Generated(40, now()))
    for _ in range(4):  # so that some have ended
        cycle.collect(cluster, LIVE)
    return cluster


def contents(cluster):
    found = roll.among(cluster.jobs.all(), [cluster])
    return {name: found.values(name) for name in roll.FIELDS}


@pytest.mark.parametrize("looks_every", [1, 4])
def test_one_that_has_kept_up_equals_one_read_afresh(big, looks_every):
    for number in range(9):
        cycle.collect(big, LIVE)
        if number % looks_every == 0:
            kept_up = contents(big)
    roll.forget()
    assert len(kept_up["id"]) > 300
    assert kept_up == contents(big)


def test_it_finds_what_the_database_finds(big):
    draw, one = random.Random(1), big.jobs.filter(Job.HOLDING).earliest("pk")
    conditions = [
        *(
            Q(user=one.user),
            Q(account__in=[one.account, "none"]),
            Q(partition="h100"),
            Q(pk__in=()),
        ),
        *(Q(name_key__in=[one.name_key]), Q(name__icontains=one.name[:3].upper()), Q(gpus__gt=2)),
        *(Q(array_job_id=None), Q(job_id=one.job_id), ~Q(stuck_on=""), Q(reservation__gt="")),
        *(Job.HOLDING, Job.WAITING, COMPETING, Q(cluster=big), Q(user="nobody")),
    ]
    sizes = set()
    for _ in range(150):
        a, b, c = draw.sample(conditions, 3)
        jobs = big.jobs.filter(draw.choice([a, a & b, a | b, (a | b) & c, a & ~b]))
        expected = jobs.filter(Job.ACTIVE).order_by("-job_id").values_list("pk", flat=True)
        assert roll.among(jobs, [big]).values("id") == list(expected)
        sizes.add(len(expected))
    assert len(sizes) > 20


def test_pages_are_in_the_order_of_the_spreadsheet(big):
    sorts = [sign + key for key, column in COLUMNS.items() if column.sort for sign in ("", "-")]
    jobs = Selection.of(big.jobs.all(), [big])
    assert jobs.ended.exists()
    for order in map(Order, ("", *sorts)):
        pages = (paging.page_of(jobs, order, "id", number, 150) for number in "123")
        listed = [pk for page in pages for pk in page.rows]
        exported = [job.pk for job in paging.every(jobs, order)]
        if order.sort.endswith("elapsed"):  # the clock moves on between the two
            listed, exported = listed[:3], exported[:3]
        assert listed == exported, order


def test_it_counts_as_the_collector_does(big):
    counted = summaries.queue(roll.among(big.jobs.all(), [big]))
    assert counted == summaries.stored_queue(big)
    assert min(counted.values()) > 50


def test_a_new_priority_is_taken_up_without_reading_the_job(slurm, cluster, collect):
    job = slurm.add_job(priority=5)
    collect()
    contents(cluster)
    Job.objects.filter(job_id=job.job_id).update(priority=9)
    cycle.collect(cluster, ("nodes",))
    with CaptureQueriesContext(connection) as queries:
        assert contents(cluster)["priority"] == [9]
    assert len(queries) == 1


def test_a_collection_of_one_cluster_leaves_the_jobs_of_another(slurm, cluster, add_cluster):
    other = add_cluster("beta", theirs := FakeSlurm())
    slurm.add_job(name="here")
    theirs.add_job(name="there")
    for one in (cluster, other):
        cycle.collect(one, LIVE)
        contents(one)
    slurm.all_jobs.clear()
    for _ in range(2):
        cycle.collect(cluster, LIVE)
    assert (contents(cluster)["name"], contents(other)["name"]) == ([], ["there"])


def test_the_collector_keeps_none(big):
    cycle.collect(big)
    with CaptureQueriesContext(connection) as queries:
        contents(big)
    assert len(queries) > 1
