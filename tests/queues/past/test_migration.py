"""What the migration notes of the jobs that an earlier release stored."""

from importlib import import_module

from django.apps import apps

from queues.models import Job, JobNode
from queues.scheduler import hostlist


def test_stored_jobs_get_their_nodes_and_their_suspensions_are_looked_up(slurm, collect):
    nodelist = "a[08-11,20],login,r[1-2]n[9-10]"
    slurm.add_past_job(nodelist=nodelist, node_count=10)
    slurm.add_past_job(name="suspended", ran_s=300)
    collect()
    JobNode.objects.all().delete()
    Job.objects.update(is_suspension_in_doubt=False)
    import_module("queues.migrations.0025_look_back_at_stored_jobs").complete(apps, None)
    assert sorted(one.node for one in JobNode.objects.all()) == sorted(hostlist.expand(nodelist))
    assert Job.objects.get(is_suspension_in_doubt=True).name == "suspended"
