"""An admin confirms only what the page shows, whatever was typed since or Back restores."""

import contextlib

import pytest
from playwright.sync_api import expect

from tests.support.instance import Instance
from tests.support.machine import eventually, need_program


@pytest.fixture(scope="module")
def alices(tmp_path_factory):
    """The demo alone, in which the viewer is an admin."""
    with contextlib.closing(Instance(tmp_path_factory.mktemp("confirming"))) as instance:
        instance.offer(need_program("redis-server"))
        instance.up("--demo")
        eventually(lambda: "h100-17" in instance.get("/clusters/demo/nodes/"), 90)
        yield instance


def test_an_edited_list_of_nodes_has_to_be_shown_first(page, go):
    go("/clusters/demo/change/drain/?nodes=h100-04")
    page.get_by_label("Reason").fill("fan swap")
    page.get_by_label("Nodes", exact=True).fill("h100-05")
    expect(page.get_by_role("button", name="Yes")).to_be_disabled()
    page.get_by_role("button", name="Change the list").click()
    expect(page.locator("h1")).to_have_text("Drain h100-05 on demo?")
    expect(page.get_by_label("Reason")).to_have_value("fan swap")
    expect(page.get_by_role("button", name="Yes")).to_be_enabled()


def test_back_ticks_no_node_that_was_left_out(page, go, alices):
    go("/clusters/demo/change/drain/?nodes=h100-[16-17]")
    page.get_by_label("Reason").fill("swap a fan")  # which sorts after the reason of h100-17
    page.get_by_role("button", name="Yes").click()
    expect(page.locator("h1")).to_have_text("Drain: done")
    eventually(lambda: "swap a fan" in alices.get("/clusters/demo/nodes/h100-16/"))
    page.go_back()
    expect(page.get_by_label("h100-17")).not_to_be_checked()


def test_maintenance_is_created_only_once_its_summary_is_current(page, go):
    go("/clusters/demo/maintenance/?nodes=h100-06&start=in 30d&duration=4h")
    create, held = page.get_by_role("button", name="Create the reservation"), []
    page.route("**/maintenance/?*", lambda route: held.append(route))
    page.get_by_label("Duration").fill("8h")
    expect(create).to_be_disabled()
    eventually(lambda: page.wait_for_timeout(50) or held)
    held[0].continue_()
    expect(create).to_be_enabled()
    expect(page.locator("#confirmation [name=duration]")).to_have_value("8h")
