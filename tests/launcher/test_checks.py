"""Checks from the form and the API. tests/end_to_end/test_checks.py runs one for real."""

import pytest

from launcher.models import Run, Sweep
from portal.client import checks as client
from queues.models import AuditEntry
from queues.scheduler.submissions import Outcome, SubmitResult
from tests.support.api import Api
from tests.support.forms import press, values_of
from tests.support.pages import Page

HPL = "/benchmarks/hpl/?nodes=4&modules=openmpi"
GOOD = "nodeglass: good Modules that load: openmpi."
BAD = "nodeglass: bad <b>xhpl</b> is not on the PATH.\nnodeglass: | <i>said</i>"
HTMX = {"HX-Request": "true"}


@pytest.fixture(autouse=True)
def _nodes(slurm, collect):
    for number in range(1, 5):
        slurm.add_node(f"n{number}")
    collect()


@pytest.fixture
def checking(web, visit):
    """The form, after its Check button was pressed."""
    return press(web, visit(HPL), "check")


def test_a_check_sends_one_small_job_in_the_points_place(web, checking, tick, slurm):
    press(web, checking, "check")
    tick()
    run = Run.objects.get()
    assert (run.state, run.sweep.title) == ("queued", "Check of HPL")
    asked = run.output.script
    assert (
        "--partition=main\n#SBATCH --account=ml\n#SBATCH --qos=normal\n#SBATCH --nodes=2" in asked
    )
    assert ("--exclusive" in asked, "load_modules openmpi\n" in asked) == (False, True)
    assert AuditEntry.objects.filter(action__in=("ask to check", "submit")).count() == 2


def test_the_preview_follows_a_check_to_its_findings(web, checking, tick, end, slurm):
    (url,) = checking.attributes(".check", "hx-get")
    assert checking.text(".check [role=status]") == "The check is being sent."
    tick()
    run = Run.objects.get()
    slurm.change_job(run.job_id, state="RUNNING", nodelist="n1")
    slurm.files[run.log_path] = f"{GOOD}\nnodeglass: trying PyTorch\nnodeglass: bad half a li"
    web.get(url, headers=HTMX)
    tick()
    running = Page(web.get(url, headers=HTMX))
    assert running.text("[role=status]") == "The check is running. It is trying PyTorch."
    assert running.all("li") == ["OK Modules that load: openmpi."]
    end(f"{GOOD}\n{BAD}")
    tick()
    ended = Page(web.get(url, headers=HTMX))
    assert ended.response.status_code == 286
    found = ["Problem <b>xhpl</b> is not on the PATH. <i>said</i>", running.text("li")]
    assert ended.all("li") == Page(web.get(url, follow=True)).all("#check li") == found


def test_a_check_holds_until_the_form_would_send_another_job(web, checking, tick, end):
    tick()
    end(GOOD)
    tick()
    same = press(web, checking, "preview", nodes="3, 4", nb="64")
    assert same.text(".check [role=status]") == "The check found no problem."
    changed = press(web, same, "preview", modules="mpich")
    assert changed.all(".check") == []
    assert changed.text("#check-outdated").startswith("This has not been checked.")
    again = press(web, changed, "check", modules="openmpi")
    assert again.text(".check [role=status]") == "The check is being sent."
    assert Sweep.objects.count() == 2


def test_a_check_is_no_result_and_its_clone_is_the_benchmarks_form(web, visit, checking, tick, end):
    tick()
    end(f"{GOOD}\nWR11C2R4 1000 192 2 2 1.00 9.9e+01")
    tick()
    run = Run.objects.get()
    assert (run.state, run.figures, run.sweep.figures) == ("succeeded", {}, {})
    clone = visit(f"/benchmarks/hpl/?again={run.sweep_id}")
    assert values_of(clone)["nodes"] == ["4"]
    press(web, clone)
    assert Run.objects.last().values["nodes"] == 4
    assert Run.objects.last().setting != run.setting


def test_a_check_that_is_cut_short_does_not_pass(web, checking, tick, slurm):
    tick()
    run = Run.objects.get()
    slurm.change_job(run.job_id, state="TIMEOUT", nodelist="n1")
    slurm.files[run.log_path] = f"{GOOD}\nnodeglass: trying the image big\n"
    tick()
    said = press(web, checking, "preview").text(".check [role=status]")
    assert said.startswith("The check did not finish.")
    assert said.endswith("It was trying the image big.")


def test_slurms_refusal_shows_in_the_preview(web, checking, tick, slurm):
    slurm.submit = lambda _: SubmitResult(outcome=Outcome.REJECTED, message="No small jobs")
    tick()
    said = press(web, checking, "preview").text(".check [role=status]")
    assert said == "The check did not finish. alpha did not take its job: No small jobs"


def test_the_demo_offers_no_check_and_starts_none(web, visit, settings, owner):
    vars(settings.CLUSTERS["alpha"])["simulated"] = True
    page = press(web, visit("/benchmarks/node-check/"), "check")
    assert (page.all("#start-check"), page.all("#submit")) == ([], ["Submit"])
    assert "The demo" in Api(owner).post("/checks", 422, {"template": "node-check"})["detail"]
    assert not Sweep.objects.exists()


def test_the_api_checks_a_point_once_for_each_key(owner, tick, end):
    api, key = Api(owner), {"Idempotency-Key": "7"}
    body = {"template": "hpl", "parameters": {"binary": ["xhpl", "hpcc"]}}
    assert "from 1 to 2" in api.post("/checks?point=3", 422, body)["detail"]
    started = api.post("/checks?point=2", 201, body, **key)
    assert api.post("/checks?point=2", 200, body) == started
    api.post("/checks", 409, body, **key)
    tick()
    assert "programs=(hpcc " in Run.objects.get().output.script
    end(BAD)
    tick()
    ended = api.get(f"/checks/{started['id']}")
    assert (started["outcome"], ended["outcome"]) == ("going", "failed")
    assert api.post("/checks?point=2", 200, body, **key) == ended
    assert client.lines(ended) == [
        "Problem    <b>xhpl</b> is not on the PATH.",
        "           | <i>said</i>",
    ]
