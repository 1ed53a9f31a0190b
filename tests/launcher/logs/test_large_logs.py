"""A log is read in blocks, and nothing depends on where they end."""

import io
import random
import re
import statistics
import tracemalloc
from itertools import chain

import pytest

from launcher.core import figures, log_search
from launcher.logs import log as logs
from launcher.logs.diagnosis import diagnose
from launcher.logs.log import Log
from launcher.logs.readers import READERS, common
from tests.launcher.core.test_figure_patterns import figure, parsed
from tests.launcher.logs import samples
from tests.launcher.logs.samples import GOOD
from tests.support.templates import own


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(logs, "BLOCK", 300)
    monkeypatch.setattr(log_search, "_OVERLAP", 40)


@pytest.mark.parametrize("reader", READERS)
def test_a_reader_finds_the_same_wherever_the_blocks_end(reader, small_blocks, monkeypatch):
    log = GOOD[reader] + "CUDA out of memory\n"
    shifted = ["." * shift + "\n" + log for shift in range(0, 300, 13)]
    found = [diagnose(one, READERS[reader], {}, "FAILED") for one in shifted]
    monkeypatch.undo()
    assert found == [diagnose(log, READERS[reader], {}, "FAILED")] * len(found)


@pytest.mark.parametrize(
    "pattern",
    [
        r"^a (\d+)$",
        r"a \d+\nb (\d+)",
        r"(?<=\nb )(\d+)",
        r"\A\w (\d+)",
        r"(\d+)\s*\Z",
        r"c \d+[^c]*c (\d+)",
        r"(?s)a .*b (\d+)",
    ],
)
def test_a_pattern_finds_the_same_wherever_the_blocks_end(pattern, small_blocks):
    chance = random.Random(2)
    letters = chance.choices("abc", (30, 30, 1), k=2000)
    log = "".join(f"{letter} {chance.randrange(10**6)}\n" for letter in letters)
    values = [int(one) for one in re.findall(pattern, log, re.MULTILINE)]
    takes = {"sum": sum(values), "median": statistics.median(values), "last": values[-1]}
    assert {take: figure(pattern, log, take) for take in takes} == takes


def test_a_line_longer_than_a_block_loses_no_number(small_blocks):
    assert figure(r"n=(\d+)", "0: " + " n=12345" * 1000 + "\n", "sum") == 12345000


def test_what_needs_all_of_a_large_log_at_once_gives_no_figure(small_blocks, monkeypatch):
    monkeypatch.setattr(log_search, "MAX_AT_ONCE", 1000)
    log = "a 1\n" + "b 2\n" * 1000 + "c 3\n"
    spec = own('reader = "tests.launcher.core.test_figure_patterns:last_word"').spec
    for found in (
        parsed(r"(?s)a.*b (\d+)", log),
        parsed(r"a[^c]*c (\d+)", log),
        figures.parse_log(spec, log, {}),
    ):
        assert (found.status, found.figures) == ("invalid", {})
        assert "MiB" in found.message


@pytest.mark.parametrize(
    "reader", sorted(READERS.keys() - {"nanotron", "torch-collectives", "transformer"})
)
def test_more_results_than_a_reader_holds_give_no_figure(reader, monkeypatch):
    monkeypatch.setattr(common, "MAX_RESULTS", 20)
    found = diagnose(GOOD[reader] * 21, READERS[reader], {})
    assert (found.status, found.figures) == ("invalid", {})
    assert "more than 20 results" in found.message


def test_memory_does_not_grow_with_the_log(monkeypatch):
    monkeypatch.setattr(logs, "BLOCK", 16 << 10)
    monkeypatch.setattr(log_search, "_OVERLAP", 1 << 10)
    figure(r"Peak reserved: ([\d.]+)", "")  # compiling takes memory too
    noise = ("0: " + "." * 996 + "\n") * 150
    steps = samples.nanotron().splitlines(keepends=True)
    tracemalloc.start()
    try:
        log = Log(chain.from_iterable([f"0: {line}", noise] for line in steps))
        found = diagnose(log, READERS["nanotron"], {})
        most = figure(r"Peak reserved: ([\d.]+)", log, "sum")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (found.figures["tokens_per_s_per_gpu"], most) == (1020, 7200)
    assert peak < len(log) / 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_is_decoded_across_its_blocks(encoding, small_blocks):
    text = "took 5 µs █\n" * 200
    assert Log.from_file(io.BytesIO(text.encode(encoding))).read() == text
