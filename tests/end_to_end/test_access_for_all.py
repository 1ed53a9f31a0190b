"""Every page passes axe in light and dark, and fits a phone."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browsing import flaws, refresh

WITH_DEMO = True
PATHS = [
    "/",
    "/jobs/?who=all&cluster=lab",
    "/jobs/?who=all&cluster=lab&q=nothing&state=bogus&node=gpu01",
    "/search/?q=gp",
    "/benchmarks/",
    "/benchmarks/training/?partition=h100&total_gpus=16",
    "/benchmarks/custom/?time=soon",
    "/results/import/",
    "/fit/?gpus=h100:4&time=2d",
    "/admin/idle/",
    "/admin/stuck/",
    "/admin/manage/queues/grant/add/",
    "/nowhere/",
    "/admin/today/",
    "/admin/capacity/",
    *(
        f"/clusters/demo/{path}"
        for path in (
            *("", "?at=1d+ago", "wall/", "accounts/nlp/", "change/resume/?nodes=all"),
            "maintenance/?nodes=h100*&start=in+3h&duration=6h",
        )
    ),
    *(
        f"/clusters/lab/{path}"
        for path in (
            *("", "?mode=memory&colour=time&ahead=14d", "?mode=cpu&user=bob", "trends/"),
            *("nodes/", "nodes/cpu04/", "nodes/cpu02/", "partitions/", "partitions/gpu/"),
            *("reservations/", "reservations/alice_now/", "allocations/"),
        )
    ),
]


def test_the_check_can_fail(page, go):
    go("/")
    page.locator("main").evaluate("(main) => (main.innerHTML += '<img width=999 height=9>')")
    assert {"light: image-alt", "px wider than 360"} <= set(
        re.findall(r"light: [\w-]+|px wider than 360", str(flaws(page)))
    )


def test_poor_contrast_is_found_in_one_row_among_many(page, go):
    go("/clusters/lab/nodes/")
    last = page.locator("tbody").get_by_role("link", name="gpu06", exact=True)
    last.evaluate("(link) => (link.style.color = '#999')")
    assert "light: color-contrast" in str(flaws(page))


@pytest.mark.parametrize("path", PATHS)
def test_a_page_has_no_flaw(page, go, path):
    go(path)
    assert flaws(page) == []


@pytest.mark.parametrize("name", ["ends-completed", "gpu-uneven-cpus", "pending-dependency"])
def test_a_jobs_page_has_no_flaw(page, go, lab, name):
    go(f"/clusters/lab/jobs/{lab.id_of(name)}/")
    expect(page.locator("main")).not_to_contain_text(re.compile("Asking Slurm|Reading it"))
    assert flaws(page) == []


def test_menus_selections_and_answers(page, go, lab):
    go("/jobs/?cluster=lab&q=pending-admin-held")
    page.get_by_label("Select all").check()
    page.get_by_text("Columns").first.click()
    assert flaws(page) == []
    page.get_by_label("Search everything").fill("gpu0")
    expect(page.locator("#suggestions a")).to_have_count(5)
    assert flaws(page) == []
    page.get_by_role("button", name="Release").click()
    assert flaws(page) == []
    page.get_by_role("button", name="Yes, release it").click()
    expect(page.locator("#answers")).to_contain_text("Refused")
    assert flaws(page) == []


def test_logging_in_and_a_run(page, alices):
    page.goto(f"{alices.url}/login/?token=wrong")
    assert flaws(page) == []
    page.goto(alices.link)
    page.goto(f"{alices.url}/benchmarks/node-check/?cluster=demo&seconds=1")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#log")).to_be_visible()
    assert flaws(page) == []


def test_the_map_is_rewound_by_step_slider_and_play(page, go):
    go("/clusters/demo/?colour=account")
    page.get_by_role("link", name="Rewind").click()
    expect(page).to_have_url(re.compile(r"(?=.*colour=account).*at=20"))
    track = page.locator("#rewind-slider")
    track.click(position={"x": track.bounding_box()["width"] / 2, "y": 8})
    expect(page.locator("#then")).to_contain_text(re.compile(r"1[12] h .*ago"))
    address, heading = page.url, page.locator("#then strong").inner_text()
    page.get_by_role("button", name="Play").click()
    expect(page).not_to_have_url(address)
    page.get_by_role("button", name="Play").click()
    page.goto(address)
    expect(page.locator("#then strong")).to_have_text(heading)
    page.get_by_role("link", name="Back to now").click()
    expect(page.locator("#then")).to_have_count(0)


def test_a_groups_box_on_the_map_stands_for_its_nodes(page, go):
    go("/clusters/demo/?select=nodes")
    group = page.get_by_label(re.compile("Select all of .*H100"))
    group.check()
    page.get_by_label("Select h100-02").uncheck()
    refresh(page)
    expect(group).to_have_js_property("indeterminate", True)
    page.get_by_role("button", name="Drain…").click()
    expect(page.locator("#id_nodes")).to_have_value("h100-[01,03-24]")


def test_nodes_that_are_ticked_on_the_map_are_drained(page, go):
    go("/clusters/demo/")
    page.get_by_role("link", name="Select nodes").click()
    for name in ("h100-02", "h100-03"):
        page.get_by_label(f"Select {name}").check()
    refresh(page)
    page.get_by_role("button", name="Drain…").click()
    page.get_by_label("Reason").fill("new BIOS")
    page.get_by_role("button", name="Yes, drain them").dblclick()
    expect(page.locator("#answers li")).to_contain_text(["h100-[02-03] were drained"])
