"""A site under a sub-path, behind real nginx, and started as the files in deploy/ say.

Its logins go to real OpenLDAP and a real OpenID provider, and its mail and webhook use TLS.
"""

import contextlib
import json
import os
import re
import shlex
import socket
import ssl
import subprocess
import time

import httpx
import pytest
from playwright.sync_api import expect

from launcher.core import archives
from tests.support import listeners, providers
from tests.support.browsing import flaws
from tests.support.instance import MANAGE, Instance
from tests.support.machine import certificate, eventually, need_program, server
from tests.support.providers import password_of, section

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")

DEPLOY = MANAGE.parent / "deploy"
PASSWORD = "a long enough password"
PEOPLE = [
    {"sub": "1", "email": "Alice@example.org", "email_verified": True, "groups": ["helpdesk"]},
    {"sub": "2", "email": "alice@example.org", "email_verified": True},
    {"sub": "3", "email": "bob@example.org", "email_verified": False},
    {"sub": "4"},
]
SITE = """
mode = "site"
log_format = "json"
[site]
url = "{url}"
trusted_proxies = ["127.0.0.1"]
[history]
backfill = "1d"
[notifications]
smtp = "smtp+starttls://hpc@localhost:{inbox.port}"
password_file = "smtp-password"
sender = "Nodeglass <hpc@example.org>"
[notifications.webhooks.chat]
url = "{chat.url}"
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


def commands_of(unit):
    """Returns the commands that systemd would run, as lists of arguments."""
    lines = re.findall("^ExecStart=(.*)", (DEPLOY / unit).read_text(), re.MULTILINE)
    return [shlex.split(line.replace("$$", "$").replace("%%", "%")) for line in lines]


def nginx(folder, inner_port):
    program = need_program("nginx", "/usr/sbin/nginx")

    def command(port):
        example = (DEPLOY / "nginx.conf").read_text()
        example = example.replace("443", f"127.0.0.1:{port}").replace(":8000", f":{inner_port}")
        example = re.sub("/etc/nginx/tls|/var/log/nginx", str(folder), example)
        (folder / "nginx.conf").write_text(MAIN.format(folder=folder, example=example))
        return [program, "-e", folder / "errors", "-c", folder / "nginx.conf"]

    return server(command)


def logins(folder, url, stack):
    """Starts the login services, and returns the sections that name them."""
    ldap = stack.enter_context(providers.directory(folder, "bob", "dana", scheme="ldaps"))
    oidc = stack.enter_context(providers.openid_provider(folder, *PEOPLE))
    ways = {"local": {"type": "local"}, "staff": ldap}
    ways["unverified"] = {**ldap, "url": ldap["url"].replace("localhost", "127.0.0.1")}
    for name, method in {"campus": "client_secret_basic", "guests": "client_secret_post"}.items():
        ways[name] = providers.register(oidc, folder, f"{url}/login/{name}/callback/", method)
    ways["outdated"] = providers.register(
        oidc, folder / "home", f"{url}/login/outdated/callback/", "client_secret_basic"
    ) | {"secret_file": ways["campus"]["secret_file"]}
    return "".join(section(f"logins.{name}", keys) for name, keys in ways.items())


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        inner_port = probe.getsockname()[1]
    files = certificate(folder)
    with contextlib.ExitStack() as stack:
        url = f"https://localhost:{stack.enter_context(nginx(folder, inner_port))}/nodeglass"
        inbox = stack.enter_context(listeners.secure_mail_server("smtp+starttls", files, PASSWORD))
        chat = stack.enter_context(listeners.webhook(files))
        made = stack.enter_context(contextlib.closing(Instance(folder)))
        made.url, made.folder, made.inbox, made.chat = url, folder, inbox, chat
        made.tls = ssl.create_default_context(cafile=files[0])
        made.env |= {"SSL_CERT_FILE": str(files[0]), "no_proxy": "localhost,127.0.0.1"}
        (made.home / "smtp-password").write_text(f"{PASSWORD}\n")
        made.configure(SITE.format(url=url, inbox=inbox, chat=chat) + logins(folder, url, stack))
        made.offer(need_program("redis-server"))
        made.output("user", "local:ines", "--role=admin", typed=PASSWORD)
        made.token = made.output("token", "CI", "--user=local:ines", "--scope=write").strip()
        ((_, verb, *flags),) = commands_of("nodeglass.service")
        assert verb == "up"
        made.start(*flags, "--demo", f"--port={inner_port}")
        made.web = stack.enter_context(client(made, Authorization=f"Bearer {made.token}"))
        eventually(lambda: made.web.get("/readyz").status_code == 200, 180)
        eventually(lambda: made.web.get("/api/v1/clusters/demo").json()["user"], 180)
        yield made


def client(site, address="127.0.0.1", **headers):
    transport = httpx.HTTPTransport(verify=site.tls, local_address=address)
    return httpx.Client(base_url=site.url, transport=transport, headers=headers, timeout=60)


class Visitor:
    """A browser without scripts, which reads each page as its text and its input fields."""

    def __init__(self, site, **more):
        self._web = client(site, Origin=site.url.removesuffix("/nodeglass"), **more)

    def open(self, url, **form):
        method, headers = "POST" if form else "GET", {"Connection": "close"}
        page = self._web.request(method, url, data=form, headers=headers, follow_redirects=True)
        self.url = str(page.url)
        return " ".join(re.sub(r"<(?!input)[^>]+>", " ", page.text).split())

    def send(self, url, **form):
        token = re.search(r'csrfmiddlewaretoken" value="(\w+)', self.open(url))[1]
        return self.open(url, csrfmiddlewaretoken=token, **form)

    def by_password(self, way, name, password):
        return self.send("/login/?next=/nodeglass/profile/", way=way, name=name, password=password)

    def by_provider(self, way="campus", **choice):
        self.open(f"/login/{way}/?next=/nodeglass/profile/")
        return self.open(self.url, **choice)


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
    page.get_by_label("Kind of account").select_option("local")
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


def test_nginx_lets_the_largest_upload_through(site):
    files = {"files": ("zeros", bytes(archives.MAX_BYTES))}
    assert site.web.post("/api/v1/uploads", files=files).status_code == 201


def test_the_audit_log_has_the_visitors_address_and_not_one_that_they_claim(site):
    visitor = Visitor(site, address="127.0.0.7", **{"X-Forwarded-For": "192.0.2.1"})
    visitor.by_password("local", "ines", PASSWORD)
    log = visitor.open("/admin/audit/")
    assert "127.0.0.7" in log
    assert "192.0.2.1" not in log


def test_mail_and_a_webhook_arrive_with_links_that_lead_back(site):
    page, choices = "/profile/notifications/", {"channels": ["mail", "webhook:chat"]}
    (bob := Visitor(site)).by_password("staff", "bob", password_of("bob"))
    bob.send(page, **choices, address="bob@example.org", test="yes")
    assert eventually(lambda: site.chat, 90) == ["For bob: This is a test."]
    (message,) = eventually(lambda: site.inbox, 90)
    link = re.search(r"\S+confirm=\S+", message.get_content())[0]
    assert link.startswith(site.url + page)
    assert "bob@example.org is confirmed" in bob.open(link)


def test_the_backup_units_commands_make_a_backup_and_delete_old_ones(site, tmp_path):
    for name, days in {"old.tar.gz": 20, "recent.tar.gz": 10}.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - days * 86400,) * 2)
    for command in commands_of("nodeglass-backup.service"):
        here = [
            word.replace("/var/lib/nodeglass-backups", str(tmp_path)).replace(
                "/opt/nodeglass/bin/nodeglass", shlex.join(site.argv())
            )
            for word in command
        ]
        subprocess.run(here, env=site.env | {"PATH": os.defpath}, check=True)
    made, kept = sorted(file.name for file in tmp_path.iterdir())
    assert re.fullmatch(r"\d{4}-\d\d-\d\d-\d{6}\.tar\.gz", made)
    assert kept == "recent.tar.gz"


@pytest.mark.parametrize(
    ("name", "password", "said"),
    [
        ("Bob", password_of("bob"), "bob user Clusters .* logged in as staff:bob"),
        ("dana", password_of("dana"), "dana admin Clusters .* logged in as staff:dana"),
        ("bob", "wrong", "do not match"),
        ("bob", "", "do not match"),
        ("b*", password_of("bob"), "do not match"),
        ("bob)(uid=*", password_of("bob"), "do not match"),
    ],
)
def test_the_directory_decides(site, name, password, said):
    assert re.search(said, Visitor(site).by_password("staff", name, password))


def test_a_directory_with_another_hosts_certificate_gets_no_password(site):
    assert "cannot be reached" in Visitor(site).by_password("unverified", "bob", password_of("bob"))


def test_guessing_at_the_directory_is_throttled(site):
    said = [Visitor(site).by_password("staff", "reader", "guess") for _ in range(5)]
    assert "Too many wrong passwords" in said[-1]


def test_the_provider_gives_name_and_role_and_a_name_belongs_to_one_subject(site):
    said = Visitor(site).by_provider(sub="1")
    assert re.search("support Clusters .* logged in as campus:alice@example.org", said)
    assert "to another person" in Visitor(site).by_provider(sub="2")


@pytest.mark.parametrize(
    ("choice", "said"),
    [
        ({"sub": "3"}, "has not verified"),
        ({"sub": "4"}, "did not tell your email"),
        ({"action": "deny"}, "was cancelled"),
    ],
)
def test_what_the_provider_does_not_vouch_for_is_refused(site, choice, said):
    visitor = Visitor(site)
    assert said in visitor.by_provider(**choice)
    assert "logged in as" not in visitor.open("/profile/")


def test_an_answer_that_this_browser_did_not_ask_for_is_refused(site):
    assert "was not accepted" in Visitor(site).open("/login/campus/callback/?code=x&state=y")


def test_a_client_may_be_registered_to_send_its_secret_in_the_form(site):
    """The other clients are registered to send it in a header, which is the standard's default."""
    assert "logged in as guests:alice@example.org" in Visitor(site).by_provider("guests", sub="1")


def test_a_wrong_client_secret_lets_nobody_in(site):
    assert "was not accepted" in Visitor(site).by_provider("outdated", sub="1")
    assert "invalid_client" in site.log.read_text()


def test_nginx_logs_no_logins_code(site):
    Visitor(site).by_provider(sub="1")
    log = (site.folder / "nodeglass.log").read_text()
    assert "/login/campus/callback/" in log
    assert "code=" not in log


def test_every_line_of_the_log_is_json_without_a_secret(site):
    assert site.web.get("/", headers={"Host": site.token}).status_code == 400
    entries = [json.loads(line) for line in site.log.read_text().splitlines()]
    assert any("[secret]" in one["message"] for one in entries)
    assert site.token not in site.log.read_text()
