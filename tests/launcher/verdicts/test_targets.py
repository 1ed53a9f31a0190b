import pytest

from launcher.core import catalog, targets
from launcher.models import Run, Sweep
from tests.support.forms import save_settings
from tests.support.pages import Page

NCCL = catalog.read(catalog.BUILT_IN / "nccl-tests").spec
FIELD = targets.FIELD


def read(text):
    return targets.read(text, NCCL, NCCL.figures)


@pytest.mark.parametrize(
    "typed",
    [
        "busbw_gb_s >= 1800",
        "\ufeffBUS BANDWIDTH>=1,800 GB/s\r\n\r\n",
        "# for the vendor\nbus  bandwidth at least 1.8e3",
        "Bus bandwidth\u00a0≥ 1800.0GB/s",
    ],
)
def test_a_target_is_read_as_people_type_it(typed):
    (target,) = read(typed)
    assert (target.key, target.limit, target.is_of_peak) == ("busbw_gb_s", 1800, False)
    assert [target.is_met_by(value) for value in (1799.9, 1800, 1801)] == [False, True, True]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("busbw_gb_s >= 400 Gb/s", "measured in GB/s"),
        ("busbw_gb_s >= 80%", "measured in GB/s"),
        ("busbw_gb_s >= 1,5", "is not a number"),
        ("busbw >= 1", "Use one of: Bus bandwidth"),
        ("busbw_gbs >= 1", "Did you mean busbw_gb_s?"),
        ("latency >= 30", "Use <="),
        ("busbw_gb_s = 30", "Write a metric, >= or <="),
        ("busbw_gb_s >= 1 if nodes > 1", "like: if nodes = 2"),
        ("busbw_gb_s >= 1 if nodes = 1 and nodes = 2", "a line for each"),
        ("busbw_gb_s >= 1 if collective = sum", "Choose all_reduce"),
        ("busbw_gb_s >= 1\n" * 51, "at most 50"),
    ],
)
def test_a_target_that_is_unclear_is_refused(typed, message):
    with pytest.raises(ValueError, match=message):
        read(typed)


def test_a_target_can_hold_for_some_points_only():
    (target,) = read("latency < 30 us if Nodes = 2 and max_size = 8 GB, collective = ALL_REDUCE")
    point = {"nodes": 2, "max_size": 8 << 30, "collective": "all_reduce"}
    assert (target.applies_to(point), target.applies_to(point | {"nodes": 1})) == (True, False)
    assert (target.is_met_by(29.9), target.is_met_by(30)) == (True, False)


def test_the_form_refuses_a_target_that_no_point_has(preview):
    page = preview("custom", **{FIELD: "answer >= 1 if nodes = 2"})
    assert "No configuration has those values" in page.text("#problems")
    assert page.text(f"textarea[name={FIELD}]") == "answer >= 1 if nodes = 2"


def test_a_miss_shows_on_the_sweep_its_run_and_the_list(measure, web):
    typed = {"cpus_per_task": "1, 2", FIELD: "answer >= 100"}
    sweep = measure(lambda run: 99.99 if run.point == 1 else 100, **typed)
    page = Page(web.get(sweep.get_absolute_url()))
    assert page.column("Verdict", "#point-table") == ["Missed target", "Good"]
    assert "Answer is 99.99, which misses the target of 100." in page.text("#judged")
    assert "misses the target" in Page(web.get(Run.objects.first().get_absolute_url())).text()
    assert "1 missed a target" in Page(web.get("/benchmarks/")).text("#sweep-table")
    only = Page(web.get(f"{sweep.get_absolute_url()}?verdict=Good"))
    assert only.column("Configuration", "#point-table") == ["2"]


def test_targets_can_be_set_afterwards_and_a_bad_one_is_kept(measure, web, workers):
    sweep = measure(lambda _: 42)
    page = save_settings(web, sweep, targets="anser >= 50")
    assert "Did you mean" in page.text(".error")
    assert page.text("#id_targets") == "anser >= 50"
    for typed, misses in (("answer >= 50", 1), ("", 0)):
        with workers():
            save_settings(web, sweep, targets=typed)
        assert Sweep.objects.get().misses == misses


def test_a_comment_is_ignored_and_a_peak_that_can_never_be_known_is_refused():
    assert [one.limit for one in read("# ours\nbusbw_gb_s >= 180 # the vendor's")] == [180]
    with pytest.raises(ValueError, match="No peak is known for"):
        read("avg_busbw_gb_s >= 80% of peak")
