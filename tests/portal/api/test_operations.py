import io
import json
import zipfile
from dataclasses import replace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from launcher.models import Run, Sweep, Upload
from launcher.results import baselines
from portal.models import Token
from queues.models import Action
from queues.scheduler.records import LimitRecord
from tests.support.api import Api
from tests.support.pages import Page

KEY = {"Idempotency-Key": "build 7"}


@pytest.fixture
def busy(slurm, collect):
    slurm.add_node("n1", gpus=4)
    slurm.add_node("n2", gpus=4, model="a100", state="DOWN", reason="fan")
    slurm.add_job(job_id=1, on="n1", gpu_indices=[0, 2])
    slurm.add_job(job_id=2, user="omar", reason="Resources")
    slurm.add_reservation("later", "n1", starts_in_h=50, users=("root",))
    budget = LimitRecord(name="GrpTRESMins", resource="cpu", value=600, used=90.5)
    slurm.add_account("ml", limits=(budget,))
    collect()


@pytest.mark.parametrize("kind", ["nodes", "partitions", "reservations", "allocations", "jobs"])
def test_it_has_the_json_of_the_command(api, busy, show, kind):
    path = "/jobs" if kind == "jobs" else f"/clusters/alpha/{kind}"
    one, other = (sorted(rows, key=json.dumps) for rows in (api.items(path), show(kind)))
    assert one == other != []


def test_fit_and_why_have_the_json_of_their_commands(api, busy, command):
    fit = json.loads(command("fit", "--gpus", "h100:2", "--mem", "64 GB", "--json"))
    assert api.items("/fit", gpus="H100:2", mem="64 GB") == fit
    assert (fit[0]["partition"], fit[0]["nodes"]) == ("main", ["n1"])
    why, printed = api.get("/clusters/alpha/jobs/2/why"), json.loads(command("why", "2", "--json"))
    assert (why.keys(), why["explanation"]) == (printed.keys(), printed["explanation"])


def test_a_clusters_classes_add_up(api, busy):
    alpha = api.get("/clusters/alpha")
    assert api.items("/clusters") == [alpha]
    used = {m: {k: n for k, n in counts.items() if n} for m, counts in alpha["gpus"].items()}
    assert used == {"h100": {"allocated": 2, "usable": 2}, "a100": {"down": 4}}
    assert (sum(alpha["cpus"].values()), alpha["jobs"]) == (64, {"running": 1, "waiting": 1})
    (budget,) = api.items("/clusters/alpha/budgets")
    assert (budget["allocated"], budget["unit"]) == (10, "CPU-hours")


def test_it_takes_the_filters_of_the_pages(api, busy):
    def ids(**query):
        return [job["job_id"] for job in api.items("/jobs", **query)]

    assert (ids(), ids(sort="-id"), ids(mine="true")) == ([1, 2], [2, 1], [1])
    assert {one["account"] for one in api.items("/clusters/alpha/allocations", account="ML")} == {
        "ml"
    }
    assert ids(state="Waiting") == ids(user="OMAR") == [2]
    assert api.items("/clusters/alpha/nodes", state="out") == [api.get("/clusters/alpha/nodes/n2")]


@pytest.mark.parametrize("path", ["/jobs", "/clusters/alpha/nodes"])
def test_pages_lead_to_each_other_and_end(api, slurm, collect, path):
    for number in range(5):
        slurm.add_node(f"n{number}")
        (slurm.add_past_job if number % 2 else slurm.add_job)()
    collect()
    seen, url = [], f"{path}?per_page=2"
    while url:
        page = api.get(url.rpartition("/api/v1")[2])
        seen, url = seen + page["items"], page["next"]
    assert (seen, page["count"]) == (api.items(path), 5)
    assert api.get(path, page=9) == {"items": [], "count": 5, "next": None}


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/jobs?stat=running", 422, "stat: There is no such parameter. Use: mine, cluster, state"),
        ("/jobs?state=sleepy", 422, "state: There is no “sleepy”"),
        ("/jobs?per_page=5000", 422, "per_page: Input should be less than or equal to 1000."),
        ("/jobs?user=a&user=b", 422, "user: It is given twice."),
        ("/jobs?page=3000", 422, "A list ends at 200,000 jobs"),
        ("/fit?mem=lots", 422, "mem: "),
        ("/runs?state=fine", 422, "state: "),
        (f"/runs/{10**30}", 422, "run_id: "),
        ("/clusters/beta/nodes", 404, "no such thing"),
        ("/clusters/alpha/jobs/77", 404, "no such thing"),
        ("/nowhere", 404, "no such thing"),
    ],
)
def test_a_mistake_is_named(api, busy, path, status, words):
    assert words in api.get(path, status)["detail"]


