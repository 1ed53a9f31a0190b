import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queues.usage import series
from queues.usage.series import POINTS, Credited

NOTHING = series.blank(0)


def add(stored, ends_s, values, span_s=60, bridged_s=150, job=1):
    about = series.blank(1, job=job, node=1, origin_s=0)
    spans = np.array([span_s], float), np.array([bridged_s], float)
    return series.add(stored, Credited(about, np.array(ends_s, float), np.array([values]), *spans))


@settings(max_examples=40)
@given(st.lists(st.floats(0, 100), min_size=1, max_size=300), st.integers(1, 50), st.data())
def test_the_mean_and_the_peak_lose_nothing_however_the_readings_come(values, size, data):
    step_s, stored = data.draw(st.sampled_from([5, 60, 300, 7200])), NOTHING
    ends_s = step_s * np.arange(1, len(values) + 1)
    for at in range(0, len(values), size):
        again = slice(max(0, at - 2), at + size)  # collections overlap
        stored = add(stored, ends_s[again], values[again], step_s)
    (one,) = stored
    assert one["measured_s"] == ends_s[-1]
    assert one["total"] / one["measured_s"] == pytest.approx(np.mean(values))
    assert one["peak"] == pytest.approx(max(values), abs=1e-4)
    count = int(np.ceil(ends_s[-1] / one["step_s"]))
    points = series.points_on(stored, 0, one["step_s"], count)[0]
    widths = np.diff(np.minimum(one["step_s"] * np.arange(count + 1), ends_s[-1]))
    assert count <= POINTS
    assert np.average(points, weights=widths) == pytest.approx(np.mean(values), abs=0.2)


def test_a_gap_is_not_measured_and_not_idle():
    stored = add(NOTHING, [60, 120, 900, 960], [0.0] * 4)
    assert (stored["measured_s"][0], stored["low_since_s"][0]) == (240, 840)
    known = ~np.isnan(series.points_on(stored, 0, 60, 17)[0])
    assert np.flatnonzero(known).tolist() == [0, 1, 14, 15]


def test_one_busy_reading_ends_idleness():
    stored = add(NOTHING, [60, 120, 180], [0, 3.0, 0.4])
    assert stored["low_since_s"][0] == 120


def test_each_job_is_stored_with_its_own_series():
    stored = add(add(NOTHING, [60], [10.0], job=7), [60], [20.0], job=3)
    packed = series.packed(stored)
    assert {pk: np.frombuffer(packed[pk], series.SERIES)["last"][0] for pk in packed} == {
        7: 10,
        3: 20,
    }
