"""A point is compared only with points that agree in every value that either sweep varied."""

import pytest

from launcher.models import Run, Sweep
from tests.support.forms import save_settings

SAME, NONE = "+0.0%", "no baseline"
VARIED = {
    "memory": "1G, 2G",
    "time": "5m, 1h",
    "container_image": "/images/a.sqsh\n/images/b.sqsh",
    "modules": "cuda/11\ncuda/12",
    "nodelist": "n1\nn2",
}


def by_point(run):
    return 100 * run.point


def by_memory(run):
    return run.values["memory"]


@pytest.mark.parametrize("name", VARIED)
def test_a_clone_is_held_against_the_same_values(measure, slurm, pin, against, name):
    slurm.add_node("n2")
    typed = {name: VARIED[name], "container_runtime": "apptainer" * (name == "container_image")}
    pin(measure(by_point, **typed))
    clone = measure(by_point, **typed)
    assert (against(clone), clone.regressions) == ([SAME, SAME], 0)


def test_partitions_of_one_kind_of_node_are_told_apart(measure, slurm, pin, against):
    slurm.add_partition("other")
    slurm.add_node("n2", partitions=("other",))
    pin(measure(by_point, also="alpha/other"))
    assert against(measure(by_point, also="alpha/other")) == [SAME, SAME]
    assert against(measure(lambda run: 200, partition="other")) == [SAME]


def test_a_clone_that_drops_or_changes_a_value_keeps_the_rest(measure, pin, against, visit):
    pin(measure(by_memory, memory="1G, 2G", title="First"))
    assert against(measure(by_memory, memory="2G")) == [SAME]
    assert against(measure(by_memory, memory="")) == [NONE]
    changed = measure(by_memory, memory="4G, 2G")
    assert against(changed) == [NONE, SAME]
    said = visit(changed.get_absolute_url()).text("#unmatched")
    assert "No baseline matches 1 configuration" in said
    assert "“First” differs in Memory per node (1 GiB there, 4 GiB here)." in said


def test_a_sweep_over_what_the_baseline_fixed_matches_only_there(measure, pin, against):
    pin(measure(by_memory, memory="2G"))
    assert against(measure(by_memory, memory="1G, 2G")) == [NONE, SAME]


def test_new_software_is_still_checked_against_the_baseline(measure, pin, against):
    pin(measure(by_point, cpus_per_task="1, 2", modules="cuda/11"))
    later = measure(lambda run: 100, cpus_per_task="1, 2", modules="cuda/12", memory="1G")
    assert against(later) == [SAME, "−50.0%"]


def test_a_rerun_with_more_time_is_still_the_same_point(
    measure, post, pin, change, against, tick, end
):
    pin(measure(by_point, time="5m, 10m"))
    post("custom", time="5m, 10m")
    tick()
    sweep = Sweep.objects.first()
    end("", "TIMEOUT", sweep.runs.filter(point=1))
    end("answer: 200", runs=sweep.runs.filter(point=2))
    tick()
    change(sweep, "rerun timed-out")
    tick()
    end("answer: 100")
    tick()
    assert against(sweep) == [SAME, SAME]


def test_pinning_replaces_only_the_like_points(measure, pin, change, against, visit):
    first = pin(measure(lambda run: 100, memory="1G, 2G"))
    second = pin(measure(lambda run: 200, memory="2G, 4G"))
    later = measure(lambda run: 100, memory="1G, 2G, 4G")
    assert against(later) == [SAME, "−50.0%", "−50.0%"]
    assert against(first) == ["baseline", "−50.0%"]
    assert "1 of its 2 configurations" in visit(first.get_absolute_url()).text("#baseline")
    change(second, "unpin")
    assert against(later) == [SAME, NONE, NONE]


def test_occurrences_are_compared_point_by_point(measure, web, tick, end, against):
    save_settings(web, measure(by_point, memory="1G, 2G"), every_days=1)
    tick(days=1)
    tick()
    end(lambda run: f"answer: {by_point(run)}")
    tick()
    assert against(Sweep.objects.first()) == [SAME, SAME]


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ({"commands": "other"}, "differs in “Commands, or a whole script”."),
        ({"variables": "BATCH=8"}, "differs in BATCH (not set there, 8 here)."),
        ({"cpus_per_task": 3}, "differs in CPUs per task (1 there, 3 here)."),
        ({"figures": r"Answer (min) = answer: (\S+)"}, "has no metric of the same name"),
    ],
)
def test_a_run_says_why_no_baseline_matches(measure, pin, visit, typed, reason):
    first = measure(lambda run: 100)
    page = visit(first.runs.get().get_absolute_url())
    assert page.text("#no-baseline") == "You have pinned no baseline for Custom."
    pin(first)
    sweep = measure(lambda run: 50, **typed)
    assert reason in visit(sweep.runs.get().get_absolute_url()).text("#no-baseline")


def test_runs_on_hidden_nodes_are_compared_only_in_one_partition(measure, slurm, pin, against):
    slurm.add_partition("other")
    slurm.add_node("n2", partitions=("other",))
    first, here, there = (measure(lambda run: 100, partition=p) for p in ("main", "main", "other"))
    Run.objects.update(hardware="")
    pin(first)
    assert (against(here), against(there)) == ([SAME], [NONE])


def test_repeats_on_different_hardware_have_no_common_median(post, slurm, tick, end, visit):
    slurm.add_node("small", cpus=8)
    post("custom", repeats=3)
    tick()
    *large, small = Run.objects.all()
    end("answer: 100", runs=large)
    end("answer: 10", runs=[small], nodelist="small")
    tick()
    page = visit(Sweep.objects.get().get_absolute_url())
    assert page.all("#point-table tbody td:last-child") == ["100 (best) ±0%", "10"]
    assert page.all("#point-table tbody td:nth-child(3)")[1] == "8 CPUs"


def test_a_sweep_over_nodes_has_one_column_of_that_name(measure, slurm, visit):
    slurm.add_node("n2")
    page = visit(measure(by_point, nodes="1, 2").get_absolute_url())
    assert page.all("#point-table thead th").count("Nodes") == 1


def test_a_comparison_shows_all_that_differs(measure, visit):
    first = measure(lambda run: 1, variables="N=1", modules="cuda/11")
    second = measure(lambda run: 2, variables="N=2", modules="cuda/12", commands="other")
    page = visit(f"/results/?sweep={first.pk}&sweep={second.pk}")
    assert {"N", "Modules"} < set(page.all("#point-table thead th"))
    assert "Commands" in page.text("#differing-texts")


def test_figures_that_are_taken_differently_have_no_winner(measure, visit):
    first = measure(lambda run: 1, title="Same")
    second = measure(lambda run: 2, title="Same", figures=r"Answer (sum) = answer: (\S+)")
    page = visit(f"/results/?sweep={first.pk}&sweep={second.pk}")
    assert page.all("#best, .best") == []
    assert len(set(page.all("#point-table tbody td:nth-child(3)"))) == 2


def test_deleting_a_baseline_warns_of_it(measure, pin, visit):
    def warning():
        return visit(sweep.get_absolute_url()).attributes("#deletion", "data-consequence")[0]

    sweep = measure(by_point)
    assert "baseline" not in warning()
    pin(sweep)
    assert warning().startswith("It is your baseline")
