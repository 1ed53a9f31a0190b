"""Two real clusters are told apart, and a cluster's history survives what is changed around it."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
from django.core.management import CommandError

from queues.access import acting
from queues.backends.settings import ClusterSettings
from queues.collector.history_settings import HistorySettings
from queues.models import Cluster, Job
from queues.scheduler.backend import NotConnected
from tests.support.lab import Lab
from tests.support.machine import eventually


@pytest.fixture
def declare(settings, db, instance, command):
    """Makes this the only cluster of the configuration, and collects it."""

    def declaring(lab, user="alice", name="alpha"):
        options = {"ssh": f"{user}@lab", "ssh_config": str(lab.ssh_config)}
        options["runtime_dir"] = instance.runtime_dir
        settings.CLUSTERS = {name: ClusterSettings(name, "ssh", options=options)}
        return command("collect")

    return declaring


def finish_a_job(lab):
    job_id = lab.submit("alice", "-J", "history", body="true")
    eventually(lambda: "COMPLETED" in lab.run("sacct", "-nXj", str(job_id), "-o", "state"))
    return job_id


def stored():
    return set(Job.objects.values_list("cluster__name", "job_id", "submitted_at"))


def test_a_moved_controller_is_the_same_cluster_and_its_twin_is_not(version, lab, declare, owner):
    with Lab(f"{version}-testtwin").started() as twin:
        finish_a_job(twin)
        declare(twin)
        before = stored()
        conf = twin.state / "etc" / "slurm" / "slurm.conf"
        twin.tool("stop", "slurmctld")
        conf.write_text(conf.read_text().replace("Host=head(", "Host=moved("))
        with (twin.state / "etc" / "hosts").open("a") as hosts:
            hosts.write("127.0.0.1 moved\n")
        start = "setsid --fork setpriv --reuid slurm --regid slurm --clear-groups slurmctld -D"
        twin.run("unshare", "--uts", "bash", "-c", f"hostname moved && {start} &>/dev/null")
        eventually(lambda: "UP" in twin.run("sh", "-c", "scontrol ping || true"))
        declare(twin)
        assert Cluster.objects.get().slurm_identity.hosts == ("moved",)

    with pytest.raises(CommandError):
        declare(lab)
    assert stored() == before
    cluster = Cluster.objects.get()
    assert "does not have the jobs" in cluster.mismatch
    cluster.mismatch = ""  # as for a worker that is ahead of the collector
    with pytest.raises(NotConnected, match="another cluster"):
        acting.backend_for(owner, cluster, "alice").submit(None)


def test_collect_names_the_new_clustername_and_its_command_settles_it(version, lab, instance):
    instance.configure(lab.over_ssh("alice")).output("collect")
    jobs = instance.show("jobs")
    with Lab(f"{version}-testother").started(cluster_name="other") as other:
        refused = instance.configure(other.over_ssh("alice")).command("collect")
        assert refused.returncode == 1
        assert re.search("ClusterName=lab.*ClusterName=other", refused.stderr)
        instance.output(*re.search("`nodeglass (.*?)`", refused.stderr)[1].split())
        assert "nodes and 0 jobs" in instance.output("collect")
    assert [job["job_id"] for job in instance.show("jobs", "lab-old")] == [
        job["job_id"] for job in jobs
    ]


def test_history_survives_a_rename_another_login_a_wrong_clock_and_a_slip(
    lab, declare, settings, wait, monkeypatch
):
    finish_a_job(lab)
    declare(lab)
    # The lab's controller lists ended jobs for a day; others let them go after five minutes.
    backend = settings.CLUSTERS["alpha"].backend
    jobs = type(backend).jobs

    def without_ended(self, known=(), *filters):
        reading = jobs(self, (), *filters)
        records = [job for job in reading.records if not job.ended_at]
        return replace(reading, records=records, digests=())

    monkeypatch.setattr(type(backend), "jobs", without_ended)
    declare(lab, name="beta")
    history = Job.objects.filter(cluster__name="beta", user="alice").exclude(left_queue_at=None)
    before = set(history.values_list("pk"))
    assert before
    assert Cluster.objects.count() == 1

    wait(hours=3)
    declare(lab, "bob", "beta")
    for days in (1000, -1000):
        wait(days=days)
        declare(lab, name="beta")
    settings.HISTORY = HistorySettings(False, timedelta(hours=2), timedelta(hours=2))
    assert "not in force" in declare(lab, name="beta")
    assert set(history.values_list("pk")) >= before
