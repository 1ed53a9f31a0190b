"""Pinning a sweep and cloning it, on real Slurm."""

from playwright.sync_api import expect

from tests.support.browsing import await_preview, flaws
from tests.support.machine import eventually

FORM = (
    "/benchmarks/custom/?partition=debug&memory=64M,128M&commands=echo answer: $SLURM_MEM_PER_NODE"
)


def submit(page):
    await_preview(page)
    page.get_by_role("button", name="Submit 2 runs").click()
    expect(page.locator("#sweep-state")).to_have_text("Finished", timeout=180_000)


def test_a_clone_of_a_sweep_over_memory_is_held_against_the_same_memory(page, go, alices):
    eventually(lambda: "#SBATCH --qos" in alices.get("/benchmarks/custom/"))
    go(FORM)
    submit(page)
    page.locator("#settings summary").click()
    page.get_by_label("Targets").fill("answer >= 100")
    page.get_by_label("Schedule").select_option("Every week")
    with page.expect_event("dialog") as asked:  # since a reload would lose what was typed
        page.evaluate("setTimeout(() => location.reload())")
    asked.value.dismiss()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("main")).to_contain_text("Missed target")
    expect(page.locator("main")).to_contain_text("Every week; the next is")
    page.locator("#settings summary").click()
    page.get_by_role("button", name="Pin as baseline").click()
    expect(page.locator("#deletion")).to_contain_text("It is your baseline")
    page.get_by_role("link", name="Clone").click()
    page.wait_for_load_state()
    page.get_by_label("Memory per node").fill("128M, 96M")
    expect(page.locator("#script")).to_contain_text("--mem=128M")
    submit(page)
    expect(page.locator("#point-table tbody td:last-child")).to_have_text(["+0.0%", "no baseline"])
    expect(page.locator("#unmatched")).to_contain_text("(64 MiB there, 96 MiB here)")
    assert flaws(page) == []
