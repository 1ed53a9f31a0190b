"""Jobs in a browser, on the lab."""

import csv
import re

from playwright.sync_api import expect

from tests.support.lab import MEASURED
from tests.support.machine import eventually


def act(page, verb):
    page.get_by_role("button", name=verb, exact=True).click()
    page.get_by_role("button", name=f"Yes, {verb.lower()}").click()
    expect(page.locator("h1")).not_to_contain_text(re.compile(r"asking|\?"))


def reasons(lab, job_id):
    return set(lab.run("squeue", "-h", "-j", str(job_id), "-o", "%r").split())


def test_the_list_filters_sorts_folds_and_exports(page, go):
    go("/jobs/?cluster=lab")
    page.get_by_text("All users").click()
    page.get_by_label("Search jobs").fill("array-throttled")
    expect(page.locator(".tasks .state")).to_have_text(["2 running", "98 pending"])
    page.locator("summary", has_text="Columns").click()
    page.get_by_label("QOS").check()
    page.keyboard.press("Escape")
    page.get_by_role("link", name="QOS").click()
    page.get_by_role("link", name="100 tasks").click()
    expect(page.locator("#job-table tbody tr")).to_have_count(3)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as file:
        rows = [(row["task_count"], row["qos"]) for row in csv.DictReader(file)]
    assert sorted(rows) == [("1", "normal"), ("1", "normal"), ("98", "normal")]


def test_a_selection_is_held_released_and_cancelled(page, go, lab):
    later = ("--begin=now+1day", "-J", "chosen")
    ids = [lab.submit("alice", *later), lab.submit("alice", *later, "--array=1,3,10-20:5%2")]
    go("/jobs/?cluster=lab&q=chosen")
    for verb in ("Hold", "Release", "Cancel"):
        shown = (
            "Held by its owner JobHeldUser"
            if verb == "Release"
            else re.compile("Told to start later|^$")
        )
        expect(page.locator("#job-table td:last-child")).to_have_text([shown] * 2)
        page.get_by_label("Select all").check()
        act(page, verb)
        expect(page.locator("h1")).to_have_text(f"{verb}: done")
        assert all((reasons(lab, job_id) == {"JobHeldUser"}) == (verb == "Hold") for job_id in ids)
        page.get_by_role("link", name="Back").click()
    assert [lab.state_of(job_id) for job_id in ids] == ["CANCELLED"] * 2
    expect(page.locator(".tasks")).to_have_text("5 cancelled")


def test_slurms_refusal_is_shown(page, go):
    go("/jobs/?cluster=lab&q=pending-admin-held")
    page.get_by_label("Select all").check()
    act(page, "Release")
    expect(page.locator("#answers")).to_contain_text("Access/permission denied")


def test_a_dependency_is_a_link(page, go, lab):
    go(f"/clusters/lab/jobs/{lab.id_of('pending-dependency')}/")
    page.locator("#awaited a").click()
    expect(page.locator("h1")).to_contain_text("gpu-uneven-cpus")
    expect(page.locator("#dependents")).to_contain_text("pending-dependency")
    expect(page.locator("#steps tbody th")).to_have_text(["batch", "0"])


def test_output_is_followed_and_a_requeue_makes_a_second_record(page, go, alices, lab):
    chatty = "for n in $(seq 3000); do echo line $n; ((n < 200)) || sleep 0.2; done"
    options = ("--requeue", "-J", "talks", "-o", "%x-%5j-%N.log", "-w", "cpu01")
    with lab.running_job("alice", *options, body=chatty) as job_id:
        eventually(
            lambda: "Running" in alices.get("/jobs/?q=talks&columns=state").partition("<tbody>")[2],
            60,
        )
        go(f"/clusters/lab/jobs/{job_id}/")
        expect(page.locator("#file")).to_contain_text(f"talks-{job_id:05}-cpu01.log")
        seen = int(page.locator("#log").inner_text().split()[-1])
        expect(page.locator("#log")).to_contain_text(f"line {seen + 15}")
        assert (
            page.locator("#log").evaluate(
                "(log) => log.scrollHeight - log.scrollTop - log.clientHeight"
            )
            < 30
        )
        page.locator("#log").evaluate("(log) => (log.scrollTop = 0)")
        expect(page.locator("#following")).to_contain_text("paused")

        act(page, "Requeue")
        page.get_by_role("link", name="Back").click()
        expect(page.locator("#same-id")).to_contain_text("Requeued")
        expect(page.locator("#job-state")).to_have_text("Pending")


def test_a_huge_log_a_binary_one_and_a_measured_step(page, go, alices, lab):
    huge = lab.submit(
        *("alice", "-J", "odd", "--open-mode=append", "-o", "huge.log", "--acctg-freq=1"),
        body=f"truncate -s 10G huge.log; echo the end\n{MEASURED}\nexit 127",
    )
    binary = lab.submit("alice", "-J", "odd", "--array=7", body="head -c 200000 /dev/urandom")
    eventually(lambda: lab.state_of(huge) == "FAILED", 60)
    go("/jobs/?q=odd&cluster=lab")
    expect(page.locator("#job-table .state")).to_have_text([re.compile("Failed|1 completed")] * 2)

    go(f"/clusters/lab/jobs/{huge}/")
    expect(page.locator("#log")).to_contain_text("zero bytes]the end")
    expect(page.locator("#file")).to_contain_text("10 GiB")
    expect(page.locator("#ending")).to_contain_text("127 (a command was not found)")
    expect(page.locator("#efficiency")).to_contain_text(
        re.compile(r"of 2 CPUs busy, from sacct.*2\d\d MiB of 3\.9 GiB")
    )
    go(f"/clusters/lab/jobs/{binary}/")
    expect(page.locator("#output")).to_contain_text("is not text")
    expect(page.locator("#file")).to_contain_text(f"slurm-{binary}_7.out")


def test_a_job_submitted_a_moment_ago_opens_and_back_shows_its_cancel(page, go, lab):
    job_id = lab.submit("alice", "-J", "fresh", "--begin=now+1day")
    go(f"/clusters/lab/jobs/{job_id}/")
    expect(page.locator("h1")).to_have_text(f"Job {job_id} fresh")
    act(page, "Cancel")
    page.go_back()
    expect(page.locator("#asked")).to_contain_text("It has not been sent again.")
    expect(page.locator("#answers")).to_contain_text("It was cancelled.")
