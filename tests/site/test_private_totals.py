"""Under PrivateData, what a person is shown does not depend on what Slurm hides from them."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from queues.scheduler.records import LimitRecord
from tests.site.test_routes import ROUTES
from tests.support.fake import now

API = ("clusters", "jobs?who=all", "fit?gpus=2", "clusters/alpha/jobs/1/why")
OF_A_CLUSTER = ("nodes", "partitions", "allocations", "budgets")
QUERY = "who=all&budgets=all&members=ml&gpus=2&q=ml&cluster=alpha"


@pytest.mark.parametrize("sees_limits", [True, False])
def test_nothing_that_bob_is_shown_changes_with_the_jobs_and_use_of_another_member(
    cluster, slurm, as_, make_private, monkeypatch, sees_limits
):
    moment = now() + timedelta(seconds=1)
    monkeypatch.setattr(timezone, "now", lambda: moment)
    make_private("jobs", "usage")
    if sees_limits:  # as sacctmgr shows them
        unused = LimitRecord(name="GrpTRESMins", resource="cpu", value=6000, used=0)
        slurm.associations[0] = replace(slurm.associations[0], limits=(unused,))
    else:
        slurm.private_in_accounting = ("users",)
    slurm.add_node("n1", gpus=4)
    slurm.add_job(job_id=1, user="bob", gpus=2, reason="Priority", qos="normal", priority=1)
    slurm.add_past_job(user="bob")
    days = {"first_day": moment.date() - timedelta(9), "last_day": moment.date() + timedelta(99)}
    grant = cluster.grants.create(account="ml", hours=100, resource="cpu", **days)
    paths = [
        f"{reverse(name, args=route[0])}?{QUERY}"
        for name, route in ROUTES.items()
        if len(route) == 2 and "bob" in route[1] and set(route[0]) <= {"alpha", "n1", "main"}
    ]
    paths += [f"/clusters/alpha/budgets/grant/{grant.pk}/", "/clusters/alpha/jobs/1/"]
    paths += [f"/benchmarks/custom/?{QUERY}", *(f"/api/v1/{path}" for path in API)]
    paths += [f"/api/v1/clusters/alpha/{kind}" for kind in OF_A_CLUSTER]
    bob, alice = as_("bob"), as_("alice")

    def shown(browser):
        random = r'(data-etag|"draft-key" value)="[^"]*"|\b[0-9a-zA-Z]{32,}\b|[0-9a-f-]{36}'
        texts = (browser.get(path, follow=True).getvalue().decode() for path in paths)
        return {path: re.sub(random, "", text) for path, text in zip(paths, texts, strict=True)}

    before = shown(bob), shown(alice)
    budget = LimitRecord(name="GrpTRESMins", resource="cpu", value=6000, used=5900, committed=50)
    for at, one in enumerate(slurm.associations):
        if one.account == "ml" and one.user != "bob":
            slurm.associations[at] = replace(one, limits=(budget,), raw_usage=99, queued_jobs=7)
    for hours_ago in range(1, 8):
        slurm.add_past_job(hours_ago, user="alice", cpus=64, gpus=2, state="FAILED")
        slurm.add_job(user="alice", gpus=2, reason="Resources", qos="normal", priority=9)
    as_("bob")  # which reads Slurm again
    for path, text in shown(bob).items():
        assert text == before[0][path], path
    assert sum(text != before[1][path] for path, text in shown(alice).items()) > 8
