"""`sbatch --test-only` on real Slurm, also with a site's own submission rules."""

from datetime import UTC, datetime, timedelta

import pytest

from queues.scheduler.backend import BackendError
from tests.support.lab import Lab
from tests.support.machine import eventually

SCRIPT = "#!/bin/bash\n#SBATCH -t 5 -J only-a-test\n"
JOB_SUBMIT = """
function slurm_job_submit(job, partitions, uid)
    if job.comment == nil then
        slurm.log_user("Name a project with --comment.\\nSee <the wiki>.")
        return slurm.ERROR
    end
    slurm.log_user("Short jobs go to debug.")
    job.partition = "debug"
    return slurm.SUCCESS
end
function slurm_job_modify() return slurm.SUCCESS end
"""
CLI_FILTER = """
function slurm_cli_setup_defaults() return slurm.SUCCESS end
function slurm_cli_post_submit() return slurm.SUCCESS end
function slurm_cli_pre_submit(options)
    if options["exclusive"] == "exclusive" then
        slurm.log_error("No whole nodes here.")
        return slurm.ERROR
    end
    return slurm.SUCCESS
end
"""


def test_slurm_answers_and_nothing_is_submitted(lab, tmp_path):
    backend = lab.backend("alice", tmp_path)
    accepted = backend.will_run(SCRIPT, (), 0)
    assert (accepted.is_accepted, accepted.partition, accepted.message) == (True, "cpu", "")
    refused = backend.will_run(SCRIPT, ("--partition=nowhere",), 0)
    assert not refused.is_accepted
    assert "invalid partition specified: nowhere" in refused.message
    assert not backend.will_run("echo", (), 0).is_accepted
    backend.will_run(f"{SCRIPT}#SBATCH hetjob\n#SBATCH -J only-a-test --quiet\n", (), 0)
    backend.will_run(SCRIPT, ("--ntasks=1", ":", "--ntasks=2", "--job-name=only-a-test"), 0)
    deadline = (f"--deadline={datetime.now(UTC) + timedelta(hours=3):%Y-%m-%dT%H:%M}",)
    in_each_zone = [backend.will_run(SCRIPT, deadline, east_s).is_accepted for east_s in (0, 19800)]
    assert in_each_zone == [True, False]  # In Delhi that time has passed.
    backend.disconnect()
    assert not lab.run("squeue", "-h", "-t", "all", "-n", "only-a-test")


def test_a_sites_own_rules_are_noticed_and_quoted(version, tmp_path):
    with Lab(f"{version}-testrules").started() as lab:
        etc = lab.state / "etc" / "slurm"
        with lab.outage("stop"), (etc / "slurm.conf").open("a") as conf:
            (etc / "job_submit.lua").write_text(JOB_SUBMIT)
            (etc / "cli_filter.lua").write_text(CLI_FILTER)
            conf.write("JobSubmitPlugins=logging,lua\nCliFilterPlugins=cli_filter/lua\n")
        eventually(
            lambda: lab.run("sinfo", "-h", "-p", "cpu", "-n", "cpu01", "-o", "%t") == "idle\n"
        )
        backend = lab.backend("alice", tmp_path)
        assert backend.describe().scheduling.submit_plugins == ("job_submit/lua", "cli_filter/lua")
        refused = backend.will_run(SCRIPT, (), 0)
        assert not refused.is_accepted
        assert "Name a project with --comment." in refused.message
        assert "See <the wiki>." in refused.message
        assert "No whole nodes here." in backend.will_run(SCRIPT, ("--exclusive",), 0).message
        moved = backend.will_run(SCRIPT, ("--comment=p1", "--partition=cpu"), 0)
        assert (moved.partition, moved.message) == ("debug", "sbatch: Short jobs go to debug.")
        with lab.outage("stop"), pytest.raises(BackendError, match="Unable to contact"):
            backend.will_run(SCRIPT, (), 0)
        backend.disconnect()
