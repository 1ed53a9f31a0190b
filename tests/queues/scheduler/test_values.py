import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from queues.backends.slurm.values import gpus, gres, printed_states
from queues.scheduler import hostlist, job_ids, parsing, tres

NAMES = st.from_regex(r"[ab][ab-]?[0-9]{0,3}", fullmatch=True)
PARSERS = [hostlist.expand, gres.parse, tres.parse, job_ids.parse, parsing.duration_s]


@given(st.lists(NAMES, max_size=12))
def test_compressed_names_expand_to_themselves(names):
    assert hostlist.expand(hostlist.compress(names)) == names


def test_runs_of_names_become_ranges():
    assert hostlist.compress(["n08", "n09", "n10", "n12", "login"]) == "n[08-10,12],login"


@given(st.sampled_from(PARSERS), st.text("gpu:=/()[],-_+.%019IDXG ", max_size=20))
def test_nonsense_is_read_or_refused_but_never_crashes(parse, text):
    with contextlib.suppress(ValueError):
        assert parse(text) == parse(text)


def test_a_sleeping_node_that_does_not_respond_is_not_down():
    assert not printed_states.node_state("IDLE+CLOUD+POWERED_DOWN+NOT_RESPONDING").is_down


def uses(configured, used):
    return [(gpu.type, gpu.use) for gpu in gpus.devices(configured, used)]


def test_a_busy_gpu_has_the_model_that_slurm_names_at_its_index():
    found = uses("gpu:a:2,gpu:b:1", "gpu:a:0(IDX:N/A),gpu:b:1(IDX:0)")
    assert found == [("b", "allocated"), ("a", "idle"), ("a", "idle")]


def test_shards_belong_to_the_gpus_of_their_model():
    found = uses(
        "gpu:a:1,gpu:b:2,shard:b:8", "gpu:a:0(IDX:N/A),gpu:b:0(IDX:N/A),shard:b:1(0/4,1/4)"
    )
    assert found == [("a", "idle"), ("b", "idle"), ("b", "shared")]


def test_mps_lends_out_a_gpu_too():
    assert uses("gpu:1,mps:100", "gpu:(null):0(IDX:N/A),mps:(null):30(30/100)") == [
        (None, "shared")
    ]


def test_gpus_that_are_only_counted_are_still_busy():
    assert [use for _, use in uses("gpu:3", "gpu:2")] == ["allocated", "allocated", "idle"]


@pytest.mark.corpus
def test_a_production_clusters_gpus_add_up(corpus):
    file = corpus / "slurm-output" / "public" / "production-text" / "sinfo_gres.txt"
    if not file.exists():
        pytest.skip(f"the corpus has no {file.name}")
    rows = [line.split() for line in file.read_text().splitlines() if "gpu:" in line]
    assert rows
    for _, configured, used, *_ in rows:
        devices = gpus.devices(configured, used)
        assert len(devices) == gres.gpu_count(gres.parse(configured))
        assert sum(gpu.use == "allocated" for gpu in devices) == gres.gpu_count(gres.parse(used))
