"""What every backend promises. The recorded ones answer as real Slurm did."""

from collections import Counter
from dataclasses import fields
from datetime import UTC, datetime, timedelta
from functools import partial
from inspect import getsource

import pytest

from queues.backends.demo.backend import DemoBackend
from queues.backends.slurm.combined import CombinedBackend
from queues.scheduler import hostlist, job_ids, states
from queues.scheduler.backend import Backend
from tests.support.fake import FakeSlurm
from tests.support.recordings import VERSIONS
from tests.support.slurmrestd import Replies, backend_on, text_twin


def rest(version, _):
    return backend_on(Replies.of(version))


def demo(folder):
    noon = datetime(2026, 3, 4, 12, tzinfo=UTC).timestamp()
    return DemoBackend(state_dir=folder, run_jobs=False, clock=lambda: noon)


def fake(_):
    slurm = FakeSlurm()
    slurm.add_partition("main", nodelist="n1")
    slurm.add_account("ml")
    slurm.add_node("n1", gpus=2)
    slurm.add_job(on="n1", gpu_indices=[1])
    slurm.add_job()
    slurm.add_past_job()
    slurm.add_past_job(user="omar")
    return slurm


MAKERS = {
    **{f"text-{version}": lambda _, version=version: text_twin(version) for version in VERSIONS},
    **{f"rest-{version}": partial(rest, version) for version in VERSIONS},
    "combined": lambda folder: CombinedBackend(rest("24.11", folder), text_twin("24.11")),
    "demo": demo,
    "fake": fake,
}


@pytest.fixture(scope="module", params=MAKERS)
def backend(request, tmp_path_factory):
    return MAKERS[request.param](tmp_path_factory.mktemp("backend"))


@pytest.fixture(scope="module")
def jobs(backend):
    return whole(backend.jobs())


def whole(reading):
    assert not reading.unreadable
    assert reading.records
    return reading.records


def test_it_has_every_method_of_the_protocol(backend):
    methods = {name: method for name, method in vars(Backend).items() if name[0] != "_"}
    required = {name for name in methods if "\n        return" not in getsource(methods[name])}
    assert {"jobs", "submit"} <= required
    assert [name for name in required if getattr(backend, name).__func__ is methods[name]] == []


def test_it_names_its_version_and_its_user(backend):
    about = backend.describe()
    assert all((about.version, about.login_user, about.has_accounting))


def test_no_node_gives_out_more_than_it_has(backend):
    nodes = whole(backend.nodes())
    assert len({node.name for node in nodes}) == len(nodes)
    for node in nodes:
        assert 0 <= node.cpus_allocated <= node.cpus
        assert 0 <= node.memory_allocated_mib <= node.memory_mib
        assert [gpu.index for gpu in node.gpus] == list(range(len(node.gpus)))
        assert node.flags == tuple(sorted(node.flags))


def test_nodes_and_partitions_name_each_other(backend):
    by_node = {(one.name, name) for one in whole(backend.nodes()) for name in one.partitions}
    partitions = whole(backend.partitions())
    assert by_node == {(n, one.name) for one in partitions for n in hostlist.expand(one.nodelist)}


def test_a_job_has_the_times_of_its_phase_and_no_others(jobs):
    assert len({job.job_id for job in jobs}) == len(jobs)
    for job in jobs:
        assert job.task_count == job_ids.parse(job.display_id).task_count
        assert bool(job.ended_at) == (job.state in states.ENDED)
        assert bool(job.ends_by) == (job.state in states.HOLDING)
        if job.state in states.WAITING:
            assert (job.started_at, job.exit_code, job.ran_s, job.nodelist) == (
                None,
                None,
                None,
                "",
            )


def test_times_are_in_utc(backend, jobs):
    records = (*jobs, *backend.reservations().records, *backend.nodes().records)
    values = [backend.clock(), *(getattr(one, f.name) for one in records for f in fields(one))]
    assert {one.utcoffset() for one in values if isinstance(one, datetime)} == {timedelta()}


def test_placements_add_up_to_their_jobs_and_to_the_busy_gpus(backend, jobs):
    holding = [job for job in jobs if job.state in states.HOLDING]
    placed = backend.placements(holding)
    assert backend.placements([]) == {}
    for job in holding:
        assert [one.node for one in placed[job.job_id]] == hostlist.expand(job.nodelist)
        assert sum(one.cpus for one in placed[job.job_id]) == job.cpus
    held = Counter((p.node, i) for some in placed.values() for p in some for i in p.gpu_indices)
    nodes = whole(backend.nodes())
    assert held == {
        (n.name, gpu.index): 1 for n in nodes for gpu in n.gpus if gpu.use == "allocated"
    }


def test_history_has_only_ended_jobs_and_only_of_the_user_asked_for(backend):
    now, me = backend.clock(), backend.describe().login_user
    everyones, mine = (whole(backend.history(now - timedelta(days=2), now, u)) for u in (None, me))
    assert all(job.state in states.ENDED and job.ended_at for job in everyones)
    assert set(mine) == {job for job in everyones if job.user == me} != set(everyones)


def test_associations_form_a_tree_and_name_only_qos_that_exist(backend):
    associations, qos = map(whole, backend.allocations())
    accounts = {"root", *(one.account for one in associations if not one.user)}
    for one in associations:
        assert {one.account, *one.ancestors} <= accounts
        assert one.ancestors[:1] == (() if one.account == "root" else ("root",))
        assert set(one.qos) <= {known.name for known in qos}
