import pytest

from tests.support import surface


@pytest.fixture(scope="module")
def present():
    return surface.present()


def test_nothing_public_has_gone(present):
    assert sorted(surface.listed() - present) == []


def test_nothing_becomes_public_unnoticed(present):
    assert sorted(present - surface.listed()) == [], "If meant: python -m tests.support.surface"
