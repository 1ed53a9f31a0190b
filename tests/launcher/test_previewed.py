"""What is previewed is what is sent. tests/end_to_end/test_forms.py does it in a browser."""

from dataclasses import replace

import pytest

from launcher import catalog
from launcher.core.software import Software
from launcher.models import Run, Sweep
from launcher.running import recurrence
from queues.models import AuditEntry
from queues.scheduler.submissions import Outcome, SubmitResult
from tests.support.api import Api
from tests.support.forms import press, submit, values_of
from tests.support.pages import Page
from tests.support.searching import SEARCH

CUSTOM, MINE = "/benchmarks/custom/", "/benchmarks/mine/"
SPEC = 'title = "Mine"\nsummary = "S"\n'


@pytest.fixture(autouse=True)
def _nodes(slurm, collect):
    for number in range(1, 5):
        slurm.add_node(f"n{number}", gpus=8)
    collect()


@pytest.fixture
def mine(settings, tmp_path):
    """The folder of a template of the user's own."""
    settings.TEMPLATE_FOLDER = tmp_path
    (folder := tmp_path / "mine").mkdir()
    (folder / "template.toml").write_text(SPEC)
    (folder / "job.sh.j2").write_text("true")
    return folder


def test_every_form_that_is_left_as_it_was_shown_is_sent_at_once(web, visit):
    paths = [SEARCH, "/benchmarks/nccl-tests/slow-nodes/"]
    paths += [f"/benchmarks/{name}/?directory=/scratch" for name in catalog.templates()]
    for count, path in enumerate(paths, 1):
        press(web, visit(path))
        assert Sweep.objects.count() == count, path


@pytest.mark.parametrize(
    ("path", "change"),
    [
        (CUSTOM, {"repeats": "3", "exclusive": "yes"}),
        (CUSTOM, {"commands": "echo answer: 1"}),
        (CUSTOM, {"variables": "A=1"}),
        (CUSTOM, {"concurrency": "9"}),
        (SEARCH, {"nodelist": "n[1-3]"}),
    ],
)
def test_a_form_that_changed_after_its_preview_is_previewed_again(web, visit, path, change):
    page = press(web, visit(path), **change)
    assert not Sweep.objects.exists()
    assert "Nothing was submitted" in page.text("#held-back")
    shown = page.text("#count")
    press(web, page)
    assert shown.startswith(f"{Run.objects.count()} run")
    assert change.items() <= Sweep.objects.get().typed.items()


def test_a_form_whose_mistake_was_put_right_is_previewed_first(web, visit):
    page = press(web, visit(f"{CUSTOM}?time=soon"), time="5m")
    assert not Sweep.objects.exists()
    assert "#SBATCH --time=5" in page.text("#script")


def test_a_node_that_came_back_after_the_preview_is_not_tested_unasked(web, visit, slurm, collect):
    page = visit(SEARCH)
    slurm.add_node("n5", gpus=8)
    collect()
    assert (page.text("#count"), press(web, page).text("#count")) == ("4 runs", "5 runs")
    assert not Sweep.objects.exists()


def test_a_template_or_a_setting_that_changed_is_previewed_again(web, visit, mine, settings):
    page = visit(MINE)
    (mine / "job.sh.j2").write_text("false")
    page = press(web, page)
    assert "false" in page.text("#script")
    settings.SOFTWARE = {"alpha": {"": Software(modules=("cuda",))}}
    assert "module load cuda" in press(web, page).text("#script")
    assert not Sweep.objects.exists()


def test_a_second_click_leads_to_the_sweep_although_the_plan_has_changed(
    web, visit, slurm, collect
):
    page = visit(SEARCH)
    first = press(web, page).response.redirect_chain
    slurm.all_nodes["n1"] = replace(slurm.all_nodes["n1"], state="DOWN")
    collect()
    assert press(web, page).response.redirect_chain == first
    assert Sweep.objects.count() == 1


@pytest.mark.parametrize("is_broken", [False, True])
def test_a_single_run_that_slurm_refused_can_be_deleted(web, slurm, tick, mine, is_broken):
    slurm.receipts = [(SubmitResult(outcome=Outcome.REJECTED, message="Invalid account"), False)]
    submit(web, MINE)
    tick()
    if is_broken:
        (mine / "template.toml").write_text("title =")
    page = Page(web.get(Run.objects.get().get_absolute_url(), follow=True))
    assert "Invalid account" in page.text()
    (path,) = page.attributes("form:has(button[value=delete])", "action")
    web.post(path, {"action": "delete"})
    assert not Sweep.objects.exists()


@pytest.mark.parametrize("path", [f"{MINE}?repeats=2", f"{MINE}slow-nodes/"])
def test_cloning_a_sweep_whose_template_is_broken_shows_the_error(web, visit, mine, path):
    (mine / "template.toml").write_text(SPEC + "[figures.x]\nlabel = 'X'\npattern = '(\\d+)'")
    press(web, visit(path))
    clone = visit(Sweep.objects.get().get_absolute_url()).link("#again")
    (mine / "template.toml").write_text(SPEC + "colour = 1")
    assert "colour" in visit(clone).text("#problems")
    for file in mine.iterdir():
        file.unlink()
    mine.rmdir()
    assert visit(clone).text("#problems") == "There is no template mine any more."
    visit(path, 404)


def test_what_was_typed_outlasts_a_template_that_breaks(web, visit, mine):
    page = visit(MINE)
    (mine / "template.toml").write_text("title =")
    page = press(web, page, title="Typed with care")
    assert "The template mine is broken" in page.text("#problems")
    (mine / "template.toml").write_text(SPEC)
    assert values_of(visit(page.response.redirect_chain[-1][0]))["title"] == ["Typed with care"]


def test_the_api_and_a_recurrence_name_a_broken_templates_error(web, owner, mine, wait):
    submit(web, MINE)
    sweep = Sweep.objects.get()
    sweep.change(finished_at=sweep.created_at)
    recurrence.schedule(sweep, 1)
    (mine / "template.toml").write_text(SPEC + "colour = 1")
    assert "colour" in str(Api(owner).post("/sweeps", 422, {"template": "mine"}))
    wait(days=1)
    recurrence.recur(sweep.pk)
    assert "colour" in Sweep.objects.get().message


def test_a_rerun_sends_as_many_runs_as_its_button_said(web, visit, tick, end):
    def rerun(page):
        hidden = page.html.select("#reruns [type=hidden]")
        typed = {field["name"]: field["value"] for field in hidden} | {"action": "rerun failed"}
        return Page(web.post(f"/sweeps/{sweep.pk}/change/", typed, follow=True))

    submit(web, CUSTOM, repeats=3)
    sweep = Sweep.objects.get()
    tick()
    end(state="FAILED", runs=sweep.runs.all()[:1], exit_code=1)
    tick()
    page = visit(sweep.get_absolute_url())
    assert page.all("#reruns button") == ["Rerun the 1 failed"]
    end(state="FAILED", exit_code=1)
    tick()
    page = rerun(page)
    assert Run.objects.count() == 3
    assert "The button said 1, but there are 3 now." in page.text()
    rerun(page)
    assert "Nothing was submitted" not in rerun(page).text()
    assert Run.objects.count() == 6


def test_deleting_a_sweep_that_has_begun_again_says_why_it_stays(web):
    submit(web, CUSTOM, repeats=2)
    path = f"/sweeps/{Sweep.objects.get().pk}/change/"
    assert "It was not deleted" in Page(web.post(path, {"action": "delete"}, follow=True)).text()
    assert not AuditEntry.objects.filter(action="delete sweep").exists()
