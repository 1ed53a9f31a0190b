import itertools
import json
import random

import pytest

from launcher.logs.diagnosis import diagnose
from launcher.logs.log_result import Status
from launcher.logs.readers import READERS
from launcher.node_checks import pairing
from launcher.verdicts.outliers import NodeTest, PeerComparison, Purpose, Verdict


def names(count):
    return [f"n{number:02}" for number in range(1, count + 1)]


def alone(nodes):
    return [(node,) for node in nodes]


def paired(nodes, rounds=None):
    return [
        pair for one_round in itertools.islice(pairing.rounds(nodes), rounds) for pair in one_round
    ]


def search(first, measure, **more):
    """`measure` gives the figure of a trial, or None if it fails."""
    tests, next_tests = [], [NodeTest(nodes) for nodes in first]
    while next_tests:
        for test in next_tests:
            figure = measure(test)
            tests.append(NodeTest(test.nodes, test.purpose, figure, figure is None))
        comparison = PeerComparison(tests, **more)
        next_tests = comparison.next_tests()
    assert len(tests) - len(first) <= 2 * len(comparison.nodes) + 1
    return {node: comparison.assessment(node).verdict for node in comparison.nodes}


def blamed(verdicts):
    return {n: v for n, v in verdicts.items() if v in (Verdict.SLOW, Verdict.FAILING)}


@pytest.mark.parametrize("count", range(2, 10))
def test_rounds_are_disjoint_and_hold_every_pair_once(count):
    rounds = list(pairing.rounds(names(count)))
    assert sorted(paired(names(count))) == list(itertools.combinations(names(count), 2))
    assert all(
        len({n for pair in one_round for n in pair}) == 2 * len(one_round) for one_round in rounds
    )
    for most in (None, 1, 3, 100):
        assert pairing.count(count, most) == len(paired(names(count), most))


SHAPES = [alone(names(3)), alone(names(20)), paired(names(3)), paired(names(4))]
SHAPES += [paired(names(4), 2), paired(names(6), 1), paired(names(17), 3), paired(names(17))]


@pytest.mark.parametrize("first", SHAPES)
def test_a_slow_node_is_blamed_and_its_partners_are_not(first):
    verdicts = search(first, lambda test: 60 if "n02" in test.nodes else 100)
    assert verdicts.pop("n02") == Verdict.SLOW
    assert set(verdicts.values()) == {Verdict.NORMAL}


@pytest.mark.parametrize("first", [alone(names(4)), paired(names(4)), paired(names(9), 2)])
def test_a_node_that_keeps_failing_is_blamed(first):
    verdicts = search(first, lambda test: None if "n02" in test.nodes else 100)
    assert blamed(verdicts) == {"n02": Verdict.FAILING}


def test_where_lower_is_better_a_high_figure_is_slow():
    figures = {"n01": 20, "n02": 5}
    verdicts = search(alone(names(6)), lambda t: figures.get(t.nodes[0], 10), lower_is_better=True)
    assert blamed(verdicts) == {"n01": Verdict.SLOW}


def test_one_bad_run_is_cleared_by_a_retest():
    unlucky = NodeTest(("n02",))
    verdicts = search(alone(names(4)), lambda test: 10 if test == unlucky else 100)
    assert verdicts["n02"] == Verdict.CLEARED


def test_a_small_loss_among_very_steady_nodes_is_normal():
    verdicts = search(alone(names(9)), lambda test: 95 if "n02" in test.nodes else 100)
    assert set(verdicts.values()) == {Verdict.NORMAL}


def test_nobody_is_blamed_if_all_have_slowed_by_the_retests():
    def measure(test):
        return 100 if test.purpose == Purpose.FIRST and "n04" not in test.nodes else 50

    assert search(alone(names(4)), measure)["n04"] == Verdict.UNCLEAR


@pytest.mark.parametrize(
    ("first", "figures"),
    [
        (alone(names(2)), {"n01": 100, "n02": 1}),
        (paired(names(4), 1), {"n01": 100, "n02": 1}),
        (alone(names(9)), dict.fromkeys(names(3), 100)),
        (alone(names(4)), dict.fromkeys(names(4), 0)),
    ],
)
def test_too_little_to_go_by_gives_no_verdict(first, figures):
    assert set(search(first, lambda t: figures.get(t.nodes[0])).values()) == {Verdict.UNCLEAR}


@pytest.mark.parametrize("first", [alone(names(16)), paired(names(16), 3)])
@pytest.mark.parametrize("noise", [0.02, 0.1])
def test_noise_alone_blames_nobody(first, noise):
    chance = random.Random(1)
    found = [blamed(search(first, lambda _: chance.gauss(100, 100 * noise))) for _ in range(50)]
    assert not any(found)


@pytest.fixture
def recorded(corpus):
    """A retest is answered by the log of that pair, so a bad link stays bad."""
    folder, figures = corpus / "benchmark-output" / "nccl-pairwise", {}
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        found = diagnose((folder / name).read_text(), READERS["nccl-tests"], {})
        figure = found.figures["busbw_gb_s"] if found.status == Status.OK else None
        figures[frozenset(case["figures"]["pair"])] = figure
    assert len(figures) == 136
    return figures


@pytest.mark.corpus
@pytest.mark.parametrize("rounds", [1, 3, None])
def test_real_slow_pairs_blame_no_node(recorded, rounds):
    hosts = sorted(frozenset.union(*recorded))
    verdicts = search(paired(hosts, rounds), lambda test: recorded[frozenset(test.nodes)])
    assert not blamed(verdicts)
    assert rounds or set(verdicts.values()) == {Verdict.NORMAL, Verdict.CLEARED}


@pytest.mark.corpus
@pytest.mark.parametrize("share", [0.4, 0.8])
def test_among_real_slow_pairs_a_slowed_node_alone_is_blamed(recorded, share):
    hosts = sorted(frozenset.union(*recorded))
    for slowed in hosts:
        figures = {p: f and f * (share if slowed in p else 1) for p, f in recorded.items()}
        verdicts = search(paired(hosts), lambda t, figures=figures: figures[frozenset(t.nodes)])
        assert blamed(verdicts) == {slowed: Verdict.SLOW}
