import random

import pytest

from tests.fuzz.mutations import mutate
from tests.fuzz.targets import TARGETS


@pytest.fixture(params=TARGETS)
def target(request, monkeypatch):
    monkeypatch.delenv("NODEGLASS_CORPUS", raising=False)
    return TARGETS[request.param]


def test_a_target_takes_its_seeds_and_keeps_its_rule_when_they_are_mutated(target):
    seeds, chance = target.seeds(), random.Random(0)
    assert sum(map(target.check, seeds)) >= max(1, len(seeds) // 3)
    for _ in range(20):
        target.check(mutate(chance.choice(seeds), chance))
