"""Every route, as every role. A new route fails here until someone has said who may use it."""

import re
import uuid
from dataclasses import replace

import pytest
from django.urls import reverse

from launcher.models import Run, RunOutput, Sweep
from launcher.scripts import submissions
from launcher.scripts.plan import ScriptRequest
from portal.logins import people
from queues.jobs import actions, will_run
from queues.models import Action, AuditEntry, FileRequest, Grant
from queues.scheduler.actions import ActionType
from queues.scheduler.records import LimitRecord
from tests.support.forms import save_settings
from tests.support.pages import every_route

SECRET = "s3cret"
ALL = {"alice", "bob", "carol", "sam", "dana"}
SEE_BOBS_JOBS, STAFF, ADMIN = ALL - {"carol"}, {"sam", "dana"}, {"dana"}
ACT = ALL - {"sam"}
OPEN = {"login", "openid_connect_login", "openid_connect_callback", "admin:login"}
BY_TOKEN = ("api:", "metrics")  # see test_api_routes.py

# The route, its arguments, and who gets more than a refusal. Those marked POST take nothing else.
ROUTES = {
    **dict.fromkeys(("overview", "search", "jobs", "job_csv", "profile"), ((), ALL)),
    **dict.fromkeys(("sweeps", "compare", "import_logs", "fit"), ((), ALL)),
    **dict.fromkeys(("map", "nodes", "partitions", "reservations"), (("alpha",), ALL)),
    **dict.fromkeys(("allocations", "trends"), (("alpha",), ALL)),
    "node": (("alpha", "n1"), ALL),
    "partition": (("alpha", "main"), ALL),
    "reservation": (("alpha", "r"), ALL),
    "new_sweep": (("node-check",), ALL),
    "new_survey": (("node-check",), ALL),
    **dict.fromkeys(("password", "tokens", "notifications"), ((), ALL)),
    "metrics": ((), STAFF),
    "job": (("alpha", 987654), SEE_BOBS_JOBS),
    "budget": (("alpha", "account/ml/cpu"), {"alice", *STAFF}),
    "run": (("RUN",), {"bob", *STAFF}),
    "sweep": (("SWEEP",), {"bob", *STAFF}),
    "sweep_history": (("MEASURED",), {"bob", *STAFF}),
    "new_suite_run": (("acceptance",), ALL),
    **dict.fromkeys(("suite_run", "suite_run_report"), (("SUITE",), {"bob", *STAFF})),
    **dict.fromkeys(("results_csv", "results_json", "results_report"), ((), {"bob", *STAFF})),
    "results_zip": ((), {"bob"}),
    "run_log": (("RUN",), {"bob"}),
    "check": (("CHECK",), {"bob"}),
    "confirm": ((), {"bob", *ADMIN}),
    "will_run": (("TEST",), {"bob"}),
    "answers": (("BATCH",), {"bob"}),
    "wall": (("alpha",), ALL),
    "job_nodes": (("alpha", 987654), SEE_BOBS_JOBS),
    "adjust_job": (("alpha", 987654), ADMIN),
    **dict.fromkeys(("account", "account_csv"), (("alpha", "ml"), {"alice", *STAFF})),
    **dict.fromkeys(("today", "capacity", "capacity_csv"), ((), STAFF)),
    **dict.fromkeys(("maintenance", "delete_maintenance"), (("alpha",), ADMIN)),
    "select_nodes": (("alpha",), ADMIN, "POST"),
    "change_nodes": (("alpha", "drain"), ADMIN),
    "change_node": (("alpha", "drain", "n1"), ADMIN),
    **dict.fromkeys(("use", "use_csv", "outages", "health", "audit", "people"), ((), STAFF)),
    **dict.fromkeys(("idle", "stuck", "all_tokens"), ((), STAFF)),
    "change_job": (("alpha", 987655), {"bob"}),
    **{name: (("alpha", 987654), {"bob"}) for name in ("signal_job", "job_script", "run_again")},
    "submit": ((), ALL),
    **dict.fromkeys(("submit_script", "files", "edit_file"), (("alpha",), ACT)),
    **dict.fromkeys(("search_file", "first_error", "download", "image"), (("alpha",), ACT)),
    "submission": (("SUBMISSION",), {"bob"}),
    "pin_script": (("SUBMISSION",), {"bob"}, "POST"),
    "look_now": (("alpha", 987654), {"bob"}, "POST"),
    "message_owner": (("alpha", 987654), ADMIN),
    "ask_slurm": (("alpha",), ACT, "POST"),
    "refresh": (("alpha",), ALL, "POST"),
    "stop_viewing": ((), ALL, "POST"),
    "logout": ((), ALL, "POST"),
    "change_run": (("RUN",), {"bob"}, "POST"),
    "change_sweep": (("SWEEP",), {"bob"}, "POST"),
    "sweep_settings": (("SWEEP",), {"bob"}, "POST"),
    "change_suite_run": (("SUITE",), {"bob"}, "POST"),
    "make_key": (("alpha",), set(), "POST"),  # this cluster uses sudo
    "unlock": (("BOB",), ADMIN, "POST"),
    "view_as": (("BOB",), ADMIN, "POST"),
}


