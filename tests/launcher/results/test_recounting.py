"""The list's count of regressions follows the figures that a sweep is compared with."""

import pytest

from launcher.running import recurrence


@pytest.mark.parametrize("is_pinned", [True, False], ids=["baseline", "earlier turn"])
def test_repeats_that_are_run_again_count_for_other_sweeps(
    measure, pin, change, tick, end, wait, visit, is_pinned
):
    first = measure(lambda run: 100 if run.repeat == 1 else "Segmentation fault", repeats=5)
    if is_pinned:
        pin(first)
        measure(lambda run: 50)
    else:
        recurrence.schedule(first, 1)
        wait(days=1)
        recurrence.recur(first.pk)
        tick()
        end("answer: 50")
        tick()
    assert "1 regressed" in visit("/benchmarks/").all(".state")

    change(first, "rerun failed")
    tick()
    end("answer: 50")
    tick()
    tick()
    assert "1 regressed" not in visit("/benchmarks/").all(".state")
    assert first.owner.sweeps.first().regressions == 0
