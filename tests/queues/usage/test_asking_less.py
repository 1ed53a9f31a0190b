"""Advice from a job's earlier runs."""

from urllib.parse import quote

import pytest

from queues.scheduler.scripts import JobScriptRecord
from queues.scheduler.usage import UsageRecord
from tests.support.pages import Page
from tests.support.telemetry import started

GIB, URL = 1024, "/clusters/alpha/jobs/1/"
ASKS = {"memory_mib": 64 * GIB, "time_limit_s": 86_400, "directory": "/work"}


@pytest.fixture
def ran(slurm):
    slurm.add_node("n1", memory_mib=100 * GIB)

    def adding(count=1, peak_gib=9, minutes=41, **fields):
        for _ in range(count):
            job = slurm.add_past_job(**ASKS | {"ran_s": 60 * minutes} | fields)
            mib = peak_gib and peak_gib * GIB
            key = {"job_id": job.job_id, "submitted_at": job.submitted_at}
            used = {"cpu_time_s": 1, "peak_memory_mib": mib, "node_peak_memory_mib": mib}
            slurm.used.append(UsageRecord(**key, **used))

    return adding


@pytest.fixture
def advice(slurm, collect, visit, workers):
    def of(script="#!/bin/sh", submit_line="", **fields):
        slurm.add_job(job_id=1, **ASKS | fields)
        slurm.scripts[1] = JobScriptRecord(
            script=script.encode(), submit_line=submit_line or "sbatch"
        )
        collect()
        with workers():
            visit(URL)
        return " ".join(visit(URL).all("#asking-less p"))

    return of


def test_it_says_what_to_ask_for_and_what_that_gains(slurm, ran, advice, visit, web, workers):
    ran(12)
    slurm.add_job(on="n1", user="kofi", memory_mib=80 * GIB)
    assert advice(reason="Resources", priority=5).startswith(
        "Its last 12 runs peaked at 9 GiB and 41 min; it asks for 64 GiB and 1 d. "
        "With 12 GiB and 1 h it starts now instead of by about "
    )
    (setting,) = visit(URL).attributes("#take-advice", "value")
    with workers():
        web.post(f"{URL}change/", {"setting": setting})
    assert slurm.acted == ["change 1 MinMemoryNode=12288 TimeLimit=01:00:00"]


def test_few_runs_get_a_wider_margin(ran, advice):
    ran()
    assert "14 GiB and 1 h 15 min would do" in advice(time_limit_s=36_000)


def test_one_trial_run_never_takes_away_more_than_nine_tenths(ran, advice):
    ran(peak_gib=0.1, minutes=3)
    assert "7 GiB and 3 h would do" in advice()


@pytest.mark.parametrize(
    ("script", "submit_line", "advised"),
    [
        ("#!/bin/sh\n#SBATCH --signal=B:USR1@1800", "", "12 GiB and 1 h 30 min would"),
        ("#!/bin/sh", "sbatch --signal USR1@7200 --mem=64G go.sh", "12 GiB and 3 h would"),
        ("#!/bin/sh\r\n#SBATCH --mem=64G --signal='USR1'\r\n", "", "12 GiB and 1 h would"),
        ("#!/bin/sh\nsrun --signal=USR1@$LEAD work", "", ". 12 GiB would"),
        ("#!/bin/sh\nsrun -n1 \\\n  --mem=16G work", "", ". 1 h would"),
        ("#!/bin/sh\nSTEP='--mem-per-cpu 8G'", "", ". 1 h would"),
    ],
)
def test_it_leaves_room_for_the_scripts_signal_and_steps(ran, advice, script, submit_line, advised):
    ran(5)
    assert advised in advice(script, submit_line)


def test_a_run_that_stopped_at_its_signal_tells_nothing_of_time(ran, advice):
    ran(5, minutes=55, time_limit_s=3600)
    assert ". 12 GiB would" in advice("#!/bin/sh\n#SBATCH --signal=B:USR1@300")


def test_a_waiting_job_is_not_changed_without_its_script(ran, advice):
    ran(5)
    assert advice(script="") == ""


def test_nor_until_accounting_has_its_command(slurm, ran, collect, visit, workers, wait):
    ran(5)
    slurm.add_job(job_id=1, **ASKS)
    collect()
    for line in ("", "sbatch go.sh"):
        slurm.scripts[1] = JobScriptRecord(script=b"#!/bin/sh", submit_line=line)
        wait(seconds=11)
        with workers():
            visit(URL)
        assert bool(visit(URL).all("#asking-less")) == bool(line)


