"""Each expected value is what sbatch itself made of the same text."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from queues.scheduler import sbatch_flags, sbatch_options
from queues.scheduler.records import GresRequest
from queues.scheduler.sbatch import times

SCRIPTS = Path(__file__).parent / "scripts"


def script(*directives):
    lines = (one if one.startswith("#") else f"#SBATCH {one}" for one in directives)
    return "\n".join(["#!/bin/bash", *lines, "hostname"])


def told(request, names):
    return {name: getattr(request.shape, name, getattr(request, name, None)) for name in names}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("backslash-in-a-comment", {"gpus": 8, "gpu_model": "h100"}),
        ("calls-sbatch", {"gpus": 8, "time_s": 12 * 3600}),
        ("gpus-named-twice-a", {"gpus": 2, "gpus_per": "node", "gres": (), "unread": ()}),
        ("harmless-option-a", {"gpus": 1, "unread": ()}),
        ("indented", {"gpus": 0, "time_s": 600}),
        ("options-in-an-array", {"gpus": 1, "unread": ()}),
        ("pbs-lines-a", {"min_nodes": 5, "partition": "gpu", "qos": "normal"}),
    ],
)
def test_only_the_header_of_a_script_is_read(name, expected):
    request = sbatch_options.read((SCRIPTS / f"{name}.sbatch").read_text(), "24.11.5")
    assert told(request, expected) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--part gpu --tasks=2 -HOn4", {"partition": "gpu", "tasks_per_node": 2, "is_held": True}),
        (script("-J", "#SBATCH name -N2#two", "-C 'a|b'"), {"min_nodes": 2, "features": "a|b"}),
        (script("--array=[1-5]%2", "--gres=", "-t 1:01"), {"array": "1-5%2", "time_s": 120}),
        (script("-N4 -n2"), {"min_nodes": 2, "max_nodes": 2}),
        (script("--gpus=8 --gpus-per-node=4"), {"min_nodes": 2, "max_nodes": 2, "gpus": 4}),
        (script("--gpus=4 --gpus-per-task=2"), {"tasks": 2, "gpus": 2, "gpus_per": "task"}),
        (script("-n8 --ntasks-per-gpu=2"), {"tasks": 8, "gpus": 4, "gpus_per": "job"}),
        (script("--gres=gpu:2 --gpus-per-node=4"), {"gpus": 2}),
        (script("-N2 --threads-per-core=2"), {"tasks": 4}),
        (script("--hint=nomultithread"), {"threads_per_core": 1}),
        (script("--hint=nomultithread --ntasks-per-core=1"), {"threads_per_core": None}),
        (script("--gres=shard:3"), {"gres": (GresRequest(name="shard", count=3),), "unread": ()}),
        (script("--exclusive=user --nice"), {"exclusive": False, "exclusive_to": "user"}),
        (script("-n2 --tres-per-task=cpu=4,gres/gpu=1"), {"cpus_per_task": 4, "gpus": 1}),
        (script("--reboot", "--propagate"), {"unread": ("--reboot",)}),
        (script("-N3", "#PBS -l nodes=2:ppn=4,mem=2gb"), {"tasks": 8, "memory_mib": 2048}),
        (script("--ignore-pbs", "#PBS -l nodes=2"), {"min_nodes": 1}),
        (script("#PBS -l select=2:ncpus=8:mpiprocs=2:ngpus=1"), {"cpus_per_task": 4, "gpus": 0}),
        (script("#BSUB -n 4 -W 30", "#PBS -q gpu"), {"tasks": 4, "time_s": 1800, "partition": ""}),
        ("sbatch -N3 job.sh\n" + script("-N2 -c4"), {"min_nodes": 3, "cpus_per_task": 4}),
        ("$ cat job.sh\n" + script("-N2") + "\n[al@login ~]$ sbatch -N3 job.sh", {"min_nodes": 3}),
        (script("-N2") + "\ncat <<END\n$ sbatch -N3 job.sh\nEND", {"min_nodes": 2}),
        ("    #SBATCH -N2\n    #SBATCH –mem=1G", {"min_nodes": 2, "memory_mib": 1024}),
        ("srun --pty -l --gres=gpu:1 bash -l", {"gpus": 1, "unread": ()}),
        ("#!/bin/sh\nhostname", {"min_nodes": 1, "max_nodes": None}),
    ],
)
def test_options_mean_what_they_do_to_sbatch(text, expected):
    assert told(sbatch_options.read(text, "24.11.5"), expected) == expected


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ((SCRIPTS / "gpus-per-task-alone-a.sbatch").read_text(), "wants --ntasks, --gpus"),
        ((SCRIPTS / "short-option-equals-a.sbatch").read_text(), "short option takes no ="),
        ((SCRIPTS / "stray-word-a.sbatch").read_text(), "Invalid directive: 'try'"),
        (script("–nodes=2"), "typographic dash"),
        ("--cpus=4", "short for more than one option"),
        ("--nodez=2", "no option --nodez"),
        ("--gpus=1 -c2 --cpus-per-gpu=2", "only one of --cpus-per-task and --cpus-per-gpu"),
        ("-N1 -c4 --gpus-per-task=1", "wants --ntasks"),
        ("--gpus=h100:2 --gres=gpu:2", "type in each option"),
        ("--gres=gpu:1,shard:1", "not both"),
        ("--gpus=6 --gpus-per-node=4", "multiple of"),
        ("-N3 --gpus=2", "one a node"),
        ("--mem-per-gpu=1G", "needs a GPU"),
        ("-t 10 --time-min=20", "more than --time"),
        ("-d afterok:$JOB", "sbatch does not expand"),
        ("--begin=now+1h", "like 16:00"),
        ("sbatch -t 10\n" + script("-t 2h"), "--time=2h"),
        ("sbatch --mem=1G\n" + script("--mem-per-cpu=1G"), "only one of"),
        (script("#PBS -l select=1:mem=1gb:ngpus=1"), "--mem=1gb:ngpus=1"),
        (script("#BSUB -R span"), "reads #BSUB lines too"),
    ],
    ids=lambda text: text[-25:],
)
def test_what_sbatch_refuses_is_refused_with_the_reason(text, reason):
    with pytest.raises(ValueError, match=reason):
        sbatch_options.read(text, "24.11.5")


@pytest.mark.parametrize(
    ("text", "accepts", "refuses"),
    [
        ("--gres=gpu:2 --gpus-per-node=2", "24.11.5", "26.05.5"),
        ("--gres=gpu:0 --gpus-per-node=2", "24.11.5", "26.05.5"),
        ("--gres= -N1", "24.11.5", "22.05.8"),
        ("--exclusive --oversubscribe", "22.05.8", "24.11.5"),
        ("--ntasks-per-node=2 --gpus-per-task=1", "22.05.8", "24.11.5"),
        ("-N2 --segment=2", "24.11.5", "22.05.8"),
        ("-N1 -w n[1-2]", "24.11.5", "22.05.8"),
        (script("-J a\\ b"), "24.11.5", "22.05.8"),
    ],
)
def test_the_clusters_version_decides(text, accepts, refuses):
    request = sbatch_options.read(text)
    assert not sbatch_options.for_version(request, accepts).refusal
    assert sbatch_options.for_version(request, refuses).refusal


def test_a_later_part_of_a_job_inherits_only_some_options():
    request = sbatch_options.read(script("-A ml -p gpu -t 9 --gpus=2", "hetjob", "-n 4"))
    (second,) = request.other_parts
    expected = {"account": "ml", "time_s": 540, "partition": "", "gpus": 0, "tasks": 4}
    assert told(second, expected) == expected
    assert sbatch_flags.offer(request).header is None


@pytest.mark.parametrize(
    ("directives", "change", "flags", "header"),
    [
        (["--gres=gpu:h100:4,nic:1"], {"gpus": 3}, "--gres=gpu:h100:3,nic:1", None),
        (["--gpus=4 --hint=nomultithread"], {"gpus": 3}, "--gpus=3 --hint=nomultithread", None),
        (["-N2", "#PBS -l nodes=4"], {"min_nodes": 1, "max_nodes": 1}, "--nodes=1", None),
        (
            ["-J 'a #1'", "--mem-per-cpu=1G"],
            {"memory_mib": 500, "memory_per": "node"},
            "--mem=500M",
            '#SBATCH --job-name="a #1"\n#SBATCH --mem=500M',
        ),
        (
            ["--gpus=4 --gpus-per-task=1"],
            {"tasks": 3},
            "--ntasks=3 --gpus-per-task=1",
            "#SBATCH --ntasks=3\n#SBATCH --gpus-per-task=1",
        ),
    ],
)
def test_flags_override_the_script_or_come_with_a_header(directives, change, flags, header):
    request = sbatch_options.read(script(*directives))
    offer = sbatch_flags.offer(replace(request, shape=replace(request.shape, **change)))
    assert (offer.flags, offer.header) == (flags, header)


def test_directives_with_a_typographic_dash_come_back_corrected():
    offer = sbatch_flags.offer(sbatch_options.read("#SBATCH –nodes=2"))
    assert offer.header == "#SBATCH --nodes=2"


def test_a_change_that_sbatch_would_refuse_is_not_accepted():
    request = sbatch_options.read("-N2 --gpus=4")
    fewer = [replace(request, shape=replace(request.shape, gpus=count)) for count in (1, 2)]
    assert list(map(sbatch_flags.accepted, fewer)) == [None, fewer[1]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now+3hours", "2031-05-10T15:00"),
        ("9:00", "2031-05-11T09:00"),
        ("4:30pm", "2031-05-10T16:30"),
        ("tomorrow", "2031-05-11T00:00"),
        ("teatime", "2031-05-10T16:00"),
        ("03/01", "2032-03-01T00:00"),
        ("2031-06-01T08:15:00", "2031-06-01T08:15"),
    ],
)
def test_a_time_or_day_alone_is_the_next_such(text, expected):
    now = datetime(2031, 5, 10, 12, tzinfo=UTC)
    assert times.moment(text, now) == datetime.fromisoformat(expected).replace(tzinfo=UTC)
