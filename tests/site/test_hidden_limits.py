"""Under PrivateData, Fit uses every limit that Slurm would show, and tells no more than it."""

import re
from dataclasses import replace
from urllib.parse import quote

import pytest

from queues.models import UnixUser
from queues.scheduler.records import LicenseRecord, LimitRecord, QosRecord


@pytest.fixture(autouse=True)
def capped(cluster, slurm):
    """Account ml may have 20 CPUs. alice has 12 of them, and bob asks."""
    slurm.add_node("n1", cpus=64)
    cap = LimitRecord(name="GrpTRES", resource="cpu", value=20, used=12)
    slurm.associations[0] = replace(slurm.associations[0], limits=(cap,))
    slurm.add_job(on="n1", user="alice", cpus=12, licenses="ansys:8", qos="normal")


@pytest.fixture
def fit(as_):
    def asking(line):
        (option,) = as_("bob").get(f"/api/v1/fit?sbatch={quote(line)}").json()["items"]
        return option

    return lambda line: asking(f"--mem=1G {line}")


def test_a_cap_that_sacctmgr_shows_is_shown_and_applied(fit, make_private, as_):
    make_private("usage")
    assert fit("-c 24")["explanation"] == "Account ml allows 20 CPUs at once, and this asks for 24."
    assert (fit("-c 8")["verdict"], fit("-c 10")["verdict"]) == ("now", "later")
    assert "CPUs at once" in as_("bob").visit("/clusters/alpha/allocations/").text("main")


@pytest.mark.parametrize("in_accounting", [(), ("users",)])
def test_a_hidden_use_says_only_whether_it_holds_the_job(fit, slurm, make_private, in_accounting):
    make_private("usage", "jobs")
    slurm.private_in_accounting = in_accounting
    held = fit("-c 10")
    assert (fit("-c 8")["verdict"], held["verdict"]) == ("now", "unknown")
    assert "hidden from you" in held["explanation"]
    assert re.findall(r"\d+", held["explanation"]) == ([] if in_accounting else ["20"])
    assert held["near_misses"] == []
    assert ("20 CPUs" in fit("-c 24")["explanation"]) == (not in_accounting)


@pytest.mark.parametrize("own_job", [False, True])
def test_what_hidden_jobs_hold_breaks_no_page(fit, slurm, make_private, as_, own_job):
    make_private("jobs")
    slurm.all_licenses = [LicenseRecord(name="ansys", total=10, free=2)]
    limits = [
        LimitRecord(name=name, resource=resource, value=value, used=value)
        for name, resource, value in [
            ("GrpTRES", "node", 1),
            ("GrpTRES", "license/ansys", 8),
            ("GrpTRESRunMins", "cpu", 9999),
            ("GrpJobs", "", 1),
        ]
    ]
    slurm.qos[0] = QosRecord(name="normal", limits=tuple(limits))
    if own_job:
        job = slurm.add_job(user="bob", licenses="ansys:5", reason="Licenses", qos="normal")
        assert "2 of 10 are free" in as_("bob").visit(f"/clusters/alpha/jobs/{job.job_id}/").text(
            "main"
        )
    option = fit("-L ansys:5 -t 10")
    assert option["verdict"] == "unknown"
    assert "It needs 5 ansys licences, and 2 of 10 are free." in option["explanation"]
    assert option["explanation"].count("jobs that you cannot see") == len(limits)


def test_an_admin_without_a_unix_user_is_told_that_no_limit_was_applied(as_):
    dana = as_("dana")
    UnixUser.objects.filter(person=dana.user).delete()
    (option,) = dana.get("/api/v1/fit?sbatch=--mem=1G").json()["items"]
    assert "no account limits, and you cannot submit it" in option["notes"][0]
