import re
from dataclasses import replace

import pytest

from launcher.models import Run, RunOutput, SuiteRun, Sweep
from launcher.running import dispatch, submission
from launcher.suites import catalog
from queues.scheduler import hostlist
from tests.support.pages import Page

SUITE = """\ufefftitle = "Burn-in"\r
[[tests]]
title = "Alone"
template = "custom"
targets = "answer >= 50"
[[tests]]
title = "Together"
template = "custom"
pair_rounds = 3
min_gpus = 1
parameters = { commands = "echo pair" }
"""


@pytest.fixture
def ask(web, slurm, collect, settings, tmp_path):
    settings.SUITE_FOLDER = tmp_path
    (tmp_path / "burn-in.toml").write_text(SUITE)
    for number in range(1, 5):
        slurm.add_node(f"n{number}", gpus=8)
    slurm.add_node("c1")

    def asking(action="submit", suite="burn-in", **typed):
        collect()
        return web.post(f"/suites/{suite}/", {"token": "t", "action": action, **typed})

    return asking


@pytest.fixture
def finish(web):
    """Ends the runs without Slurm. `answer` gives a figure, or the cause of a failure."""

    def finishing(answer):
        while runs := list(Run.objects.filter(state__in=Run.OPEN)):
            for run in runs:
                said = answer(hostlist.expand(run.values["nodelist"]))
                if isinstance(said, str):
                    run.change(state="failed", cause=said, message="It broke.")
                else:
                    run.change(state="succeeded", figures={"answer": said, "bandwidth_mb_s": said})
                    made = submission.rendered(run)
                    texts = {"script": made.script, "files": made.files}
                    RunOutput.objects.update_or_create(run=run, defaults=texts)
            for sweep in Sweep.objects.all():
                dispatch.release_runs(sweep.pk)
        return Page(web.get(SuiteRun.objects.first().get_absolute_url()))

    return finishing


def marks(page, node):
    labels = page.attributes(f"#node-{node} .cell", "aria-label")
    return [re.search(r": (.*?)\.", label)[1] for label in labels]


def test_the_shipped_suite_plans_every_test_and_shows_its_cost(ask):
    page = Page(ask("preview", "acceptance", nodelist="n[1-4],c1"))
    assert not page.all("#problems")
    assert page.text("#count") == "31 runs on 5 nodes"
    assert "GPU-hours" in page.text("#cost")
    assert re.search(
        "c1 will not be tested.* No similar node to pair it with", page.text("#planned")
    )
    assert not Run.objects.exists()


def test_each_node_passes_or_fails_each_test(ask, finish, web):
    for _ in range(2):
        ask(nodelist="N[1-4], c1")
    assert (SuiteRun.objects.count(), Sweep.objects.count()) == (1, 2)
    page = finish(lambda nodes: 60 if "n2" in nodes and nodes[1:] else 100)
    assert page.text("#verdict strong") == "n2 failed. 4 of 5 nodes passed every test."
    assert [marks(page, node) for node in ("n1", "n2", "c1")] == [
        ["Pass", "Pass"],
        ["Pass", "Fail"],
        ["Pass", "Does not apply"],
    ]
    report = Page(web.get(page.link("#report")))
    assert (marks(report, "n2"), report.all("[href]")) == (["Pass", "Fail"], [])
    assert "echo pair" in report.text()


def test_nodes_that_are_all_equally_slow_fail_by_their_target_also_on_the_map(ask, finish, web):
    ask(nodelist="n[1-4]")
    page = finish(lambda _: 40)
    assert page.text("#verdict strong").startswith("n[1-4] failed.")
    assert "Answer is 40, which misses the target of 50." in page.text("#test-1")
    assert len(Page(web.get(page.link("#verdict a"))).all(".node .cell.speed-missed")) == 4


@pytest.mark.parametrize(
    ("answer", "targets", "mark"),
    [
        (100, "answer >= 50", "Pass"),
        (100, "", "Cannot tell"),
        ("crashed", "answer >= 50", "Cannot tell"),
        ("wrong_result", "", "Fail"),
    ],
)
def test_one_node_passes_only_on_evidence(ask, finish, answer, targets, mark):
    ask(nodelist="c1", **{"targets-1": targets})
    page = finish(lambda _: answer)
    assert marks(page, "c1") == [mark, "Does not apply"]
    assert (page.text("#verdict strong") == "c1 passed.") == (mark == "Pass")


def test_a_reservation_chooses_the_nodes_and_one_left_out_never_passes(ask, finish, slurm):
    slurm.add_reservation("new", "n[1-3],x1", users=("ines",), flags=("MAINT",))
    slurm.add_node("x1", partitions=("other",))
    slurm.all_nodes["n3"] = replace(slurm.all_nodes["n3"], state="IDLE", flags=("DRAIN",))
    ask(reservation="new", tests="1")
    assert {run.values["reservation"] for run in Run.objects.all()} == {"new"}
    page = finish(lambda _: 100)
    assert [marks(page, node) for node in ("n1", "n3", "x1")] == [
        ["Pass"],
        ["Not tested"],
        ["Not tested"],
    ]
    assert "2 of 4 nodes passed every test. On 2 nodes," in page.text("#verdict.warn")


