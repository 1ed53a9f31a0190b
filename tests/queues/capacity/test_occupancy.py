from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from queues.access.identities import Identity
from queues.access.permissions import Access
from queues.capacity import totals
from queues.capacity.classes import Resource, Status
from queues.capacity.details import node_details
from queues.capacity.occupancy import Occupancy
from queues.web.maps.tiles import PARTS, Tiles


@pytest.fixture
def occupancy(cluster, collect):
    def make():
        collect()
        return Occupancy.of(Access(cluster, Identity("ines")))

    return make


@pytest.fixture
def uses(occupancy):
    return lambda: [cell.status for one in node_details(occupancy()) for _, cell in one.gpus]


def test_gpus_are_mine_others_suspended_or_usable(slurm, uses):
    slurm.add_node("n1", gpus=4)
    slurm.add_job(on="n1", gpu_indices=[0])
    slurm.add_job(on="n1", gpu_indices=[1], user="bob")
    slurm.add_job(on="n1", gpu_indices=[2], state="SUSPENDED")
    assert uses() == [Status.MINE, Status.OTHERS, Status.SUSPENDED, Status.USABLE]


def test_a_gpu_whose_job_is_hidden_is_others(slurm, uses):
    slurm.add_node("n1", gpus=1)
    slurm.add_job(on="n1", gpu_indices=[0])
    slurm.all_jobs.clear()
    assert uses() == [Status.OTHERS]


def test_a_job_cannot_hold_a_gpu_that_its_node_calls_idle(slurm, uses):
    slurm.add_node("n1", gpus=1)
    slurm.add_job(on="n1", gpu_indices=[0])
    slurm.add_node("n1", gpus=1)
    assert uses() == [Status.USABLE]


@pytest.mark.parametrize(
    ("node", "use"),
    [
        ({"cpus_allocated": 32}, Status.STRANDED),
        ({"memory_allocated_mib": 262144}, Status.STRANDED),
        ({"flags": ("PLANNED",)}, Status.PLANNED),
        ({"flags": ("CLOUD", "POWERED_DOWN")}, Status.POWERED_DOWN),
        ({"flags": ("CLOUD", "POWERING_DOWN")}, Status.POWERED_DOWN),
        ({"flags": ("DRAIN",)}, Status.DRAINING),
        ({"flags": ("DRAIN", "POWERED_DOWN")}, Status.DRAINING),
        ({"flags": ("NOT_RESPONDING",)}, Status.DOWN),
        ({"state": "DOWN", "flags": ("DRAIN",)}, Status.DOWN),
        ({"flags": ("RESERVED",)}, Status.RESERVED),
        ({"partitions": ()}, Status.DRAINING),
    ],
)
def test_an_idle_gpu_is_usable_only_if_nothing_is_in_the_way(slurm, uses, node, use):
    slurm.add_node("n1", gpus=1, **node)
    assert uses() == [use]


@pytest.mark.parametrize(("user", "use"), [("ines", Status.USABLE), ("bob", Status.RESERVED)])
def test_a_reservation_that_i_may_use_is_usable_for_me(slurm, uses, user, use):
    slurm.add_node("n1", gpus=1, flags=("RESERVED",))
    slurm.add_reservation("r", "n1", users=(user,))
    assert uses() == [use]


@pytest.mark.parametrize(("qos", "use"), [("normal", Status.USABLE), ("vip", Status.RESERVED)])
def test_a_reservation_for_a_qos_is_for_those_who_have_it(slurm, uses, qos, use):
    slurm.add_node("n1", gpus=1, flags=("RESERVED",))
    slurm.add_reservation("r", "n1", qos=(qos,))
    assert uses() == [use]


def test_maintenance_overrides_my_reservation(slurm, uses):
    slurm.add_node("n1", gpus=1, flags=("MAINTENANCE", "RESERVED"))
    slurm.add_reservation("r", "n1", users=("ines",))
    slurm.add_reservation("work", "n1", users=("root",), flags=("MAINT",))
    assert uses() == [Status.RESERVED]


def test_a_node_whose_partitions_bar_me_is_not_usable(slurm, uses):
    slurm.add_partition("main", allow_accounts=("bio",))
    slurm.add_node("n1", gpus=1)
    assert uses() == [Status.RESERVED]


def test_one_partition_that_is_open_to_me_is_enough(slurm, uses):
    slurm.add_partition("bio", allow_accounts=("bio",))
    slurm.add_node("n1", gpus=1, partitions=("bio", "main"))
    assert uses() == [Status.USABLE]


@pytest.mark.parametrize("full", [{"cpus_allocated": 32}, {"memory_allocated_mib": 262144}])
def test_a_full_node_strands_only_its_own_gpus(slurm, uses, full):
    slurm.add_node("n1", gpus=1, state="MIXED", **full)
    slurm.add_node("n2", gpus=1, state="MIXED", cpus_allocated=1)
    assert uses() == [Status.STRANDED, Status.USABLE]


