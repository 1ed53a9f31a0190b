from dataclasses import replace

import pytest

from launcher.models import Run, Sweep
from launcher.running import recurrence
from queues.models import Cluster, NodeResult
from tests.support.pages import Page
from tests.support.searching import SEARCH, end_jobs, nodes_of, settle


@pytest.fixture
def ask(web, slurm, collect):
    for number in range(1, 5):
        slurm.add_node(f"n{number}", gpus=2, memory_mib=262144 + number)

    def asking(path=SEARCH, **typed):
        collect()
        return web.post(path, {"token": "t", "action": "submit", "concurrency": 9, **typed})

    return asking


@pytest.fixture
def finish(slurm, tick):
    def finishing(**faults):
        for _ in range(20):
            tick()
            if (sweep := Sweep.objects.first()).finished_at:
                return sweep
            busy = end_jobs(slurm, **faults)
            assert len(busy) == len(set(busy))
        raise AssertionError("It does not end.")

    return finishing


def change(slurm, name, **fields):
    slurm.all_nodes[name] = replace(slurm.all_nodes[name], **fields)


def test_a_slow_node_is_retested_blamed_shown_and_drained(ask, visit):
    ask()
    Cluster.objects.update(is_read_by_operator=True)
    page = visit(settle(slow="n2").get_absolute_url())
    assert page.text("#verdict strong") == "n2 is slow, at 40% of the speed of similar nodes."
    assert [nodes_of(run) for run in Run.objects.all()][4:] == [["n2"], ["n1"], ["n2"]]
    for mode in ("gpu", "cpu"):
        shown = visit(f"/clusters/alpha/?colour=speed&mode={mode}")
        assert shown.all(".node:has(.cell.speed-slow) .name") == ["n2"]
        assert shown.all("#verdicts li:has(.cell)") == ["Slow 1", "Normal 3"]
    drain = visit("/clusters/alpha/nodes/n2/").link("#drain-slow")
    assert drain == page.link("#result-n2 .danger")
    reason = "Slow, 40% of the usual speed (Custom, confirmed by retests)"
    assert visit(drain).attributes("#id_reason", "value") == [reason]
    assert not visit("/clusters/alpha/nodes/n1/").all("#drain-slow")


def test_healthy_nodes_are_not_retested(ask, visit):
    ask()
    page = visit(settle().get_absolute_url())
    assert page.text("#verdict strong") == "None of the 4 nodes is slow."
    assert Run.objects.count() == 4


def test_pairs_never_share_a_node_and_blame_only_the_one_that_fails(ask, finish, visit):
    ask(nodes="2", **{"pair-rounds": ""})
    page = visit(finish(failing="n3").get_absolute_url())
    assert page.text("#verdict strong") == "n3 keeps failing."
    assert page.all(".pairs .legend li") == ["Pairs", "Normal 3", "Failed 3"]
    assert len(page.all(".matrix a")) == 12


def test_the_preview_pairs_like_nodes_and_says_what_is_left_out(ask, slurm):
    slurm.add_node("a1", gpus=2, model="a100")
    slurm.add_node("c1")
    slurm.add_node("d1", gpus=2, flags=("DRAIN",))
    page = Page(ask("/benchmarks/nccl-tests/slow-nodes/", action="preview", **{"pair-rounds": 2}))
    outline = page.text("#outline")
    assert page.text("#count") == "4 runs"
    assert "export NCCL_ALGO=Ring" in page.text("#script")
    assert "at most 9 runs: 11 GPU-hours" in outline
    for words in ("n[1-4] 2 × H100", "a1 No similar node", "c1 It needs GPUs", "d1 Out of service"):
        assert words in outline
    assert not Sweep.objects.exists()


def test_unlike_nodes_are_not_compared(ask, slurm):
    slurm.add_node("old", cpus=8)
    ask()
    settle(slow="old")
    assert NodeResult.objects.get(node="old").verdict == "unclear"
    assert Run.objects.count() == 5


@pytest.mark.parametrize(
    ("typed", "problem"),
    [
        ({"nodelist": "n[1-"}, "is not a list of nodes"),
        ({"nodelist": "n1,<b>"}, "has no node named <b>"),
        ({"nodelist": "n1", "nodes": "2"}, "No node can be tested"),
        ({"time": "5m, 10m"}, "Time limit: give one value"),
        ({"variables": "A={1,2}"}, "$A: give one value"),
        ({"pair-rounds": "0"}, "Use between 1 and"),
        ({"figures": ""}, "needs a metric"),
    ],
)
def test_bad_input_is_explained_and_kept(ask, typed, problem):
    page, (name, text) = Page(ask(**typed)), next(iter(typed.items()))
    assert problem in page.text("#problems")
    (field,) = page.html.select(f"[name='{name}']")
    assert field.get("value", field.text).strip() == text
    assert not Sweep.objects.exists()


def test_another_template_keeps_the_place_and_the_nodes(ask):
    response = ask(nodelist="n1", cluster="alpha", time="1h", **{"other-template": "stream"})
    assert response.url == "/benchmarks/stream/slow-nodes/?cluster=alpha&nodelist=n1"
    assert ask("/benchmarks/training/slow-nodes/").status_code == 404


def test_a_node_that_is_drained_meanwhile_holds_nothing_up(ask, finish, tick, slurm, visit):
    ask()
    tick()
    change(slurm, "n4", flags=("DRAIN",))
    tick()
    page = visit(finish().get_absolute_url())
    assert page.text("#verdict strong") == "None of the 3 nodes that could be judged is slow."
    assert "n4" in page.text("#left-out")


def test_a_cancelled_search_sends_no_retest_and_blames_nobody(ask, finish, tick, slurm, web):
    ask()
    tick()
    end_jobs(slurm, slow="n2")
    web.post(f"/sweeps/{Sweep.objects.get().pk}/change/", {"action": "cancel"})
    finish()
    assert len(slurm.submissions) == 4
    assert NodeResult.objects.get(node="n2").verdict == "unclear"


def test_a_search_recurs_and_its_latest_result_counts(ask, wait, visit):
    ask()
    first = settle(slow="n2")
    assert visit(visit(first.get_absolute_url()).link("#again")).text("h1") == "Find slow nodes"
    recurrence.schedule(first, 1)
    wait(days=1)
    recurrence.recur(first.pk)
    settle()
    assert visit("/clusters/alpha/?colour=speed").all("#verdicts li:has(.cell)") == ["Normal 4"]
    assert visit("/clusters/alpha/nodes/n2/").all("#speed .verdict") == ["Normal", "Slow"]


def test_a_large_matrix_keeps_to_the_blamed_node_and_its_partners(ask, slurm, visit):
    for number in range(5, 61):
        slurm.add_node(f"n{number}", gpus=2)
    ask(nodes="2")
    sweep = settle(slow="n50")
    page = visit(sweep.get_absolute_url())
    assert page.all(".matrix .blamed") == ["n50n50"]
    assert len(page.all(".matrix .speed-slow")) == 6
    assert "32 of the 60 nodes" in page.text(".pairs figcaption")


def test_without_its_cluster_a_search_shows_as_a_plain_sweep(ask, visit, settings):
    ask()
    sweep = settle()
    settings.CLUSTERS = {}
    assert visit(sweep.get_absolute_url()).all("#point-table")
