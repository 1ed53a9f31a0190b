"""How a page that is left open behaves."""

from playwright.sync_api import expect

from tests.support.browsing import refresh
from tests.support.lab import HOSTILE_NAMES


def test_hostile_names_are_shown_whole_and_as_text(page, go):
    page.on("dialog", lambda dialog: dialog.no_script_may_run())
    go("/jobs/?user=bob&cluster=lab&state=running")
    refresh(page)
    assert set(page.locator("#job-table bdi").all_text_contents()) >= HOSTILE_NAMES


def test_a_refresh_keeps_scroll_focus_selection_and_ticks(page, go, lab):
    go("/jobs/?who=all&cluster=lab")
    box = page.get_by_label(f"Select job {lab.id_of('pending-held')}")
    box.check()
    page.get_by_text("pending-dependency").select_text()
    top = page.evaluate("scrollY")
    assert top > 0
    with lab.running_job("bob", "-J", "newcomer"):
        expect(page.get_by_text("newcomer")).to_be_attached()
    expect(box).to_be_checked()
    expect(box).to_be_focused()
    expect(box).to_be_in_viewport()
    assert page.evaluate("scrollY") >= top
    assert page.evaluate("getSelection().toString()") == "pending-dependency"


def test_a_hidden_tab_asks_for_nothing_and_catches_up(page, go):
    page.clock.install()
    go("/clusters/lab/")
    show = """(hidden) => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(show, True)
    asked = []
    # The browser fetches the tab's icon when it likes.
    page.on("request", lambda one: "/static/" in one.url or asked.append(one.url))
    page.clock.run_for(60_000)
    page.wait_for_timeout(500)
    assert asked == []
    with page.expect_request("**/clusters/lab/"):
        page.evaluate(show, False)


def test_a_lost_server_and_an_expired_login_are_shown_over_the_page(page, go):
    go("/clusters/lab/")
    page.context.set_offline(True)
    expect(page.get_by_text("Nodeglass is not answering")).to_be_visible()
    page.context.set_offline(False)
    refresh(page)
    expect(page.get_by_text("Nodeglass is not answering")).to_be_hidden()
    page.context.clear_cookies()
    expect(page.get_by_text("Your login has expired")).to_be_visible()
    expect(page.locator("#node-gpu01")).to_be_visible()


def test_times_are_in_the_browsers_zone(new_context, alices):
    page = new_context(timezone_id="Asia/Kolkata").new_page()
    page.goto(alices.link)
    expect(page.locator("time[datetime$='+05:30']").first).to_be_visible()


def test_the_age_moves_on_while_nothing_new_is_sent(page, go):
    page.clock.install()
    go("/clusters/lab/")
    page.reload()  # now that the time zone is known
    page.route(lambda url: url.endswith("/clusters/lab/"), lambda poll: poll.fulfill(status=204))
    with page.expect_request(lambda request: "x-revision" in request.headers):
        page.clock.fast_forward(120_000)
    expect(page.locator(".age")).to_contain_text("updated 2 min")


def test_a_long_script_reaches_fit_without_its_body(page, go):
    go("/fit/")
    header = "#!/bin/bash\n# why\n#SBATCH -p debug  # short\n#SBATCH --mem-per-cpu=1G\n"
    body = "export TOKEN=secret\n" + f"echo {'x' * 200}\n" * 60 + "#SBATCH -N 99\n"
    page.get_by_label("Or paste").fill(header + body)
    expect(page.get_by_text("sbatch ignores “#SBATCH -N 99”")).to_be_visible()
    page.get_by_label("Memory per node").fill("2G")
    expect(page.locator("#header-1-0")).to_contain_text("#SBATCH --mem=2G")
    assert "secret" not in page.url