def any_url(pattern):
    filled = re.sub(r"<uuid:\w+>", str(uuid.uuid4()), pattern.replace("^", "").rstrip("$"))
    return re.sub(
        r"<[^>]+>", "1", re.sub(r"\(\?P<\w+>([\w|]*)[^)]*\)", lambda m: m[1].split("|")[0], filled)
    )


def test_every_route_is_known():
    ours = {name for name, _ in every_route() if not name.startswith(("admin:", "api:"))}
    assert ours - OPEN == set(ROUTES)


@pytest.mark.parametrize("personal", [True, False])
def test_without_a_login_nothing_else_is_open(stranger, settings, personal):
    settings.PERSONAL = personal
    for name, pattern in every_route():
        if name not in OPEN and not name.startswith(BY_TOKEN):
            url, browser = any_url(pattern), stranger()
            for response in (browser.get(url), browser.post(url)):
                assert "/login/" in response.url, url
            assert browser.get(url, headers={"HX-Request": "true"}).status_code == 401


@pytest.fixture
def bobs(cluster, slurm, as_, make_private):
    """Under PrivateData=jobs,usage, bob has jobs of every kind, a run and an action."""
    make_private("jobs", "usage")
    slurm.add_node("n1", gpus=4)
    slurm.add_reservation("r", "n1", starts_in_h=5, users=("root",))
    slurm.add_reservation("m", "n1", starts_in_h=50, users=("root",), flags=("MAINT",))
    budget = LimitRecord(name="GrpTRESMins", resource="cpu", value=600, used=60)
    slurm.associations[0] = replace(slurm.associations[0], limits=(budget,))
    his = {"user": "bob", "name": SECRET, "reservation": "r", "directory": f"/{SECRET}"}
    slurm.add_job(job_id=987654, on="n1", gpu_indices=[0, 1], **his)
    slurm.add_task(987655, "[1-9]", job_id=987655, task_count=9, **his)
    slurm.add_past_job(job_id=987656, **his)
    slurm.add_job(job_id=1, user="carol", account="physics", on="n1", gpu_indices=[2])
    slurm.unreadable["jobs"] = {"987657": f"{SECRET} is not a time"}
    bob = as_("bob").user
    job, batch = cluster.jobs.get(job_id=987654), uuid.uuid4()
    actions.create(bob, batch, ActionType.CANCEL, [actions.Target(job)])
    as_("bob").post(
        "/benchmarks/custom/", {"action": "submit", "title": SECRET, "variables": "KEY=hush"}
    )
    run = Run.objects.get()
    run.change(message="hush", remarks="hush", figures={"answer": 1})
    RunOutput.objects.create(
        run=run, log="hush", script="hush", lines=["hush"], notes=["hush"], files={"a": "hush"}
    )
    as_("bob").post("/benchmarks/custom/", {"action": "check", "variables": "KEY=hush"})
    check = Run.objects.get(sweep__is_check=True)
    RunOutput.objects.create(run=check, log="nodeglass: bad hush\n")
    suite = {"action": "submit", "title": SECRET, "nodelist": "n1", "tests": "1"}
    as_("bob").post("/suites/acceptance/", suite)
    measured = Run.objects.exclude(sweep__suite=None).first()
    measured.change(state="succeeded", figures={"cpu_all_mb_s": 1}, remarks="hush")
    RunOutput.objects.create(run=measured, script="hush")
    test, _ = will_run.ask(bob, will_run.Question(cluster, "hush", ()))
    ids = {"RUN": run.pk, "SWEEP": run.sweep_id, "BATCH": batch, "BOB": bob.pk, "JOB": job.pk}
    asked = ScriptRequest(path=f"/{SECRET}/hush", folder=f"/{SECRET}")
    submission, _ = submissions.create(bob, cluster, asked, "key", 0)
    ids |= {"MEASURED": measured.sweep_id, "SUITE": measured.sweep.suite_id}
    return ids | {"TEST": test.pk, "SUBMISSION": submission.pk, "CHECK": check.sweep_id}


