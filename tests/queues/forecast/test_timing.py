"""The search skips most nodes and moments. One that skips none has to agree with it."""

import random
from dataclasses import replace

from queues.access.identities import Identity
from queues.access.permissions import Access
from queues.collector import cycle
from queues.forecast import jobs_ahead
from queues.forecast.answer import UNKNOWN
from queues.forecast.candidates import Candidate
from queues.forecast.cluster_view import ClusterView
from queues.forecast.node_timeline import Capacity, end_of
from queues.forecast.start_estimator import StartEstimator
from queues.models import Job
from queues.scheduler.records import ShapeRecord
from queues.scheduler.sbatch_options import Request
from tests.scale.cluster import Generated
from tests.support.fake import now


def earliest_by_trying_everything(candidate, bookings_on):
    view, needs, duration_s = candidate.view, candidate.needs, candidate.duration_s
    nodes = [view.nodes[row] for row in candidate.pool.available.tolist()]
    ends = {end_of(job, view.now) for job in view.jobs.filter(Job.HOLDING)}
    ends |= {booking.end for node in nodes for booking in bookings_on(node)}
    for at in sorted({view.now, *ends} - {UNKNOWN}):
        offers = {}
        for node in nodes:
            free = view.timeline.capacity(node, at, needs.model)
            for booking in (one for one in bookings_on(node) if one.overlaps(at, duration_s)):
                free = free.less(booking.part or Capacity.of(node.hardware, ""))
            if free.cpus > 0 and (offer := needs.offer(node.hardware, free)):
                offers[node] = offer
        if needs.pack(offers):
            return at
    return UNKNOWN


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
        partition, hours = draw.choice(("h100", "spare")), draw.choice((1, 4, 12, 22))
        request = Request(
            shape=shape, time_s=3600 * hours, partition=partition, account="acct000", qos="normal"
        )
        estimator = StartEstimator(Candidate(view, view.viewer, request))
        plans = jobs_ahead.plans(estimator.candidate, estimator.ahead)
        expected = earliest_by_trying_everything(
            estimator.candidate,
            lambda node, plans=plans: [*view.bookings_on(node), *plans.on(node)],
        )
        assert estimator.answer().start == expected, request
        starts.add(expected)
    assert len(starts) > 15
