"""How long pages take from a real web server, for one viewer at a time."""

import collections
import shutil
import statistics
import time
from functools import partial

import psutil
from playwright.sync_api import sync_playwright

from queues.collector import cycle
from queues.snapshot import files
from tests.scale import site
from tests.scale.serving import web_server
from tests.scale.urls import RandomUrls

ROUNDS, VIEWERS = 4, 30  # each round follows a collection
ROWS = {
    "job_list": "Job list: any filter or page",
    "sorted_job_list": "Job list: sorted by any column too",
    "thousandth_page": "Job list: its thousandth page",
    "totals": "Totals",
    "job_page": "A running or ended job",
    "node_page": "A node",
    "map": "The map",
    "block": "The map: a block of 100 nodes, with its cells",
    "poll": "A poll when nothing changed",
    "fit": "Fit",
    "why": "Why a job waits",
    "history_search": "History search",
    "years_use": "A year's use",
}
_FEWER = ("thousandth_page", "block", "years_use")


def measure():
    cluster = site.warm_cluster()
    urls, answers = RandomUrls(cluster), collections.defaultdict(list)
    cookies = [site.log_in(cluster, urls.user()) for _ in range(VIEWERS)]
    admin = site.log_in(cluster, "admin", "admin")
    cycle.collect(cluster, ("jobs", "nodes"))
    with web_server() as port:
        site.get(port, "/profile/", admin)
        cold = site.get(port, "/clusters/big/", admin)
        for name in ROWS.keys() - {"poll"}:  # so that templates are loaded
            site.get(port, getattr(urls, name)(), admin)
        firsts = []
        for _ in range(ROUNDS):
            cycle.collect(cluster, ("jobs", "nodes", "placements", "telemetry"))
            firsts.append(site.get(port, "/clusters/big/", urls.pick(cookies)).ms)
            answers["map"].append(site.Response(200, firsts[-1], 0, "", ""))
            for number, cookie in enumerate(cookies):
                for name in ROWS:
                    if name == "poll":
                        etag = answers["totals"][-1].etag
                        answers[name].append(site.get(port, "/", cookie, etag))
                    elif name not in _FEWER or number % 6 == 0:
                        viewer = admin if name == "years_use" else cookie
                        answers[name].append(site.get(port, getattr(urls, name)(), viewer))
        held = max(one.memory_info().rss for one in psutil.Process().children(True))
        yield from _rows(answers)
        yield "The map: the first viewer after a collection", f"{statistics.median(firsts):.0f} ms"
        yield "The map: the first after the server starts", f"{cold.ms / 1000:.1f} s"
        yield "A web process's memory", f"{held >> 20} MiB"
        collect = partial(cycle.collect, cluster, ("jobs", "nodes"))
        yield "The map: usable in Chromium", _in_a_browser(port, cookies, collect)
    files.remove(cluster.pk)
    with web_server() as port:
        site.get(port, "/profile/", admin)
        cold = site.get(port, "/clusters/big/", admin)
        yield "The map: the first after a start without a snapshot", f"{cold.ms / 1000:.1f} s"


def _rows(answers):
    assert {answer.status for answer in answers["poll"]} == {204}
    for name, title in ROWS.items():
        times, size = [one.ms for one in answers[name]], max(one.size for one in answers[name])
        sized = f"{size / 1000:.0f} KB" if size else "no body"
        yield title, f"{site.p95(times):.0f} ms ({statistics.median(times):.0f}), {sized}"


def _in_a_browser(port, cookies, collect):
    """Returns the longest of five waits, with an empty cache, until a block can be clicked."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-headless-shell")):
        return "not measured: no chromium"
    times, url = [], f"http://localhost:{port}"
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    quiet += ["--disable-gpu", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=quiet)
        for cookie in cookies[:5]:
            collect()
            page, (name, value) = browser.new_page(), cookie.split("=")
            page.context.add_cookies([{"name": name, "value": value, "url": url}])
            began = time.perf_counter()
            page.goto(f"{url}/clusters/big/")
            page.locator("#sections a").first.click(trial=True)
            times.append(time.perf_counter() - began)
            page.close()
    return f"{1000 * max(times):.0f} ms"