def ask(browser, name, bobs, query="", **headers):
    arguments, _, *method = ROUTES[name]
    url = reverse(name, args=[bobs.get(one, one) for one in arguments])
    if name == "confirm":
        query = f"verb=cancel&job={bobs['JOB']}"
    if name == "delete_maintenance":
        query = "reservation=m"
    if name.startswith(("results", "compare")):
        query += f"&sweep={bobs['SWEEP']}"
    if method:
        response = browser.post(
            f"{url}?{query}", {"action": "cancel", "setting": "QOS=high"}, headers=headers
        )
    else:
        response = browser.get(f"{url}?{query}", headers=headers)
    return response, response.getvalue().decode(errors="replace") + response.get("Location", "")


@pytest.mark.parametrize("who", sorted(ALL))
def test_each_role_gets_what_it_should(bobs, as_, who):
    browser, got = as_(who), set()
    for name in ROUTES:
        browser.logout()  # some routes change the session
        browser.force_login(browser.user, people.BACKEND)
        status = ask(browser, name, bobs)[0].status_code
        if status < 400 or (status == 409 and name in ("download", "image")):  # no worker answers
            got.add(name)
    assert got == {name for name, (_, allowed, *_) in ROUTES.items() if who in allowed}


@pytest.mark.parametrize("who", sorted(ALL))
def test_only_an_admin_gets_into_djangos_admin(as_, who):
    browser = as_(who)
    urls = [any_url(pattern) for name, pattern in every_route() if name.startswith("admin:")]
    assert len(urls) > 10
    assert any(browser.get(url, follow=True).status_code == 200 for url in urls) == (who == "dana")


# A job id must stand alone, since pages hold the Unix time, which can have the same digits.
OF_BOB = re.compile(rf"{SECRET}|(?<!\d)98765[4-7](?!\d)|bob")
QUERIES = [
    "",
    "who=all&budgets=all&members=ml&q=s3c&colour=account&mode=cpu",
    "who=all&q=98765&mode=memory&colour=time&ahead=6h",
    "q=bo&who=all&account=ml&state=others",
    "who=all&array=98765&node=n1&reservation=r&period=hour",
    "who=all&sort=-gpus&gpus=4&time=9h",
    "who=all&at=65m+ago&running_at=65m+ago&period=week&by=user",
]


@pytest.mark.parametrize("viewing", [False, True])
def test_no_response_to_carol_holds_anything_of_bobs(bobs, as_, viewing):
    browser = carol = as_("carol")
    if viewing:
        browser = as_("dana")
        browser.post(reverse("view_as", args=[carol.user.pk]))
    for name in (name for name, route in ROUTES.items() if len(route) == 2):
        for query in QUERIES[:2] if viewing else QUERIES:
            for headers in ({}, {"HX-Request": "true"}):
                response, text = ask(browser, name, bobs, query, **headers)
                text = re.sub(r'(csrfmiddlewaretoken" value=|X-CSRFToken": )"\w+', "", text)
                assert not OF_BOB.search(text), (name, query)
                assert "no-store" in response["Cache-Control"]


