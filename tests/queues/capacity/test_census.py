import pytest

from queues.collector import cycle
from queues.snapshot import census
from tests.scale.cluster import Generated
from tests.support.fake import now


def contents(found):
    return [
        (
            name,
            one.node.digest,
            [(p.job.job_id, p.job.state, p.gpu_indices) for p in one.placements],
        )
        for name, one in found.tenancies.items()
    ], {pk: job.digest for pk, job in found.jobs.items()}


def afresh(cluster):
    census.forget()
    return census.of(cluster)


@pytest.mark.parametrize("looks_every", [1, 4])
def test_one_that_has_kept_up_equals_one_read_afresh(add_cluster, looks_every):
    cluster = add_cluster("big", Generated(40, now()))
    for number in range(9):
        cycle.collect(cluster, ("jobs", "nodes", "placements"))
        if number % looks_every == 0:
            kept_up = contents(census.of(cluster))
    assert len(kept_up[1]) > 40
    assert kept_up == contents(afresh(cluster))


def test_a_node_that_has_not_changed_is_not_read_again(slurm, cluster, collect):
    slurm.add_node("n1")
    slurm.add_node("n2")
    collect()
    before = census.of(cluster).tenancies
    slurm.add_job(on="n2")
    collect()
    after = census.of(cluster).tenancies
    assert [after[name] is before[name] for name in ("n1", "n2")] == [True, False]
    assert not before["n2"].placements  # a page that is still being made keeps its collection


def test_nodes_come_and_go_in_their_order_and_find_their_jobs(slurm, cluster, collect):
    for name in ("n1", "n2", "n10"):
        slurm.add_node(name)
    job, hidden = slurm.add_job(on="n2"), slurm.all_nodes.pop("n2")
    collect()
    assert list(census.of(cluster).tenancies) == ["n1", "n10"]
    slurm.all_nodes["n2"] = hidden
    del slurm.all_nodes["n1"]
    collect()
    found = census.of(cluster).tenancies
    assert list(found) == ["n2", "n10"]
    assert [one.job.job_id for one in found["n2"].placements] == [job.job_id]


def test_a_placement_that_comes_late_is_taken_up(slurm, cluster):
    slurm.add_node("n1", gpus=1)
    slurm.add_job(on="n1", gpu_indices=[0])
    cycle.collect(cluster, ("jobs", "nodes"))
    assert not census.of(cluster).tenancies["n1"].placements
    cycle.collect(cluster, ("placements",))
    assert census.of(cluster).tenancies["n1"].placements[0].gpu_indices == (0,)
