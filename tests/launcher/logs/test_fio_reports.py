"""Only the final report of each node counts, and only nodes that ran together are summed."""

import json

import pytest

from launcher.logs.diagnosis import diagnose
from launcher.logs.readers import READERS
from tests.launcher.logs.samples import fio, fio_job

UNKNOWN = 2**31 - 1
EPOCH = 1_790_000_000_000


def job(ms, mib, start, **more):
    entry = fio_job(mib, **more)
    longest = 90_000 + start % 1000 + min(ms, 3800)
    entry["read"] |= {"runtime": ms, "io_bytes": ms, "lat_ns": {"min": 500, "max": longest}}
    return entry


def reports(mib, delay=0, has_start=True):
    """What fio 3.39 prints in a run of five seconds, with --status-interval=1."""
    for ms, eta in zip(
        (800, 1800, 2800, 3800, 4800, 5000), (UNKNOWN, UNKNOWN, 2, 1, 0, 0), strict=True
    ):
        start = EPOCH + delay
        entry = job(ms, mib if ms == 5000 else 7, start, eta=eta, elapsed=ms // 1000 + 1)
        entry["read"]["lat_ns"]["min"] += delay
        document = json.loads(fio(entry | {"job_start": start * has_start}))
        yield json.dumps(document | {"timestamp_ms": start + ms}, indent=2) + "\n"


def read(documents, **asked):
    return diagnose("".join(documents), READERS["fio"], asked)


@pytest.mark.parametrize("has_start", [True, False])
@pytest.mark.parametrize("rates", [[100], [100, 50, 25]])
def test_interim_reports_are_no_nodes(rates, has_start):
    nodes = [list(reports(mib, 30 * n, has_start)) for n, mib in enumerate(rates)]
    for order in (nodes, zip(*nodes, strict=True)):
        found = read(one for some in order for one in some)
        assert (found.status, found.figures["bandwidth_mib_s"]) == ("ok", sum(rates))
        assert found.traits["nodes"] == len(rates)


def test_one_interim_report_just_before_the_end_is_no_node():
    assert read(list(reports(100))[-2:]).figures["bandwidth_mib_s"] == 100


@pytest.mark.parametrize("has_start", [True, False])
@pytest.mark.parametrize("others", [0, 1])
def test_a_node_without_its_final_report_leaves_no_figure(others, has_start):
    found = read([*list(reports(100, 0, has_start))[:4], *list(reports(9, 30, has_start)) * others])
    assert (found.status, found.figures) == ("incomplete", {})


def test_nodes_that_start_in_the_same_millisecond_are_both_counted():
    first, second = (json.loads(list(reports(mib))[-1]) for mib in (100, 50))
    second["timestamp_ms"] += 40
    second["jobs"][0]["read"]["lat_ns"] = {"min": 400, "max": 200_000}
    assert read(map(json.dumps, (first, second))).figures["bandwidth_mib_s"] == 150


def test_runs_that_followed_one_another_are_not_summed():
    found = read([list(reports(100))[-1], list(reports(50, 6000))[-1]])
    assert (found.figures["bandwidth_mib_s"], found.traits["nodes"]) == (100, 1)
    assert "2 runs" in found.notes[0]


def test_a_client_counts_the_last_report_of_each_job():
    options = {"hostname": "a", "job options": {"numjobs": "2"}}
    stats = [job(ms, mib, n, **options) for ms, mib in ((900, 7), (2000, 100)) for n in range(2)]
    found = read([json.dumps({"fio version": "fio-3.39", "client_stats": stats})])
    assert found.figures["bandwidth_mib_s"] == 200
