"""The map in a browser, on the lab."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import oracle
from tests.support.browsing import flaws, refresh
from tests.support.lab import Lab

MAP = "/clusters/lab/"


def legend(page):
    entries = (
        " ".join(text.split()).rpartition(" ")
        for text in page.locator("#classes li").all_inner_texts()
    )
    return {label: int(count.replace(",", "")) for label, _, count in entries}


def test_the_legend_agrees_with_slurm_in_gpus_and_cpus(page, go, lab):
    slurms = oracle.slurms_view(lab)
    nodes = slurms["nodes"].values()
    mine = [
        one
        for job in slurms["jobs"].values()
        if job["user"] == "alice"
        for one in job["placements"]
    ]
    go(MAP)
    gpus = legend(page)
    assert gpus.pop("Total") == sum(gpus.values()) == sum(len(node["gpu_types"]) for node in nodes)
    assert (
        gpus["Mine"]
        == sum(len(indices) for *_, indices in mine)
        == page.locator("#sections .mine.cell").count()
    )
    assert gpus["Mine"] + gpus["Others’"] == sum(len(node["busy_gpus"]) for node in nodes)
    expect(page.locator("#node-gpu03 .cell.usable")).to_have_count(2)  # her reservation

    page.locator("#filters").get_by_text("CPU", exact=True).click()
    expect(page.locator("#node-cpu04")).to_contain_text("PSU failed")
    cpus = legend(page)
    assert cpus.pop("Total") == sum(cpus.values()) == sum(node["cpus"] for node in nodes)
    assert cpus["Mine"] == sum(count for _, count, *_ in mine)
    assert cpus["Mine"] + cpus["Others’"] == sum(node["cpus_allocated"] for node in nodes)


def test_choices_go_into_the_address_and_come_back_from_it(page, go):
    go(MAP + "?mode=cpu")
    page.get_by_label("Group by").select_option("switch")
    expect(page.locator("#sections h2")).to_have_text(["leaf1", "leaf2"])
    page.get_by_label("Nodes", exact=True).press_sequentially("gpu[01-02")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("brackets")
    page.keyboard.type("]")
    expect(page.locator(".node .name")).to_have_text(["gpu01", "gpu02"])
    expect(page).to_have_url(re.compile(r"/\?mode=cpu&group=switch&nodes=gpu%5B01-02%5D$"))
    refresh(page)
    expect(page.locator(".node")).to_have_count(2)
    page.reload()
    expect(page.get_by_label("Group by")).to_have_value("switch")
    expect(page.locator(".node")).to_have_count(2)


def test_pointing_lights_a_job_everywhere_and_a_click_opens_it(page, go, lab):
    job_id = lab.id_of("gpu-uneven-cpus")
    go(MAP + "?ahead=7d")
    cell = page.locator(f"#node-gpu01 [data-job='{job_id}']").first
    cell.hover()
    expect(page.locator("#tip")).to_contain_text(f"Job {job_id} gpu-uneven-cpus (alice), ends by")
    refresh(page)
    for lit, count in (("#node-gpu01", 2), ("#node-gpu02", 2), ("#side", 1), ("#outlook", 1)):
        expect(page.locator(f"{lit} .lit")).to_have_count(count)
    page.locator("#side").get_by_text("gpu-index-gap").hover()
    expect(page.locator("#sections .lit")).to_have_count(2)
    expect(page.locator("#node-gpu06 .lit")).to_have_count(2)
    cell.click()
    expect(page.locator("h1")).to_have_text(f"Job {job_id} gpu-uneven-cpus")
    expect(page.locator("#placement .cell:not(.faded)")).to_have_count(4)


def test_the_keyboard_reaches_cells_and_searches(page, go):
    go(MAP + "?nodes=gpu04,gpu06")
    page.locator("#sections").focus()
    for key in ("ArrowRight", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.locator("#tip")).to_contain_text("gpu04, GPU 0 (A100)")
    refresh(page)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("gpu-two-types")

    page.keyboard.press("/")
    page.keyboard.type("CPU03")
    page.keyboard.press("Enter")
    expect(page.locator("#reason")).to_contain_text(
        "ECC errors on DIMM B2, ticket #4711Set by root"
    )
    page.keyboard.press("/")
    page.keyboard.type("h10")
    expect(page.locator("#suggestions a").first).to_contain_text("Partition h100")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#who")).to_contain_text("only ml, vision")


def test_maintenance_of_one_node_is_announced_and_enters_its_history(page, go, lab):
    go(MAP + "nodes/gpu05/")
    expect(page.locator(".maintenance-ahead")).to_contain_text("in 11 d 23 h")
    terms = ("users=root", "nodes=gpu05", "flags=maint,ignore_jobs", "starttime=now", "duration=60")
    lab.run("scontrol", "create", "reservation", "reservationname=fans", *terms)
    try:
        expect(page.locator("#event-table")).to_contain_text("In maintenance")
        expect(page.locator("p.under-way")).to_contain_text("fans covers gpu05")
    finally:
        lab.run("scontrol", "delete", "reservationname=fans")


def test_trends_show_what_was_collected_and_the_rest_as_a_gap(page, go):
    go(MAP + "trends/?period=year")
    expect(page.locator("#chart-gpus .tip")).to_have_count(1)
    page.locator("#chart-gpus .tip").hover()
    expect(page.locator("#tip")).to_contain_text("19 of 31 GPUs allocated")


@pytest.mark.long
def test_a_large_cluster_opens_compact_and_drills_down(page, instance, version):
    if version == "22.05":
        pytest.skip("the lab makes large clusters of 24.11 and later")
    with Lab(f"{version}-testbig").started(big=(2000, 100)) as big:
        instance.configure(big.over_ssh("alice")).output("collect")
    page.goto(instance.up().link)
    page.goto(f"{instance.url}{MAP}?mode=cpu")
    expect(page.locator(".blocks a")).to_have_count(20)
    assert flaws(page) == []
    page.locator(".blocks a").last.click()
    expect(page.locator(".node")).to_have_count(100)
