"""Makes the README's pictures from the demo: .venv/bin/python scripts/screenshot.py

It needs the test extra (scripts/install test) and Chromium, and looks best with the font Inter.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.instance import Instance  # noqa: E402
from tests.support.machine import eventually  # noqa: E402


def photograph(page: Page, url: str, scheme: str) -> None:
    page.goto(url)
    page.add_style_tag(content=":root { --sans: Inter, system-ui, sans-serif }")
    page.locator("#sections .cell.mine").nth(13).hover()
    third_lane = page.locator("#outlook .lane").nth(2).bounding_box()
    clip = {"x": 0, "y": 0, "width": 1500, "height": third_lane["y"] + third_lane["height"] + 4}
    page.screenshot(clip=clip, path=ROOT / "docs" / f"map-{scheme}.png")


with (
    tempfile.TemporaryDirectory() as folder,
    contextlib.closing(Instance(Path(folder))) as instance,
    sync_playwright() as playwright,
):
    instance.up("--demo")
    eventually(lambda: "My limits" in instance.get("/clusters/demo/"))
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    for scheme in ("light", "dark"):
        page = browser.new_page(
            viewport={"width": 1500, "height": 1200},
            device_scale_factor=1.5,
            color_scheme=scheme,
            bypass_csp=True,
        )
        page.goto(instance.link)
        photograph(page, f"{instance.url}/clusters/demo/", scheme)