def test_a_wrong_method_or_body_is_named(api, busy):
    assert api.post("/jobs", 405)["detail"] == "This route takes only GET."
    assert "is not JSON" in api.post("/sweeps", 400, "template: custom")["detail"]


@pytest.mark.parametrize("path", ["/sweeps?dry_run=1", "/clusters/alpha/jobs/1/cancel?whole=1"])
def test_an_unknown_parameter_changes_nothing(api, busy, path):
    assert "no such parameter" in api.post(path, 422, {"template": "custom"})["detail"]
    assert (Sweep.objects.count(), Action.objects.count()) == (0, 0)


@pytest.mark.parametrize("path", ["/api/v1/jobs", "/metrics"])
def test_a_proxys_password_is_not_taken_for_a_token(web, cluster, path):
    basic = {"Authorization": "Basic aW5lczpwdw=="}
    assert [one.get(path, headers=basic).status_code for one in (web, Client())] == [200, 401]


def test_a_token_is_shown_once_kept_hashed_and_can_be_revoked(web, client, cluster):
    page = Page(web.post("/profile/tokens/", {"name": "CI", "scope": "read", "days": "7"}))
    secret = page.text("#secret")
    assert secret not in str(Token.objects.values()) + web.get("/profile/tokens/").text
    bearer = {"Authorization": f"bearer {secret}"}
    assert web.get("/api/v1/clusters", headers=bearer).status_code == 200
    assert Token.objects.get().used_at
    web.post("/profile/tokens/", {"revoke": Token.objects.get().pk})
    refused = web.get("/api/v1/clusters", headers=bearer)  # though the browser is logged in
    assert (refused.status_code, refused["WWW-Authenticate"]) == (401, "Bearer")


def test_a_bad_form_keeps_what_was_typed(web, cluster):
    page = Page(web.post("/profile/tokens/", {"name": "CI", "scope": "read", "days": "999"}))
    assert (page.attributes("#id_name", "value"), len(page.all(".error"))) == (["CI"], 1)
    assert not Token.objects.exists()


def test_a_token_expires(api, wait):
    wait(days=29)
    api.get("/clusters")
    wait(days=1)
    assert "expired" in api.get("/clusters", 401)["detail"]


def test_only_a_token_for_writing_changes_anything(owner, web, busy):
    for scope in ("read", "metrics"):
        Api(owner, scope).post("/sweeps", 403, {"template": "custom"})
    Api(owner, "metrics").get("/clusters", 403)
    assert web.get("/api/v1/clusters").status_code == 200
    assert web.post("/api/v1/clusters/alpha/jobs/1/cancel").status_code == 401
    assert not Sweep.objects.exists()


def test_the_command_makes_a_token(command, client, cluster):
    secret = command("token", "CI", "--days", "2").strip()
    assert client.get("/api/v1/jobs", headers={"Authorization": f"Bearer {secret}"}).json() == {
        "items": [],
        "count": 0,
        "next": None,
    }


def test_a_job_is_cancelled_through_a_worker(api, busy, slurm, workers):
    with workers():
        action = api.post("/clusters/alpha/jobs/1/cancel", 202)
    assert (api.get(f"/actions/{action['id']}")["state"], slurm.acted) == ("done", ["cancel 1"])
    assert "only your own" in api.post("/clusters/alpha/jobs/2/cancel", 403)["detail"]


