"""Real Slurm judges `fit`. With -m long -s, it prints the figures of the manual."""

import pytest

from tests.support import differential
from tests.support.lab import Lab

SEED = 2


@pytest.fixture
def contest(version, add_cluster, command, tmp_path_factory):
    with Lab(f"{version}-testfit").started(differential.CONF) as lab:
        backend = lab.backend("portal", tmp_path_factory.mktemp("s"))
        cluster = add_cluster("lab", backend)
        yield lambda patience_s: differential.Differential(lab, cluster, command, SEED, patience_s)
        backend.disconnect()


def test_a_few_random_requests(contest):
    judged = contest(patience_s=4)
    for _ in range(2):
        judged.round(10)
    assert len(judged.those("now", "now")) >= 3, judged.report()
    assert len(judged.wrong) <= 1, judged.report()
    assert judged.those("never") == judged.those("never", "never"), judged.report()


@pytest.mark.long
def test_three_hundred_random_requests(contest):
    judged = contest(patience_s=2.5)
    for _ in range(20):
        judged.round(15)
    print(judged.report())
    hits = len(judged.those("now", "now"))
    assert min(len(judged.those(happened=one)) for one in ("now", "later", "never")) >= 60
    assert hits >= 0.98 * len(judged.those("now"))
    assert hits >= 0.95 * len(judged.those(happened="now"))
    assert judged.those("never") == judged.those("never", "never")