def test_no_node_is_in_two_tests_at_once(ask, tick):
    ask(nodelist="n[1-4]")
    tick()
    busy = [
        n for r in Run.objects.filter(state="queued") for n in hostlist.expand(r.values["nodelist"])
    ]
    assert sorted(busy) == ["n1", "n2", "n3", "n4"]


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ({}, "Name the nodes, or choose a reservation."),
        ({"nodelist": "n9"}, "alpha has no node named n9."),
        ({"nodelist": "n1", "reservation": "gone"}, "You cannot use gone here."),
        ({"nodelist": "c1", "tests": "2"}, "No test can run."),
        ({"nodelist": "n1", "targets-1": "answer = 5"}, "Alone: Targets: “answer = 5”"),
    ],
)
def test_a_form_with_a_problem_submits_nothing(ask, typed, problem):
    assert problem in Page(ask(**typed)).text("#problems")
    assert not SuiteRun.objects.exists()


def test_a_plan_that_was_not_shown_is_held_back(ask):
    shown = Page(ask("preview", nodelist="n1")).attributes("#shown-plan", "value")[0]
    assert Page(ask(nodelist="n[1-4]", **{"shown-plan": shown})).all("#held-back")
    assert ask(nodelist="n1", **{"shown-plan": shown}).status_code == 302


def test_a_suite_is_cancelled_and_deleted_whole(ask, web, workers):
    path = f"{ask(nodelist='n[1-2]').url}change/"
    web.post(path, {"action": "delete"})
    assert Sweep.objects.count() == 2
    with workers():
        page = Page(web.post(path, {"action": "cancel"}, follow=True))
    page = Page(web.get(path.removesuffix("change/")))
    assert marks(page, "n1") == ["Not tested", "Not tested"]
    web.post(path, {"action": "delete"})
    assert (SuiteRun.objects.count(), Sweep.objects.count()) == (0, 0)


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('title = "A"', "missing required field `tests`"),
        (SUITE.replace("pair_rounds", "pairs"), "unknown field `pairs`"),
        (SUITE.replace("Together", "Alone"), "the same title"),
        ("title: A", "line 1"),
    ],
)
def test_a_broken_suite_is_left_out_with_its_fault(tmp_path, text, fault):
    (tmp_path / "mine.toml").write_text(text)
    found = catalog.load(tmp_path)
    assert list(found.suites) == ["acceptance"]
    assert fault in found.faults[tmp_path / "mine.toml"]


def test_a_target_on_a_peak_that_is_not_known_passes_no_node(ask, finish):
    ask(suite="acceptance", nodelist="n[1-2]", tests="6")
    assert marks(finish(lambda _: 100), "n1") == ["Cannot tell"]


PAIRS = {"tests": "2", "targets-2": "answer >= 90"}


def test_one_pair_does_not_tell_which_of_its_nodes_missed_the_target(ask, finish):
    ask(nodelist="n[1-2]", **PAIRS)
    page = finish(lambda _: 40)
    assert marks(page, "n1") == marks(page, "n2") == ["Cannot tell"]
    assert "does not tell which of them is at fault" in page.text("#test-1")


@pytest.mark.parametrize("bad", [5, "crashed"])
@pytest.mark.parametrize("nodes", ["n[1-3]", "n[1-4]"])
def test_a_bad_pair_of_good_nodes_is_no_clean_pass(ask, finish, bad, nodes):
    ask(nodelist=nodes, **PAIRS)
    page = finish(lambda pair: bad if sorted(pair) == ["n1", "n2"] else 100)
    assert [marks(page, node) for node in ("n1", "n2", "n3")] == [
        ["Cannot tell"],
        ["Cannot tell"],
        ["Pass"],
    ]
    assert "n[1-2]" in page.text("#test-1")


def test_the_node_that_would_sit_out_the_only_round_gets_a_pair(ask, finish, tmp_path):
    (tmp_path / "burn-in.toml").write_text(SUITE.replace("pair_rounds = 3", "pair_rounds = 1"))
    ask(nodelist="n[1-3]", **PAIRS)
    assert finish(lambda _: 100).text("#verdict strong") == "All 3 nodes passed."


@pytest.mark.parametrize("path", ["/suites/burn-in/", "/benchmarks/custom/"])
def test_a_preview_submits_nothing_while_a_button_has_the_focus(ask, web, path):
    ask("preview")
    for action in ("submit", "check"):
        typed = {"action": action, "nodelist": "n1"}
        web.post(path, typed, headers={"HX-Request": "true", "HX-Trigger": "sweep-form"})
    assert not Sweep.objects.exists()
