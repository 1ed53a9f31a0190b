"""The units of deploy/, on a host that boots systemd."""

import sys

import pytest

from tests.support import hosts
from tests.support.instance import MANAGE
from tests.support.machine import eventually

pytestmark = pytest.mark.long

HOME = "/var/lib/nodeglass"
NODEGLASS = f"env NODEGLASS_HOME={HOME} /opt/nodeglass/bin/nodeglass"
READY = """
import urllib.request
try:
    print(urllib.request.urlopen("http://127.0.0.1:8000/readyz", timeout=30).status)
except OSError:
    pass
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with hosts.network(tmp_path_factory.mktemp("hosts")) as network:
        host = network.add("web", suite="bookworm", systemd=True, shares=hosts.OUR_PYTHON)
        host.run("chmod 755 /root")  # in case Python is kept there
        program = f'#!/bin/sh\nexec {sys.executable} {MANAGE} "$@"\n'
        host.write("/opt/nodeglass/bin/nodeglass", program, "755")
        host.run(f"useradd --system --create-home --home-dir {HOME} nodeglass")
        host.run(f"cp {MANAGE.parent}/deploy/nodeglass* /etc/systemd/system/")
        host.run("systemctl enable --now nodeglass nodeglass-backup.timer")
        wait_until_ready(host)
        yield host


def wait_until_ready(host):
    eventually(lambda: host.run("python3 -", stdin=READY) == "200", 180)


def test_systemd_finds_no_fault_in_the_units(server):
    assert server.run("systemd-analyze verify /etc/systemd/system/nodeglass* 2>&1") == ""


def test_a_backup_is_made_and_old_ones_go(server):
    server.run("systemctl start nodeglass-backup")
    server.run("cd /var/lib/nodeglass-backups; touch -d '20 days ago' old.tar.gz")
    server.run("systemctl start nodeglass-backup")
    kept = server.run("ls /var/lib/nodeglass-backups").split()
    assert len(kept) == 2
    assert "old.tar.gz" not in kept
    said = server.run(f"{NODEGLASS} restore {HOME}-backups/{kept[0]} 2>&1 || true", "nodeglass")
    assert "Nodeglass is running" in said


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
