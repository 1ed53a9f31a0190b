"""What tests do with a page in a real browser."""

from axe_playwright_python.base import AXE_SCRIPT

# Contrast takes most of axe's time. So of the texts that are nested and styled alike, such as the
# cells of one column, it is measured for the first alone. The other rules see every element.
_AXE = """async (options) => {
    const looks = new Map();
    const mark = (element, around) => {
        const style = getComputedStyle(element);
        const look = [
            around, element.tagName, element.getAttribute("class"), element.checkVisibility(),
            style.color, style.backgroundColor, style.backgroundImage, style.opacity,
            style.fontSize, style.fontWeight,
            [...element.childNodes].some((one) => /[\\p{L}\\p{N}]{2}/u.test(one.nodeValue ?? "")),
        ].join();
        element.toggleAttribute("data-like-another", looks.has(look));
        if (!looks.has(look)) looks.set(look, looks.size);
        for (const child of element.children) mark(child, looks.get(look));
    };
    mark(document.body, -1);
    axe.configure({ rules: [{ id: "color-contrast", selector: ":not([data-like-another])" }] });
    const { violations } = await axe.run({ ...options, resultTypes: ["violations"] });
    return violations.map(({ id, nodes }) => `${id} at ${nodes[0].html.slice(0, 200)}`);
}"""
_OF_COLOUR_AND_SIZE = ["color-contrast", "link-in-text-block", "scrollable-region-focusable"]


def refresh(page):
    """Has the page refresh in place now, and returns once it has."""
    page.evaluate(
        """() => new Promise((done) => {
            const again = setInterval(() => htmx.trigger(document.body, "refresh"), 300);
            const finish = () => done(clearInterval(again));
            document.addEventListener("htmx:afterSettle", finish, { once: true });
        })"""
    )


def await_preview(page):
    """Returns once a sweep's form shows the preview of all that has been typed."""
    page.evaluate(
        """() => new Promise((done) => {
            document.addEventListener("htmx:afterSettle", () => done(), { once: true });
            htmx.trigger(document.body, "restored");
        })"""
    )


def flaws(page):
    """What axe finds in light and in dark, and whether a phone would have to scroll sideways."""
    found, again = [], {"runOnly": _OF_COLOUR_AND_SIZE}
    page.evaluate(AXE_SCRIPT)
    for scheme, width, options in (("light", 1440, {}), ("dark", 360, again)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 900})
        found += (f"{scheme}: {violation}" for violation in page.evaluate(_AXE, options))
        if excess := page.evaluate("document.documentElement.scrollWidth - innerWidth"):
            found.append(f"{excess} px wider than {width}")
    return found
