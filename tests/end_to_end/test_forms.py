"""What is previewed is what is sent, and Back keeps what was typed, with and without scripts."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.browsing import await_preview, flaws
from tests.support.machine import eventually

COMMANDS = "Commands, or a whole script"
TYPED = 'echo "answer: 7"\necho done'


@pytest.fixture(params=[True, False], ids=["with scripts", "without"])
def scripts(request):
    return request.param


@pytest.fixture
def page(new_context, alices, scripts):
    page = new_context(java_script_enabled=scripts).new_page()
    page.request.get(alices.link, max_redirects=0)
    return page


def sweeps(alices):
    return json.loads(alices.get("/api/v1/sweeps"))["items"]


def update_preview(page, scripts):
    if scripts:
        await_preview(page)
    else:
        page.get_by_role("button", name="Update the preview").click()


def leave_and_come_back(page):
    page.get_by_role("link", name="Fit", exact=True).click()
    page.wait_for_url("**/fit/")
    page.go_back()


def test_the_custom_form_is_as_it_was_after_back_and_sends_what_it_shows(
    page, alices, lab, scripts, tmp_path
):
    (tmp_path / "data.txt").write_text("1")
    page.goto(f"{alices.url}/benchmarks/custom/")
    page.get_by_label("Partition", exact=True).select_option("debug")
    page.get_by_label(COMMANDS, exact=True).fill(TYPED)
    page.get_by_label("CPUs per task").fill("4")
    page.get_by_label("Repeats").fill("2")
    page.get_by_label("Choose files").set_input_files(tmp_path / "data.txt")
    if scripts:
        expect(page.locator(".chosen-files")).to_be_visible()
    update_preview(page, scripts)
    for come_again in (leave_and_come_back, lambda page: page.reload()):
        come_again(page)
        expect(page.get_by_label(COMMANDS, exact=True)).to_have_value(TYPED)
        expect(page.locator(".chosen-files")).to_contain_text("data.txt")
        expect(page.locator("#count")).to_have_text("2 runs of 1 configuration")
    shown, before = page.locator("#script").text_content(), len(sweeps(alices))
    assert {"#SBATCH --partition=debug", "#SBATCH --cpus-per-task=4"} < set(shown.split("\n"))
    page.get_by_role("button", name="Submit 2 runs").click()
    page.wait_for_url("**/sweeps/*/")
    assert len(sweeps(alices)) == before + 1
    export = page.get_by_role("link", name="JSON").get_attribute("href")

    def job_ids():
        found = [run["job_id"] for run in json.loads(alices.get(export))]
        return all(found) and found

    sent = eventually(job_ids, 60)
    assert len(sent) == 2
    for job_id in sent:
        assert "Partition=debug" in (job := lab.run("scontrol", "show", "job", str(job_id)))
        assert "CPUs/Task=4" in job
    lab.run("scancel", "--quiet", *map(str, sent))
    page.go_back()
    expect(page.get_by_label(COMMANDS, exact=True)).to_have_value(TYPED)


def test_what_was_typed_just_before_leaving_is_kept_and_previewed_before_it_is_sent(
    page, alices, scripts
):
    page.goto(f"{alices.url}/benchmarks/custom/")
    page.route(
        "**/benchmarks/custom/", lambda r: r.abort() if r.request.post_data else r.continue_()
    )
    page.get_by_label(COMMANDS, exact=True).fill(TYPED)
    page.get_by_label("Repeats").fill("3")
    page.get_by_role("link", name="Fit", exact=True).click()
    page.wait_for_url("**/fit/")
    page.unroute_all()
    page.go_back()
    expect(page.get_by_label(COMMANDS, exact=True)).to_have_value(TYPED)
    if not scripts:
        before = sweeps(alices)
        page.get_by_role("button", name="Submit").click()
        expect(page.locator("#held-back")).to_be_visible()
        assert len(sweeps(alices)) == len(before)
    expect(page.locator("#count")).to_have_text("3 runs of 1 configuration")


def test_a_search_that_is_submitted_ahead_of_its_preview_is_shown_first(page, alices, scripts):
    before = sweeps(alices)
    page.goto(f"{alices.url}/benchmarks/node-check/slow-nodes/")
    expect(page.locator("#count")).to_have_text("2 runs")
    page.route(
        "**/slow-nodes/",
        lambda r: r.abort() if "hx-request" in r.request.headers else r.continue_(),
    )
    page.locator("#id_nodelist").fill("cpu01")
    page.get_by_role("button", name="Submit 2 runs").click()
    expect(page.locator("#held-back")).to_be_visible()
    page.unroute_all()
    assert len(sweeps(alices)) == len(before)
    if scripts:
        assert flaws(page) == []
    leave_and_come_back(page)
    expect(page.locator("#id_nodelist")).to_have_value("cpu01")
    expect(page.locator("#count")).to_have_text("1 run")
