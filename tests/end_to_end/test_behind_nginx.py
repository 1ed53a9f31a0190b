"""A site under a sub-path, behind the nginx example, with JSON logs."""

import contextlib
import json
import re
import socket
import ssl

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browsing import flaws
from tests.support.instance import MANAGE, Instance
from tests.support.machine import certificate, eventually, need_program, server

PASSWORD = "a long enough password"
SITE = """
mode = "site"
log_format = "json"
[site]
url = "{url}"
trusted_proxies = ["127.0.0.1"]
[history]
backfill = "1d"
[notifications.webhooks.chat]
url = "{url}/no-hook"
"""
MAIN = """
daemon off; master_process off; pid {folder}/pid; events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
    uwsgi_temp_path {folder}; scgi_temp_path {folder};
    {example}
}}
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, nginx = tmp_path_factory.mktemp("nginx"), need_program("nginx", "/usr/sbin/nginx")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        inner = probe.getsockname()[1]

    def command(port):
        example = (MANAGE.parent / "deploy/nginx.conf").read_text()
        example = example.replace("443", f"127.0.0.1:{port}").replace(":8000", f":{inner}")
        example = re.sub("/etc/nginx/tls|/var/log/nginx", str(folder), example)
        (folder / "nginx.conf").write_text(MAIN.format(folder=folder, example=example))
        return [nginx, "-e", folder / "errors", "-c", folder / "nginx.conf"]

    trusted, _ = certificate(folder)
    with server(command) as port, contextlib.closing(Instance(folder)) as made:
        made.url = f"https://localhost:{port}/nodeglass"
        made.configure(SITE.format(url=made.url)).offer(need_program("redis-server"))
        made.output("user", "local:ines", "--role=admin", typed=PASSWORD)
        made.token = made.output("token", "CI", "--user=local:ines", "--scope=write").strip()
        made.start("--demo", f"--port={inner}")
        headers = {"Authorization": f"Bearer {made.token}"}
        context = ssl.create_default_context(cafile=trusted)
        with httpx.Client(
            base_url=made.url, verify=context, headers=headers, timeout=60
        ) as made.web:
            eventually(lambda: made.web.get("/readyz").status_code == 200, 90)
            eventually(lambda: made.web.get("/api/v1/clusters/demo").json()["user"], 90)
            yield made


@pytest.fixture
def browser_context_args(browser_context_args):
    return {**browser_context_args, "ignore_https_errors": True}


def test_a_person_never_leaves_the_sub_path(site, page):
    strays = []
    page.on(
        "request", lambda one: one.url.startswith((site.url, "data:")) or strays.append(one.url)
    )
    page.on("response", lambda one: one.status >= 400 and strays.append(one.url))
    page.goto(f"{site.url}/jobs/?who=all")
    page.get_by_label("Name").fill("ines")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.locator("#id_state").select_option("running")
    expect(page).to_have_url(re.compile(r"/nodeglass/jobs/\?.*state=running"))
    for name in ("Admin", "Benchmarks", "Clusters", "demo", "ines", "Notifications", "API tokens"):
        page.get_by_role("link", name=name, exact=True).first.click()
        page.wait_for_load_state()
        links = page.locator("a[href], form").evaluate_all(
            "all => all.map(a => a.href ?? a.action)"
        )
        assert [link for link in links if not link.startswith(f"{site.url}/")] == []
        assert name != "Notifications" or flaws(page) == []
    page.get_by_label("What it is for").fill("Grafana")
    page.get_by_role("button", name="Make it").click()
    expect(page.locator("#secret")).to_contain_text("nodeglass_")
    assert flaws(page) == []
    page.get_by_role("link", name="API reference").click()
    expect(page.get_by_text("/nodeglass/api/v1/fit")).to_be_visible()
    assert strays == []


def test_programs_get_links_that_lead_on(site):
    following = site.web.get("/api/v1/jobs?per_page=1").json()["next"]
    assert following.startswith(f"{site.url}/api/v1/jobs?")
    assert len(site.web.get(following).json()["items"]) == 1
    assert 'nodeglass_gpus{class="usable",cluster="demo"' in site.web.get("/metrics").text


def test_every_line_of_the_log_is_json_without_a_secret(site):
    assert site.web.get("/", headers={"Host": site.token}).status_code == 400
    entries = [json.loads(line) for line in site.log.read_text().splitlines()]
    assert any("[secret]" in one["message"] for one in entries)
    assert site.token not in site.log.read_text()