@pytest.mark.parametrize("state", ["FAILED", "CANCELLED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL"])
def test_runs_that_were_cut_short_are_no_evidence(ran, advice, state):
    ran(5, state=state)
    assert advice() == ""


@pytest.mark.parametrize(
    ("other", "advised"),
    [
        ({"state": "FAILED", "peak_gib": 20, "minutes": 5}, "25 GiB and 1 h"),
        ({"state": "OUT_OF_MEMORY", "peak_gib": 2, "minutes": 1}, ". 1 h would"),
        ({"state": "TIMEOUT", "minutes": 120, "time_limit_s": 7200}, ". 12 GiB would"),
        ({"state": "CANCELLED", "minutes": 300}, ". 12 GiB would"),
        ({"peak_gib": None, "minutes": 150}, ". 4 h would"),
        ({"peak_gib": None, "minutes": 45}, "12 GiB and 1 h would"),
    ],
)
def test_but_whatever_any_run_needed_is_allowed_for(ran, advice, other, advised):
    ran(5)
    ran(**other)
    assert advised in advice()


def test_so_is_a_run_that_still_goes_on(slurm, ran, advice):
    ran(5)
    slurm.add_job(on="n1", **ASKS | started(50))
    assert ". 12 GiB would" in advice()


@pytest.mark.parametrize(
    "other",
    [{"user": "kofi"}, {"name": "eval"}, {"directory": "/other"}, {"cpus": 16}, {"gpus": 1}],
)
def test_other_work_is_no_evidence(ran, advice, other):
    ran(5, **other)
    assert advice() == ""


def test_nor_is_a_name_that_any_job_may_have(ran, advice):
    ran(5, name="wrap")
    assert advice(name="wrap") == ""


def test_a_run_that_was_over_at_once_tells_nothing(ran, advice):
    ran(5, minutes=1)
    assert advice() == ""


def test_a_request_that_is_about_right_is_left_alone(ran, advice):
    ran(5, peak_gib=45, minutes=1000)
    assert advice() == ""


def test_an_ended_job_is_run_again_with_less(slurm, ran, collect, visit, workers):
    ran(3)
    collect()
    slurm.scripts[101] = JobScriptRecord(script=b"#!/bin/sh", submit_line="sbatch")
    with workers():
        unread = visit("/clusters/alpha/jobs/101/")
    assert "depends on its script" in unread.text("#asking-less")
    assert "flags" not in unread.link("#take-advice")
    link = visit("/clusters/alpha/jobs/101/").link("#take-advice")
    assert link.endswith("flags=--mem%3D12G+--time%3D01%3A00%3A00&submitted=" + link[-10:])


@pytest.mark.parametrize(
    "query", ["name=train&cpus=4&mem=64G&time=1d", "sbatch=-J train -c4 --mem-per-cpu=16G -t 1-0"]
)
def test_fit_advises_on_a_named_job(ran, collect, visit, query):
    ran(3)
    collect()
    page = visit(f"/fit/?{query}")
    assert "12 GiB and 1 h would do" in page.text("#asking-less")
    after = visit(page.link("#take-advice"))
    assert after.all("#asking-less") == []
    assert "--mem=12G" in after.text("#places")


def test_fit_reads_a_pasted_script_for_its_signal_and_steps(ran, collect, visit):
    ran(3)
    collect()
    script = "#SBATCH -J train -c4 --mem=64G -t 1-0 --signal=USR1@1800\nsrun --mem=16G work"
    assert ". 1 h 30 min would do" in visit(f"/fit/?sbatch={quote(script)}").text("#asking-less")


def test_the_form_of_a_script_advises_and_applies_it(ran, home, collect, web, workers):
    (home / "go.sh").write_text("#!/bin/sh\n#SBATCH -J train -c4 --mem-per-cpu=16G -t 1-0\n")
    ran(3, directory=str(home))
    collect()

    def settled(path):
        for _ in range(3):
            with workers():
                response = web.get(path)
        return Page(response)

    page = settled("/clusters/alpha/submit/?path=~/go.sh")
    (change,) = page.attributes("#take-advice", "value")
    sent = web.post("/clusters/alpha/submit/", {"path": "~/go.sh", "change": change})
    after = settled(sent.url)
    assert {"--mem=12G", "--time=01:00:00"} <= {*after.text("#command").split()}
    assert after.all("#asking-less") == []
