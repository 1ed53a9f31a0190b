"""The commands of docs/deployment.md, pasted into a bare Debian host, with the lab as cluster."""

import re
import sys
import textwrap

import pytest
from playwright.sync_api import expect

from tests.support import hosts
from tests.support.instance import MANAGE
from tests.support.lab import Lab
from tests.support.machine import certificate, eventually

pytestmark = pytest.mark.long

ROOT = MANAGE.parent
BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)
INSTALL, PREPARE, ON_CLUSTER, CONFIGURE, PEOPLE, START, RESTORE, UPGRADE, _ = (
    textwrap.dedent(block).strip() for block in BLOCKS
)
PASSWORD = "a long enough password"
BACKUPS = "/var/lib/nodeglass-backups"
READY = """
import urllib.request
try:
    print(urllib.request.urlopen("http://127.0.0.1:8000/readyz", timeout=30).status)
except OSError:
    pass
"""


@pytest.fixture
def browser_context_args(browser_context_args):
    return {**browser_context_args, "ignore_https_errors": True}


@pytest.fixture(scope="module")
def cluster(version):
    with Lab(f"{version}-testdeploy").started("PrivateData=jobs,usage") as lab:
        yield lab


@pytest.fixture(scope="module")
def server(cluster, tmp_path_factory):
    brought = tmp_path_factory.mktemp("brought")
    hosts.call("git", "clone", ROOT, brought / "origin")
    # The host has no network. Debian's Python is old enough for redis to want async-timeout.
    wanted = (f"{ROOT}[postgresql,ldap]", "hatchling", "async-timeout")
    hosts.call(sys.executable, "-m", "pip", "wheel", "--wheel-dir", brought / "wheels", *wanted)
    certificate(brought)
    with hosts.network(tmp_path_factory.mktemp("hosts")) as network:
        host = network.add("web", suite="bookworm", systemd=True, shares=[f"{brought}:/mnt:ro"])
        host.write("/etc/apt/apt.conf.d/yes", 'APT::Get::Assume-Yes "true";\n')
        host.write("/etc/pip.conf", "[global]\nno-index = true\nfind-links = /mnt/wheels\n")
        host.write("/etc/ssh/ssh_config.d/yes.conf", "StrictHostKeyChecking accept-new\n")
        host.run("apt-get update && apt-get install git && git clone /mnt/origin /root/clone")
        host.run("cp /mnt/*.pem /root/clone")
        paste(host, INSTALL)
        paste(host, PREPARE)
        admit(cluster, host.run("cat /var/lib/nodeglass/.ssh/id_ed25519.pub"))
        paste(host, CONFIGURE)
        for line in PEOPLE.splitlines():
            paste(host, line, typed=PASSWORD)
        paste(host, "sed -i '/server_name/s/ hpc.*/ hpc.example.org;/' deploy/nginx.conf")
        paste(host, START)
        wait_until_ready(host)
        yield host


def paste(host, block, typed=""):
    block = block.replace("hpc.example.org", host.address)
    block = block.replace("login.example.org", f"{hosts.NETWORK}.1")
    return host.run(f"cd /root/clone\n{block}", stdin=typed)


def admit(lab, key):
    """The cluster's side. The new user exists only in this lab's mount namespace."""
    home = lab.state / "home/nodeglass"
    rule = (ROOT / "deploy/sudoers").read_text().replace("%cluster-users", "alice, dana")
    script = f"""
        cd /tmp && cat > sudoers
        (cat /etc/passwd; echo 'nodeglass:*:4000:100::{home}:/bin/sh') > passwd
        mount --bind passwd /etc/passwd
        mkdir -p {home}/.ssh && echo '{key}' > {home}/.ssh/authorized_keys
        chown -R nodeglass {home}
        /usr/sbin/sshd -f /lab/ssh/sshd_config -o AllowUsers=nodeglass \
            -o ListenAddress={hosts.NETWORK}.1:22
        {ON_CLUSTER.replace("sacctmgr", "sacctmgr --immediate")}
    """
    lab.run("sh", "-ec", script, stdin=rule)


def wait_until_ready(host):
    eventually(lambda: host.run("python3 -", stdin=READY) == "200", 180)


def log_in(page, server, name):
    page.goto(f"https://{server.address}/nodeglass/")
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_contain_text("usable now")


def test_a_users_benchmark_runs_as_her_and_outlives_a_restore_and_an_upgrade(server, cluster, page):
    assert server.run("nodeglass doctor").endswith("Nothing to fix.")
    log_in(page, server, "alice")
    page.get_by_role("link", name="Benchmarks").click()
    page.get_by_role("link", name="Node check").click()
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("#run-state")).to_have_text("Succeeded", timeout=300_000)
    assert cluster.run("sacct", "-aXn", "-o", "User").split() == ["alice"]
    run = page.url

    server.run("systemctl start nodeglass-backup")
    paste(server, RESTORE.replace("FILE.tar.gz", server.run(f"ls -t {BACKUPS}").split()[0]))
    wait_until_ready(server)
    assert paste(server, UPGRADE).endswith("Nothing to fix.")
    wait_until_ready(server)
    log_in(page, server, "alice")
    page.goto(run)
    expect(page.locator("#run-state")).to_have_text("Succeeded")


def test_systemd_finds_no_fault_in_the_units(server):
    assert server.run("systemd-analyze verify /etc/systemd/system/nodeglass* 2>&1") == ""


def test_a_backup_is_made_and_old_ones_go(server):
    server.run("systemctl start nodeglass-backup")
    server.run(f"cd {BACKUPS}; rm *; touch -d '20 days ago' old.tar.gz; touch recent.tar.gz")
    server.run("systemctl start nodeglass-backup")
    made, kept = server.run(f"ls {BACKUPS}").split()
    assert kept == "recent.tar.gz"
    assert "Nodeglass is running" in server.run(f"nodeglass restore {BACKUPS}/{made} 2>&1 || true")


def test_clearing_out_tmp_spares_its_files(server):
    server.run("touch /tmp/other; echo 'd /tmp - - - 0' | systemd-tmpfiles --clean -")
    assert server.run("ls /tmp/other /tmp/nodeglass-*/up.lock || true").endswith("up.lock")
    assert not server.run("ls /tmp/other || true")


def test_it_comes_back_after_a_kill_and_leaves_nothing_when_stopped(server):
    server.run("systemctl kill --kill-whom=main --signal=KILL nodeglass")
    eventually(lambda: server.run("systemctl show --value -p NRestarts nodeglass") == "1", 60)
    wait_until_ready(server)
    server.run("systemctl stop nodeglass")
    assert server.run("systemctl show --value -p Result nodeglass") == "success"
    assert not server.run("find /proc /tmp -maxdepth 1 -user nodeglass")
