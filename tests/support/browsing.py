"""What tests do with a page in a real browser."""

from axe_playwright_python.sync_playwright import Axe


def refresh(page):
    """Has the page refresh in place now, and returns once it has."""
    page.evaluate(
        """() => new Promise((done) => {
            const again = setInterval(() => htmx.trigger(document.body, "refresh"), 300);
            const finish = () => done(clearInterval(again));
            document.addEventListener("htmx:afterSettle", finish, { once: true });
        })"""
    )


def flaws(page):
    """What axe finds in light and in dark, and whether a phone would have to scroll sideways."""
    found = []
    for scheme, width in (("light", 1440), ("dark", 360)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        for violation in Axe().run(page).response["violations"]:
            found.append(f"{scheme}: {violation['id']} at {violation['nodes'][0]['html'][:200]}")
        if excess := page.evaluate("document.documentElement.scrollWidth - innerWidth"):
            found.append(f"{excess} px wider than {width}")
    return found
