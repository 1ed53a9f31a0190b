"""Every operation of the API, as every role. A new one fails here until it is listed."""

import re
from dataclasses import replace

import pytest
from django.test import Client

from launcher.models import Sweep
from portal.api.root import api
from portal.models import User
from queues.models import Action
from queues.scheduler.records import LimitRecord, QosRecord
from tests.site.test_routes import ALL, SECRET, SEE_BOBS_JOBS, STAFF, bobs  # noqa: F401
from tests.support.api import Api

ACT, WITH_BOB = ALL - {"sam"}, {"bob", *STAFF}
OPERATIONS = {
    **dict.fromkeys(("list_clusters", "get_cluster", "list_nodes", "get_node", "list_jobs"), ALL),
    **dict.fromkeys(("list_partitions", "list_reservations", "list_allocations"), ALL),
    **dict.fromkeys(("list_budgets", "where_it_fits", "list_templates", "get_template"), ALL),
    **dict.fromkeys(("list_sweeps", "list_runs"), ALL),
    **dict.fromkeys(("get_job", "why_it_waits"), SEE_BOBS_JOBS),
    **dict.fromkeys(("get_sweep", "list_results", "get_run"), WITH_BOB),
    **{name: {"bob"} for name in ("get_log", "get_action", "get_submission", "get_check")},
    **{name: {"bob"} for name in ("cancel_job", "cancel_sweep", "cancel_run")},
    **dict.fromkeys(("preview_sweep", "submit_sweep", "upload_files"), ACT),
    **dict.fromkeys(("try_script", "try_sweep", "submit_job", "start_check"), ACT),
}


@pytest.fixture
def ask_all(bobs, slurm, tmp_path):  # noqa: F811
    values = {"cluster": "alpha", "node": "n1", "job_id": 987655, "name": "custom"}
    values |= {
        "sweep_id": bobs["SWEEP"],
        "run_id": bobs["RUN"],
        "check_id": bobs["CHECK"],
        "submission_id": bobs["SUBMISSION"],
        "action_id": Action.objects.get().pk,
    }
    Sweep.objects.update(message="hush", waits_for="hush", refused={"hush": 1})
    (file := tmp_path / "a.txt").write_text("a")
    limit = LimitRecord(name="MaxJobsPU", value=9, used_by=(("bob", 3), ("carol", 1)))
    slurm.qos = [QosRecord(name="normal", limits=(limit,))]

    def asking(client):
        answers = {}
        for path, methods in api.get_openapi_schema()["paths"].items():
            for method, operation in methods.items():
                name = next(n for n in OPERATIONS if operation["operationId"].endswith(n))
                body = ({"template": "custom"}, "application/json") if method == "post" else ()
                body = ({}, "application/json") if name == "try_script" else body
                body = ({"path": "go.sh"}, "application/json") if name == "submit_job" else body
                with file.open() as stream:
                    body = ({"files": stream},) if name == "upload_files" else body
                    answers[name] = getattr(client, method)(path.format(**values), *body)
        return answers

    return asking


@pytest.mark.parametrize("who", sorted(ALL))
def test_each_role_gets_what_it_should(ask_all, as_, who):
    answers = ask_all(Api(as_(who).user, "read" if who == "sam" else "write").client)
    got = {name for name, answer in answers.items() if answer.status_code < 400}
    assert got == {name for name, allowed in OPERATIONS.items() if who in allowed}
    text = "".join(answer.text for answer in answers.values())
    assert bool(re.search(f"{SECRET}|98765[4-7]|bob", text)) == (who != "carol")
    assert ("hush" in text) == (who == "bob")


def test_without_a_token_nothing_is_open(ask_all):
    for client in (Client(), Client(headers={"Authorization": "Bearer nodeglass_guess"})):
        assert {answer.status_code for answer in ask_all(client).values()} == {401}


def test_a_token_follows_its_owners_login(as_, settings):
    program = Api(as_("bob").user)
    User.objects.update(role="support")
    program.post("/sweeps", 403, {"template": "custom"})
    User.objects.update(is_active=False)
    program.get("/jobs", 401)
    User.objects.update(is_active=True)
    program.get("/jobs")
    settings.SITE = replace(settings.SITE, logins={})
    program.get("/jobs", 401)


def test_the_link_of_a_personal_instance_opens_no_site(as_, settings):
    bearer = {"Authorization": f"Bearer {settings.LOGIN_TOKEN}"}
    assert Client().get("/api/v1/jobs", headers=bearer).status_code == 401


def test_one_key_is_each_persons_own(as_, slurm):
    slurm.add_node("n1")
    programs = [Api(as_(name).user) for name in ("alice", "bob")]
    key = {"Idempotency-Key": "1"}
    owners = [one.post("/sweeps", 201, {"template": "custom"}, **key)["owner"] for one in programs]
    assert owners == ["local:alice", "local:bob"]


def test_nobody_revokes_or_makes_anothers_token(as_):
    bob, dana = as_("bob"), as_("dana")
    Api(bob.user)
    as_("carol").send("/profile/tokens/", revoke=bob.user.tokens.get().pk)
    dana.send(f"/admin/people/{bob.user.pk}/view-as/")
    assert dana.send("/profile/tokens/", name="x", scope="read", days=1).status_code == 403
    assert bob.user.tokens.count() == 1
