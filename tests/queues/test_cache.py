import threading

import pytest

from queues.cache import Cache
from tests.support.overlap import Overlap, in_two_threads


def test_threads_that_ask_at_once_share_one_computation():
    cache, compute = Cache(4), Overlap(object)
    first, second = in_two_threads(lambda: cache("key", compute))
    assert (len(compute.calls), first) == (1, second)


def test_a_computation_does_not_hold_up_another_key():
    cache, both = Cache(4), threading.Barrier(2, timeout=30)
    assert sorted(in_two_threads(lambda: cache(threading.get_ident(), both.wait))) == [0, 1]


def test_a_computation_may_use_the_cache():
    cache = Cache(4)
    assert cache("outer", lambda: cache("inner", lambda: 1) + 1) == 2


def test_a_failure_is_not_kept():
    cache = Cache(4)
    with pytest.raises(ZeroDivisionError):
        cache("key", lambda: 1 / 0)
    assert cache("key", lambda: 1) == 1


def test_the_least_recently_used_value_makes_room():
    cache = Cache(2)
    for key in "abac":
        cache(key, lambda: "old")
    assert [cache(key, lambda: "new") for key in "acb"] == ["old", "old", "new"]
