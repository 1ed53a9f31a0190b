import pytest
from hypothesis import given
from hypothesis import strategies as st

from queues.scheduler import features, sbatch_flags, sbatch_options
from queues.scheduler.records import ShapeRecord

SCRIPT = """#!/bin/bash
#SBATCH -p gpu -N 2  # two will do
#SBATCH --gres gpu:h100:4 --mem=64g
##SBATCH --exclusive
#SBATCH --time=30:00 -J "my job"
srun -n 99 train --qos=x
#SBATCH --qos=late
"""
LINE = """$ sbatch -pgpu --nodes=2 \\
    --gpus-per-node=h100:4 –mem 65536 -t30 -J 'my job' job.sh --qos=x"""


@pytest.mark.parametrize("text", [SCRIPT, "\ufeff" + SCRIPT.replace("\n", "\r\n"), LINE])
def test_a_script_and_a_line_read_alike(text):
    shape = ShapeRecord(min_nodes=2, max_nodes=2, gpus=4, gpu_model="h100", memory_mib=65536)
    assert sbatch_options.read(text) == sbatch_options.Request(
        shape=shape, time_s=1800, partition="gpu", name="my job"
    )


@pytest.mark.parametrize(
    "line",
    [
        "-N2-4 -n9 -c3 --mem-per-cpu=1500 -G a100:3 -C 'a|b' -x n[1-2] --exclusive -L x:2 -t 1-12",
        "--mem=0 --gres=shard:2 --tmp=1G",
    ],
)
def test_what_is_written_reads_back(line):
    assert sbatch_options.read(
        sbatch_flags.write(sbatch_options.read(line))
    ) == sbatch_options.read(line)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hello", "holds no option"),
        ("--mem=2.5G", "whole number"),
        ("--mem=1G --mem-per-cpu=1G", "only one of"),
        ("-t 2h", "--time=2h cannot be read"),
        ("--gpus=9999999999P", "so many"),
        ("-t " + "9" * 400, "cannot be read"),
        ("-N $NODES", "whole number"),
        ("-J 'open", "quote is left open"),
        ("-N2 --gres=N/A", "like gpu:h100:4"),
        ("-" * 70_000, "more than 64 KiB"),
    ],
    ids=lambda text: text[:20],
)
def test_what_sbatch_would_refuse_gets_a_message(text, message):
    with pytest.raises(ValueError, match=message):
        sbatch_options.read(text)


@given(
    st.lists(
        st.sampled_from(
            ["-N", "-t", "--gres", "-G", "-w", "-", "=", " ", "gpu", ":", "9", "[", ",", "\n"]
        )
    )
)
def test_any_text_gives_a_request_or_a_message(parts):
    try:
        request = sbatch_options.read("".join(parts))
    except ValueError:
        return
    assert request.shape.min_nodes >= 1


@pytest.mark.parametrize(
    ("expression", "matches"),
    [("a&b", True), ("a,c", False), ("c|a", True), ("a|b&c", False), ("a&(c|b)", True)],
)
def test_features_are_read_from_left_to_right(expression, matches):
    assert features.matcher(expression)({"a", "b"}) == matches
