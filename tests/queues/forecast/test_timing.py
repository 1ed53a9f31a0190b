"""The search skips most nodes and moments. One that skips none has to agree with it."""

import random
from dataclasses import replace

from queues.access.identities import Identity
from queues.access.permissions import Access
from queues.collector import cycle
from queues.forecast.answer import UNKNOWN
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView
from queues.forecast.node_steps import end_of
from queues.forecast.start_estimator import StartEstimator
from queues.models import Job
from queues.scheduler.records import ShapeRecord
from queues.scheduler.sbatch_options import Request
from tests.scale.cluster import Generated
from tests.support.fake import now


def allocate_by_trying_every_node(candidate, bookings_on, at):
    view, needs, offers = candidate.view, candidate.needs, {}
    for node in map(view.nodes.__getitem__, sorted(candidate.pool.available.tolist())):
        free = view.timeline.capacity(node, at, needs)
        for booking in (one for one in bookings_on(node) if one.overlaps(at, candidate.duration_s)):
            free = free.less(booking.part or needs.whole(node.hardware))
        if free.cpus > 0 and (offer := needs.offer(node.hardware, free)):
            offers[node] = offer
    return candidate.selection.pack(offers)


def earliest_by_trying_every_moment(candidate, bookings_on):
    view = candidate.view
    ends = {end_of(job, view.now) for job in view.jobs.filter(Job.HOLDING)}
    ends |= {one.end for row in range(len(view.nodes)) for one in bookings_on(view.nodes[row])}
    moments = sorted({view.now, *ends} - {UNKNOWN})
    fitting = (at for at in moments if allocate_by_trying_every_node(candidate, bookings_on, at))
    return next(fitting, UNKNOWN)


def test_the_start_is_the_first_moment_with_room(add_cluster):
    draw, slurm = random.Random(5), Generated(40, now())
    slurm.describe()
    slurm.add_reservation("course", "n[00000-00012]", 3, 5, users=("others",))
    slurm.add_reservation("soon", "n[00000-00039]", 20, 2, flags=("MAINT",), users=("root",))
    cluster = add_cluster("big", slurm)
    cycle.collect(cluster)
    view, starts = ClusterView(Access(cluster, Identity("u0001"))), set()
    for _ in range(120):
        nodes = draw.choice((1, 1, 2, 5, 12))
        shape = ShapeRecord(
            min_nodes=nodes, max_nodes=nodes, memory_mib=1024 * draw.choice((8, 600))
        )
        shape = replace(shape, gpus=draw.choice((0, 1, 4, 8)), exclusive=draw.random() < 0.15)
        if draw.random() < 0.3:
            shape = replace(shape, gpus=draw.choice((3, 20, 60)), gpus_per="job", max_nodes=None)
            shape = replace(shape, tasks=draw.choice((None, 30, 300)))
        partition, hours = draw.choice(("h100", "spare")), draw.choice((1, 4, 12, 22))
        request = Request(
            shape=shape, time_s=3600 * hours, partition=partition, account="acct000", qos="normal"
        )
        estimator = StartEstimator(Candidate(view, view.viewer, request))
        search = estimator.with_queue
        expected = earliest_by_trying_every_moment(estimator.candidate, search.bookings)
        assert search.earliest(view.now).at == expected, request
        for at in (view.now, view.now + 8 * 3600):
            everywhere = allocate_by_trying_every_node(estimator.candidate, search.bookings, at)
            assert search.at(at) == everywhere, request
        starts.add(expected)
    assert len(starts) > 15
