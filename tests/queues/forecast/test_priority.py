from dataclasses import replace

import pytest

from queues.access.identities import collector_identity
from queues.access.permissions import Access
from queues.backends.slurm.text import priorities
from queues.backends.slurm.text.backend import TextBackend
from queues.forecast import fit, priority
from queues.forecast.cluster_view import ClusterView
from queues.scheduler import sbatch_options
from queues.scheduler.backend import ReadResult
from queues.scheduler.records import AssociationRecord
from queues.scheduler.settings import SchedulingRecord
from tests.support.recordings import VERSIONS, Replay


@pytest.fixture
def sprio(slurm):
    slurm.add_node("n1", partitions=("main", "debug"))
    slurm.add_partition("debug", state="DOWN")

    def printing(*lines):
        slurm.priorities = lambda: priorities.parse("\n".join(lines))

    return printing


def test_the_factors_are_those_that_sprio_prints(slurm, sprio, why, visit):
    job = slurm.add_job(reason="Priority", priority=2040, partition="debug,main", qos="normal")
    sprio(
        f"{job.job_id}|2940|1250|3|0|1000|23|40|-2|0|cpu=1,gres/gpu=625|debug",
        f"{job.job_id}|2030|1250|3|0|100|23|40|-2|10|cpu=1,gres/gpu=625|main",
    )
    assert why(job)["priority_factors"] == {
        "Fair share": 1250,
        "TRES": 626,
        "Partition": 100,
        "Association": 40,
        "Job size": 23,
        "Age": 3,
        "Site": -2,
        "Nice": -10,
    }
    assert "1,250 Fair share" in visit(f"/clusters/alpha/jobs/{job.job_id}/").text("#factors")


def test_without_sprios_word_there_are_no_factors(slurm, sprio, why):
    unread, by_hand = (slurm.add_job(reason="Priority", priority=7) for _ in range(2))
    sprio(f"{by_hand.job_id}|7|0|0|0|0|0|0|0|0||main", "nonsense")
    assert [why(job)["priority_factors"] for job in (unread, by_hand)] == [{}, {}]


@pytest.mark.parametrize("version", VERSIONS)
def test_each_release_prints_factors_that_add_up(version):
    reading = TextBackend(Replay(version)).priorities()
    assert len(reading.records) > 5
    assert not reading.unreadable
    assert all(abs(sum(one.factors) - one.total) <= 4 for one in reading.records)


def test_a_fair_share_has_all_of_sshares_digits():
    rounded = [AssociationRecord(account="ml", user=user, fair_share=0.12) for user in ("a", "b")]
    exact = priorities.with_exact_shares(ReadResult(rounded), "root||||\n  ml|a||0.125000|\n")
    assert [one.fair_share for one in exact.records] == [0.125, 0.12]


@pytest.mark.parametrize(
    ("weights", "flags", "line", "points"),
    [
        ({"fairshare": 10_000}, (), "-n1", 1250),
        ({"fairshare": 10_000}, (), "--nice=50", 1200),
        ({"assoc": 1000}, (), "-n1", 250),
        ({"assoc": 10}, ("NO_NORMAL_ASSOC",), "-n1", 50),
        ({"jobsize": 6400}, (), "-n3", 3500),
        ({"jobsize": 6400}, ("SMALL_RELATIVE_TO_TIME",), "-n3 -t 10", 640),
        ({"cpu": 3200}, (), "-n3", 300),
    ],
)
def test_a_new_job_has_the_priority_that_the_weights_give(
    slurm, cluster, collect, weights, flags, line, points
):
    slurm.add_node("n1", threads_per_core=2)
    slurm.associations[0] = replace(slurm.associations[0], fair_share=0.125, priority=5)
    slurm.add_association("ml", user="bob", priority=20)
    scheduling = SchedulingRecord(priority_weights=(*weights.items(),), priority_flags=flags)
    slurm.about = replace(slurm.about, scheduling=scheduling)
    collect()
    cluster.refresh_from_db()
    view = ClusterView(Access(cluster, collector_identity(cluster)))
    (option,) = fit.ranked([(view, view.viewer)], sbatch_options.read(f"{line} --mem=1G"))
    assert priority.of_new_job(option.candidate) == points