def test_hidden_jobs_still_occupy_their_cells(bobs, as_):
    page = as_("carol").visit("/clusters/alpha/")
    assert page.all("#classes li") == ["Mine 1", "Others’ 2", "Usable now 1", "Total 4"]
    assert not as_("carol").visit("/clusters/alpha/?user=bob").all(".node")


@pytest.mark.parametrize("who", sorted(SEE_BOBS_JOBS))
def test_bob_his_coordinator_and_the_staff_see_his_jobs(bobs, as_, who):
    assert as_(who).visit("/jobs/?user=bob").column("Name") == [SECRET] * 3


@pytest.mark.parametrize("who", ["sam", "viewing"])
def test_support_and_view_as_change_nothing(bobs, slurm, as_, who):
    browser = as_("sam" if who == "sam" else "dana")
    if who == "viewing":
        browser.post(reverse("view_as", args=[bobs["BOB"]]))
    slurm.acted_as.clear()  # the collector has sampled bob's job as bob
    harmless = ("refresh", "stop_viewing", "logout", *OPEN)
    harmless += ("password", "tokens", "notifications") if who == "sam" else ()
    for name, pattern in every_route():
        if name not in harmless:
            assert browser.post(any_url(pattern)).status_code == 403, name
    assert not browser.visit("/clusters/alpha/jobs/987654/").all("#verbs, #output")
    assert (Action.objects.count(), Grant.objects.count(), slurm.acted_as) == (1, 0, [])


def test_view_as_is_audited_and_ends_with_the_admins_role(bobs, as_):
    dana = as_("dana")
    dana.post(reverse("view_as", args=[bobs["BOB"]]))
    assert "viewing as local:bob" in dana.visit("/jobs/").text(".viewing")
    for _ in range(2):
        dana.get("/jobs/?q=x", headers={"HX-Request": "true"})
    entries = AuditEntry.objects.filter(actor="local:dana", target="local:bob")
    assert [(one.action, one.detail) for one in entries] == [
        ("view as", "/jobs/?q=x"),
        ("view as", "/jobs/"),
        ("start viewing as", ""),
    ]
    type(dana.user).objects.filter(pk=dana.user.pk).update(role="user")
    assert SECRET not in dana.visit("/jobs/?who=all").text()


@pytest.mark.parametrize("sharing", Sweep.Sharing.values)
@pytest.mark.parametrize("who", ["bob", "carol", "sam", "dana", "viewing"])
def test_results_and_texts_are_private_until_shared(bobs, as_, who, sharing):
    save_settings(as_("bob"), Sweep.objects.get(pk=bobs["SWEEP"]), sharing=sharing)
    browser = as_("dana" if who == "viewing" else who)
    if who == "viewing":
        browser.post(reverse("view_as", args=[bobs["BOB"]]))
    query = f"who=all&again={bobs['SWEEP']}"
    names = ("run", "run_log", "sweep", "sweeps", "compare", "results_csv", "results_json")
    text = "".join(ask(browser, name, bobs, query)[1] for name in names)
    text += browser.get(f"/benchmarks/custom/?{query}").text
    may_read = who == "bob" or sharing == "all"
    assert (SECRET in text) == (who != "carol" or sharing != "private")
    assert ("hush" in text) == may_read == (ask(browser, "results_zip", bobs)[0].status_code == 200)
    assert (ask(browser, "change_sweep", bobs)[0].status_code == 302) == (who == "bob")


def test_an_admin_who_views_as_someone_gets_none_of_their_files_or_scripts(bobs, slurm, as_):
    dana = as_("dana")
    dana.post(reverse("view_as", args=[bobs["BOB"]]))
    own = ("files", "edit_file", "search_file", "first_error", "download", "image", "submission")
    for name in (*own, "submit_script", "job_script", "run_again"):
        for query in ("path=a", f"path=/{SECRET}/slurm-987654.out&job={bobs['JOB']}"):
            assert ask(dana, name, bobs, query)[0].status_code == 403, name
    assert not FileRequest.objects.exists()
