import json
import re
import time
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.logs.diagnosis import diagnose
from launcher.logs.readers import READERS
from tests.launcher.logs.samples import GOOD

JUNK = ["", "\n", "nan", "-inf", "1e999", "1e-320", "0", "-1", "9" * 5000, "²", "\x00", "{", "null"]
JUNK += ["[]", '"\\ud800"', "true", "N/A", "1e29", " 0: ", "[1,0]<stdout>:"]
NUMBERS = ["nodes", "tasks", "max_size", "min_size", "world_size", "batch_tokens", "cache", "bs"]
ASKED = dict.fromkeys(NUMBERS, 4096) | {"gpu_model": "h100", "collective": "all_reduce"}


def assert_storable(found):
    stored = json.dumps(asdict(found), allow_nan=False, ensure_ascii=False).encode()
    assert b"\\u0000" not in stored
    assert len(stored) < 200_000


@pytest.mark.parametrize("reader", READERS)
@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    edits=st.lists(st.tuples(st.integers(0, 999), st.sampled_from(JUNK)), max_size=6),
    kept=st.one_of(st.none(), st.integers(0, 1500)),
    asked=st.sampled_from([{}, ASKED]),
    state=st.sampled_from([None, "COMPLETED", "FAILED", "TIMEOUT"]),
)
def test_a_mutilated_log_still_gives_findings_that_can_be_stored(reader, edits, kept, asked, state):
    pieces = re.split(r"([\s,]+)", GOOD[reader])
    for at, junk in edits:
        pieces[at % len(pieces)] = junk
    assert_storable(diagnose("".join(pieces)[:kept], READERS[reader], asked, state))


@pytest.mark.parametrize("reader", READERS)
def test_endless_lines_and_deep_json_are_read_quickly(reader):
    parts = [" ", "1", "[", "a.", "Error: ", "iteration: ", "[1,0]<stdout>:", ": not found"]
    deep = "[" * 100_000
    log = "\n".join(part * (100_000 // len(part)) for part in parts)
    log += f'\n{{"fio version": {deep}\nnodeglass-collective {deep}\n'
    began = time.process_time()
    assert_storable(diagnose(log, READERS[reader], ASKED))
    assert time.process_time() - began < 3