def test_a_sweep_from_request_to_results(api, busy, tick, end, owner):
    asked = {"template": "Custom", "repeats": 2, "parameters": {"cpus-per-task": [1, "2"]}}
    plan = api.post("/sweeps/preview", 200, asked)
    assert (plan["run_count"], "#SBATCH" in plan["script"], Sweep.objects.count()) == (4, True, 0)

    def measured(answer):
        sweep = api.post("/sweeps", 201, asked)
        assert (sweep["runs"], sweep["finished_at"]) == ({"planned": 4}, None)
        tick()
        end(f"answer: {answer}")
        tick()
        return api.get(f"/sweeps/{sweep['id']}")

    first = measured(100)
    assert (first["runs"], first["open_run_count"]) == ({"succeeded": 4}, 0)
    assert first["state"] == "finished"
    run = api.items("/runs", sweep=first["id"], state="succeeded")[0]
    assert "answer: 100" in api.get(f"/runs/{run['id']}/log")["text"]
    baselines.pin(owner, Sweep.objects.get())
    result, _ = api.items(f"/sweeps/{measured(50)['id']}/results")
    assert (result["label"], result["figures"]) == ("cpus per task 1", {"answer": 50})
    assert (result["change"]["share"], result["change"]["is_regression"]) == (-0.5, True)


def test_the_same_key_submits_once_whatever_has_changed_since(api, busy, slurm, collect):
    first = api.post("/sweeps", 201, {"template": "custom"}, **KEY)
    slurm.all_partitions["main"] = replace(slurm.all_partitions["main"], root_only=True)
    collect()
    assert api.post("/sweeps", 200, {"template": "custom", "title": ""}, **KEY) == first
    assert "another request" in api.post("/sweeps", 409, {"template": "fio"}, **KEY)["detail"]
    assert Run.objects.count() == 1


@pytest.mark.parametrize(
    ("asked", "field", "words"),
    [
        ({"template": "custon"}, "template", "Did you mean custom?"),
        ({"parameters": {"node": 2}}, "parameters", "Did you mean nodes?"),
        ({"parameters": {"time": "soon"}}, "time", "soon"),
        ({"parameters": {"nodes": 99}}, "", "99"),
        ({"partition": "other"}, "partition", "cannot use other"),
        ({"cluster": "beta"}, "cluster", "cannot use beta"),
        ({"repeats": 0}, "repeats", "between 1 and"),
        ({"retries": True}, "retries", "should be a valid integer"),
        ({"repeat": 3}, "repeat", "no such key"),
        ({"parameters": {"nodes": 1, "Nodes": 2}}, "nodes", "given twice"),
        ({"parameters": {"nodes": None}}, "parameters.nodes", "valid string or a valid integer"),
        ({"gpu_model": 3}, "gpu_model", "a valid string or a valid list."),
    ],
)
def test_a_bad_sweep_is_refused_by_field(api, busy, asked, field, words):
    errors = api.post("/sweeps", 422, {"template": "custom", **asked})["errors"]
    assert words in errors[field][0]
    assert not Sweep.objects.exists()


def test_sweeps_and_runs_are_cancelled(api, busy, tick, slurm):
    sweep = api.post("/sweeps", 201, {"template": "custom", "repeats": 3, "concurrency": 1})
    tick()
    last = api.items("/runs")[-1]
    assert api.post(f"/runs/{last['id']}/cancel", 202)["state"] == "cancelled"
    api.post(f"/sweeps/{sweep['id']}/cancel", 202)
    tick()
    tick()
    assert api.get(f"/sweeps/{sweep['id']}")["runs"] == {"cancelled": 3}
    assert len(slurm.submissions) == 1


def test_the_same_files_are_one_upload_and_reach_the_job(api, busy, tick, slurm):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("top/data.txt", "42")

    def send(name, data):
        return api.client.post("/api/v1/uploads", {"files": SimpleUploadedFile(name, data)})

    first, again = (send("f.zip", packed.getvalue()).json() for _ in range(2))
    assert (first, Upload.objects.count()) == (again, 1)
    assert "damaged" in send("f.zip", b"no zip").json()["detail"]
    api.post("/sweeps", 201, {"template": "custom", "parameters": {"files": first["id"]}})
    tick()
    assert ("data.txt", b"42") in [(f.path, f.data) for f in slurm.submissions[0].files]


def test_the_reference_needs_nothing_from_elsewhere(web, cluster):
    page = Page(web.get("/api/v1/docs"))
    files = page.attributes("script[src]", "src") + page.attributes("link", "href")
    assert {web.get(path).status_code for path in files} == {200}
