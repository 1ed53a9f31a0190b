"""Changes go as flags, or as a copy where no flag can undo a directive."""

import pytest

from launcher.scripts import checks, options
from launcher.scripts.plan import FIXES, Plan, ScriptRequest
from queues.scheduler.files import PathRecord


def plan_of(data, changes=None, release="24.11", **more):
    asked = ScriptRequest(path="/p/go.sh", folder="/p", changes=changes or {}, **more)
    return Plan(asked, data, release)


@pytest.mark.parametrize(
    ("header", "changes", "flags", "copied"),
    [
        ("--mem=4G", {"mem": "5G"}, "--mem=5G", None),
        ("-c2 --mem-per-cpu 1G # why", {"mem": "5G"}, "--mem=5G", "#SBATCH --cpus-per-task=2"),
        ("--gres=gpu:4,nvme:1", {"gpus-per-node": "2"}, "--gres=gpu:2,nvme:1", None),
        ("--gres=gpu:h100:2", {"gpus-per-node": "1"}, "--gres=gpu:h100:1", None),
        ("--gres=gpu:4", {"gpus": "2"}, "--gres=none --gpus=2", None),
        ("--gpus=4", {"gres": "gpu:2"}, "--gres=gpu:2", "##SBATCH --gpus=4"),
        ("--gpus=4 --gpus-per-node=2", {"gpus": "8"}, "--gpus=8", None),
        ("--exclusive -J 'a b'", {"exclusive": None}, "", '#SBATCH --job-name="a b"'),
        ("--wait", {}, "", "##SBATCH --wait"),
        ("--of-a-plugin=1", {"time": "5"}, "--time=5", None),
    ],
)
def test_a_change_holds_and_the_rest_of_the_script_stays(header, changes, flags, copied):
    plan = plan_of(f"#!/bin/sh\n#SBATCH {header}\n".encode() + b"echo \xe9\n", changes)
    assert plan.flags == flags.split()
    assert plan.copy == (copied and f"#!/bin/sh\n{copied}\n".encode() + b"echo \xe9\n")


@pytest.mark.parametrize(
    "data",
    [
        b"#!/bin/bash\r\n#SBATCH -t 5\r\n",
        b"#!/bin/bash\r#SBATCH -t 5\r",
        b"\xef\xbb\xbf#!/bin/bash\n#SBATCH -t 5\n",
        b"\n#!/bin/bash\n#SBATCH -t 5\n",
        b"#SBATCH -t 5\r\n",
    ],
)
def test_a_script_that_sbatch_would_refuse_is_stopped_until_it_is_fixed(data):
    plain, fixed = plan_of(data), plan_of(data, fixes=FIXES)
    assert any(one.stops(plain) for one in checks.of_script(plain, "lab"))
    assert not any(one.stops(fixed) for one in checks.of_script(fixed, "lab"))
    assert (plain.header, fixed.copy) == ({"time": "5"}, b"#!/bin/bash\n#SBATCH -t 5\n")


@pytest.mark.parametrize(
    ("line", "changes", "said"),
    [
        ("#SBATCH -M other", {}, "elsewhere"),
        ("#SBATCH --test-only", {}, "submits nothing"),
        ("#PBS -l walltime=1:00:00", {"time": None}, "Edit the script"),
    ],
)
def test_what_cannot_be_submitted_here_says_why(line, changes, said):
    (problem,) = checks.of_script(plan_of(f"#!/bin/sh\n{line}\n".encode(), changes), "lab")
    assert said in problem.text


@pytest.mark.parametrize(
    ("release", "is_writable", "stops"),
    [("22.05", True, True), ("23.02", True, False), ("26.05", False, True)],
)
def test_a_missing_output_folder_stops_it_only_where_slurm_cannot_make_it(
    release, is_writable, stops
):
    plan = plan_of(b"#!/bin/sh\n#SBATCH -D work -o logs/%x/%j.out\n", release=release)
    named = checks.paths_of(plan, "ines")
    assert [path for _, path in named] == ["/p", "/p/work", "/p/work/logs/go.sh"]
    found = [PathRecord(type="folder")] * 2 + [PathRecord(type="missing", is_writable=is_writable)]
    assert [one.stops(plan) for one in checks.of_paths(plan, named, found)] == [stops]


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [("mem", "64 GB", "64G"), ("mem", "1.5g", "1536M"), ("time", "2h30m", "02:30:00")],
)
def test_a_value_may_be_typed_as_people_do(name, typed, value):
    assert options.value_of(name, typed, "24.11", as_sbatch=True) == value


@pytest.mark.parametrize(("name", "typed"), [("mem", "64"), ("time", "1:30")])
def test_an_ambiguous_value_keeps_sbatchs_meaning_only_among_its_options(name, typed):
    assert options.value_of(name, typed, "24.11", as_sbatch=True) == typed
    with pytest.raises(ValueError, match=r"Add a unit|could be hours"):
        options.value_of(name, typed, "24.11", as_sbatch=False)


@pytest.mark.parametrize(
    ("option", "about", "stops"),
    [
        ("-o /dev/stdout", None, False),
        ("-o log", PathRecord(type="file", is_writable=True), False),
        ("-o log", PathRecord(type="file"), True),
        ("-o log", PathRecord(type="folder", is_writable=True), True),
        ("-o log/", PathRecord(type="missing", is_writable=True), True),
        ("-i log", PathRecord(type="missing"), True),
    ],
)
def test_an_output_or_input_that_cannot_be_opened_stops_it(option, about, stops):
    plan = plan_of(f"#!/bin/sh\n#SBATCH {option}\n".encode())
    named, home = checks.paths_of(plan, "ines"), PathRecord(type="folder", is_writable=True)
    found = [about if path == "/p/log" else home for _, path in named]
    assert any(one.stops(plan) for one in checks.of_paths(plan, named, found)) == stops
