"""A limit's scope has to select the same jobs in the database and in the snapshot."""

import itertools

from queues.limits.demand import jobs_counted
from queues.limits.descriptions import Quota
from queues.scheduler.records import LimitRecord, QosRecord
from queues.snapshot import store


def test_the_query_and_the_mask_agree(slurm, cluster, collect):
    slurm.qos.append(QosRecord(name="high"))
    slurm.add_partition("fast", qos="high")
    slurm.add_association("ml", partition="fast")
    slurm.add_account("dept")
    slurm.add_account("ml", "dept")
    values = ("ines", "bob"), ("ml", "bio"), ("main", "fast"), ("normal", "high")
    for user, account, partition, qos in itertools.product(*values):
        slurm.add_job(user=user, account=account, partition=partition, qos=qos)
    collect()
    jobs, sizes = store.get(cluster).jobs, set()
    holders = None, *cluster.qos.all(), *cluster.associations.all()
    for holder, name in itertools.product(holders, ("GrpJobs", "MaxJobsPU", "MaxJobsPA")):
        scope = jobs_counted(Quota(LimitRecord(name=name, value=1), "", None, holder), "ines", "ml")
        stored = set(cluster.jobs.filter(scope.q()).values_list("pk", flat=True))
        assert set(jobs.id[scope.mask(jobs)].tolist()) == stored, (holder, name)
        sizes.add(len(stored))
    assert sizes == {0, 2, 4, 6, 8, 12}
