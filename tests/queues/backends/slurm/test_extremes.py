"""Numbers that no column holds, and lists that no memory does."""

import re
from datetime import UTC, datetime

import pytest

from queues.backends.slurm.text import files, licenses, sbatch, users
from queues.backends.slurm.text.backend import TextBackend
from queues.backends.slurm.values import gres, numbers
from queues.scheduler import (
    dependencies,
    hostlist,
    job_ids,
    parsing,
    sbatch_flags,
    sbatch_options,
    tres,
)
from queues.scheduler.backend import BackendError
from queues.scheduler.transports import Reply
from tests.support.recordings import MARK, Replay

WRAPPED = str(2**64 - 2)
ENDLESS = "9" * 5000
NOW = datetime.now(UTC)


def changed(command, pattern, new):
    replay = Replay("24.11")
    for key in (key for key in replay.answers if command in key):
        replay.answers[key] = re.sub(pattern, new, replay.answers[key])
    return TextBackend(replay)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (hostlist.expand, "a" * 1900 + "[1-400][1-400]", "longer than 255 characters"),
        (hostlist.expand, "n[1-65536]," * 4, "more than 200,000 hosts"),
        (sbatch_options.read, "-x n[1-300][1-300]", "more than 65,536 nodes"),
        (sbatch_options.read, " ".join(f"-n{n}" for n in range(201)), "more than 200 options"),
        (gres.parse, "gpu:1(IDX:0-4000000)", "more than 65,536 indices"),
        (gres.parse, "gpu:9999999P", "so many"),
        (job_ids.parse, WRAPPED, "not a job id"),
        (parsing.duration_s, "9" * 400 + ":00.5", "not a duration"),
        (numbers.exit_status, "4294967294:0", "too large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_past_its_limit_is_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_names_that_end_in_more_digits_than_a_range_takes_are_left_whole():
    names = [f"n{10**19 + n}" for n in range(2)]
    assert hostlist.expand(hostlist.compress(names)) == names


def test_options_as_we_write_them_can_be_pasted_back():
    request = sbatch_options.read("-w n[1-2] -L ansys:5")
    assert sbatch_options.read(sbatch_flags.write(request)) == request


def test_an_amount_that_no_cluster_has_is_unknown():
    found = tres.parse(f"cpu=4,energy={WRAPPED},mem={WRAPPED}M,node={'9' * 400},gres/gpu=9999P")
    assert (found.cpus, found.memory_mib, found.nodes, found.gpus) == (4, None, None, None)
    assert parsing.duration_s("213503982334601-07:00:14") is None


def test_an_ended_job_whose_elapsed_time_wrapped_around_is_kept_without_it():
    slurm = changed("--allusers", rf"(?m)^((?:.*?{MARK}){{12}})\d+", rf"\g<1>{WRAPPED}")
    reading = slurm.history(NOW, NOW, None)
    assert reading.unreadable == {}
    assert {job.ran_s for job in reading.records} == {None}


def test_use_that_slurm_has_counted_below_zero_is_unknown():
    slurm = changed("assoc_mgr", r"(GrpJobs=\w+)\(\d+\)", r"\1(4294967295)")
    assert {one.running_jobs for one in slurm.allocations()[0].records} == {None}
    slurm = changed("assoc_mgr", r"(cpu=\w+)\(\d+\)", rf"\1({WRAPPED})")
    assert {one.cpus_in_use for one in slurm.allocations()[0].records} == {None}
    slurm = changed("assoc_mgr", r"Efctv=[\d.]+", "Efctv=-nan")
    assert {one.raw_usage for one in slurm.allocations()[0].records} == {None}


@pytest.mark.parametrize(
    ("old", "new"), [("MinNodes=", "MinNodes=4294967294"), (" Nodes=", " Nodes=[")]
)
def test_a_partition_that_could_not_be_stored_or_shown_costs_only_itself(old, new):
    replay = Replay("24.11")
    before = len(TextBackend(replay).partitions().records)
    replay.edit("partitions", old, new)
    reading = TextBackend(replay).partitions()
    assert (len(reading.records), len(reading.unreadable)) == (before - 1, 1)


def test_a_half_life_without_end_is_unknown():
    slurm = changed("show config", r"(PriorityDecayHalfLife *= ).*", r"\1UNLIMITED")
    assert slurm.describe().usage_half_life_s is None


def test_endless_digits_are_no_number():
    assert licenses.parse(f"LicenseName=a Total={ENDLESS} Free=1\n") == []
    assert users.parse(f"ines:x:{ENDLESS}:1::/home:/bin/sh:ml", ["ines"]) == []
    assert dependencies.parse(f"after:1+{ENDLESS}")[0].job_id is None
    assert sbatch.parse(Reply(0, f"12\n{ENDLESS}\n".encode(), "")).job_id == 12
    assert "Server threads" in dict(
        changed("sdiag", r"count: +\d+", f"count: {ENDLESS}").diagnostics().figures
    )


@pytest.mark.parametrize("head", ["Welcome", "4 9"])
def test_a_file_without_a_sound_size_is_a_failure_of_the_cluster(head):
    with pytest.raises(BackendError, match=f"size was given as '{head}'"):
        files.parse(Reply(0, f"{head}\n".encode(), ""), 100)