def test_where_jobs_claim_more_cpus_than_are_busy_mine_count_first(slurm, occupancy):
    slurm.add_node("n1")
    slurm.add_job(on="n1", cpus=24, user="bob")
    slurm.add_job(on="n1", cpus=24)
    assert totals.by_class(occupancy(), Resource.CPU).classes == [
        (Status.MINE, 24),
        (Status.OTHERS, 8),
    ]


def test_where_jobs_claim_more_memory_than_is_busy_suspended_ones_count_last(slurm, occupancy):
    slurm.add_node("n1")
    slurm.add_job(on="n1", user="ines", state="SUSPENDED", memory_mib=200_000)
    slurm.add_job(on="n1", user="bob", memory_mib=200_000)
    counts = totals.cluster_capacity(occupancy().access).memory.counts
    assert +counts == {Status.OTHERS: 200_000, Status.SUSPENDED: 62_144}


def test_a_gpu_that_a_suspended_job_shares_with_a_running_one_is_the_latters(slurm, uses):
    slurm.add_node("n1", gpus=1)
    slurm.add_job(on="n1", gpu_indices=[0], user="bob")
    slurm.add_job(on="n1", gpu_indices=[0], state="SUSPENDED")
    assert uses() == [Status.OTHERS]


def test_nodes_are_in_natural_order(slurm, occupancy):
    for name in ("n10", "n9", "m1"):
        slurm.add_node(name)
    assert [one.node.name for one in node_details(occupancy())] == ["m1", "n9", "n10"]


FLAGS = ["DRAIN", "RESERVED", "MAINTENANCE", "PLANNED", "POWERED_DOWN", "NOT_RESPONDING", "NEW"]
NODES = st.fixed_dictionaries(
    {
        "gpus": st.integers(0, 8),
        "state": st.sampled_from(["IDLE", "MIXED", "DOWN", "FUTURE"]),
        "flags": st.sets(st.sampled_from(FLAGS), max_size=2).map(
            lambda flags: tuple(sorted(flags))
        ),
        "partitions": st.sampled_from([(), ("main",), ("main", "second")]),
    }
)
JOBS = st.fixed_dictionaries(
    {
        "gpu_indices": st.sets(st.integers(0, 7), max_size=4).map(sorted),
        "user": st.sampled_from(["ines", "bob"]),
        "state": st.sampled_from(["RUNNING", "SUSPENDED", "COMPLETED"]),
        "cpus": st.integers(1, 40),
        "memory_mib": st.sampled_from([8192, 200_000]),
    }
)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(NODES, st.lists(JOBS, max_size=3)), max_size=5))
def test_the_classes_partition_the_total(slurm, occupancy, nodes):
    slurm.all_nodes.clear()
    slurm.all_jobs.clear()
    slurm.add_partition("second")
    for number, (node, jobs) in enumerate(nodes):
        slurm.add_node(f"n{number}", **node)
        for job in jobs:
            slurm.add_job(on=f"n{number}", **job)
    seen = occupancy()
    gpus = [gpu for node in slurm.all_nodes.values() for gpu in node.gpus]
    counts = totals.by_class(seen, Resource.GPU).counts
    assert counts.total() == len(gpus)
    busy = counts[Status.MINE] + counts[Status.OTHERS] + counts[Status.SUSPENDED]
    assert busy == sum(gpu.use == "allocated" for gpu in gpus)
    assert sum(one.total for _, one in totals.gpus_by_model(seen)) == len(gpus)
    assert totals.by_class(seen, Resource.CPU).total == 32 * len(nodes)
    assert totals.by_class(seen, Resource.MEMORY).total == 262144 * len(nodes)
    details = node_details(seen)
    for resource in Resource:  # Totals skip most jobs, and must still agree with the cells.
        drawn = sum((one.totals(resource).counts for one in details), Counter())
        assert drawn == +totals.by_class(seen, resource).counts
        assert all(segment.amount > 0 for one in details for segment in one.segments[resource])
        # Viewers share what anyone sees, and move only their own part of it.
        shared, mine = seen.for_anyone.amounts(resource), seen.own_amounts(resource)
        tiles = Tiles.of(seen, shared).with_mine(mine, shared.sum(axis=0))
        for row, one in enumerate(details):
            own = one.totals(resource)
            assert totals.Totals.of(shared[:, row]).with_mine(mine[row]) == own
            assert (tiles.mine[row] > 0) == (own.mine > 0 and not one.is_out_of_service)
            assert tiles.busy[row] < PARTS or not own.usable
    assert totals.cluster_capacity(seen.access) == totals.capacity(seen)
    for one in details:
        if one.idle_status == Status.USABLE:
            assert one.node.condition.schedulable
            assert one.node.cpus_free
