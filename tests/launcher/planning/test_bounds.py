"""Forms that ask for more time than a page may take, and values at the ends of their ranges."""

import re

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from launcher.models import Run, Sweep
from launcher.planning import plan
from launcher.results import imports
from tests.support.pages import Page


def test_a_sweep_that_takes_too_long_to_work_out_is_refused(post, monkeypatch):
    monkeypatch.setattr(plan, "MAX_PLANNING_S", -1)
    assert "to work out. Shorten a list." in Page(post()).text("main")
    assert not Sweep.objects.exists()


def test_logs_that_take_too_long_to_read_are_refused(web, cluster, monkeypatch):
    monkeypatch.setattr(imports, "MAX_S", -1)
    logs = [SimpleUploadedFile("a.log", b"answer: 1")]
    page = Page(web.post("/results/import/", {"template": "custom", "logs": logs}))
    assert "s to read. Use simpler patterns" in page.text("main")
    assert not Sweep.objects.exists()


def test_points_that_ask_the_same_of_slurm_keep_their_own_values(post, slurm):
    slurm.add_node("n2")
    post("custom", variables="A={1,2}", exclude="N2\nn[1-2]")
    assert [(run.values["$A"], run.values["exclude"]) for run in Run.objects.all()] == [
        ("1", "n2"),
        ("2", "n2"),
    ]
    assert Sweep.objects.get().refused == {"Partition main has no node left to run it on.": 2}


def test_a_blank_in_place_of_an_upload_is_refused(post):
    assert "Choose them again" in Page(post("custom", files=" ")).text("main")


@pytest.mark.parametrize("figures", [("1e-320", "9e99"), ("-9e99", "2e-100"), ("0", "0")])
def test_figures_at_the_ends_of_their_range_can_be_drawn(measure, visit, figures):
    sweep = measure(
        lambda run: f"answer: {figures[run.repeat == int(run.values['$A'])]}",
        variables="A={1,4}",
        cpus_per_task="1, 2",
        repeats=3,
    )
    assert sweep.runs.filter(state="succeeded").count() == 12
    page = visit(sweep.get_absolute_url())
    assert page.html.select("svg")
    assert not re.search(r"\b(inf|nan)\b", str(page.html))
