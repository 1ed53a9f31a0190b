"""Bare Debian hosts: network namespaces on one switch, each with a root file system of its own."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.instance import MANAGE
from tests.support.machine import eventually, need, need_program

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("NODEGLASS_HOSTS_CACHE", "/var/tmp/nodeglass-hosts"))
NETWORK = "198.18.213"  # set aside for tests by RFC 2544
SWITCH = "ngp-switch"
# Shares with which a host of this machine's Debian release can run Nodeglass.
OUR_PYTHON = [f"{p}:{p}:ro" for p in {sys.prefix, sys.base_prefix, str(MANAGE.parent)} - {"/usr"}]


def call(*command, stdin=""):
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cgroup2():
    mounts = psutil.disk_partitions(all=True)
    return next((Path(mount.mountpoint) for mount in mounts if mount.fstype == "cgroup2"), None)


class Machine:
    def __init__(self, network, name, suite, systemd, shares):
        self.name, self.address = name, f"{NETWORK}.{len(network.machines) + 2}"
        self._namespace, self._folder = f"ngp-{name}", network.folder / name
        self._cgroup = cgroup2() / self._namespace if systemd else None
        self._init = (CACHE / suite, self._folder, name, "systemd" if systemd else "none", *shares)
        self._process = None

    def boot(self):
        self._folder.mkdir(exist_ok=True)
        command = ["nsenter", f"--net=/run/netns/{self._namespace}", "unshare", "--kill-child"]
        command += ["--mount", "--pid", "--uts", "--ipc", "--cgroup", "bash", HERE / "init"]
        if self._cgroup:
            self._cgroup.mkdir(exist_ok=True)
            command = ["sh", "-c", 'echo $$ > "$0/cgroup.procs"; exec "$@"', self._cgroup, *command]
        with (log := self._folder / "console").open("w") as console:
            self._process = subprocess.Popen(
                [*command, *self._init], stdin=subprocess.DEVNULL, stdout=console, stderr=console
            )

        def listens():
            assert self._process.poll() is None, log.read_text()
            return call("ip", "netns", "exec", self._namespace, "ss", "-Htln", "sport = 22")

        eventually(listens, 120)

    def halt(self):
        if self._process and self._process.poll() is None:
            self._first_process().kill()
            self._process.wait(60)
        if self._cgroup:
            for folder, _, _ in os.walk(self._cgroup, topdown=False):
                Path(folder).rmdir()

    def _first_process(self):
        return psutil.Process(self._process.pid).children()[0]

    def run(self, script, user="root", stdin=""):
        inside = ("nsenter", f"--target={self._first_process().pid}", "-m", "-p", "-u", "-i", "-n")
        clean = ("env", "-i", "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "runuser", "-u", user, "--")
        return call(*inside, *clean, "sh", "-ec", script, stdin=stdin).strip()

    def write(self, path, text, mode="644"):
        self.run(f"install -D -m {mode} /dev/null {path}; cat > {path}", stdin=text)


class Network:
    def __init__(self, folder, undo):
        self.folder, self._undo, self.machines = folder, undo, {}
        self.ssh_config = folder / "ssh_config"
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
        self.ssh_config.write_text(
            f"IdentityFile {folder}/key\nIdentitiesOnly yes\nStrictHostKeyChecking accept-new\n"
            f"UserKnownHostsFile {folder}/known_hosts\n"
        )
        self._add_namespace(SWITCH)
        call("ip", "-n", SWITCH, "link", "add", "switch", "up", "type", "bridge")
        self._plug("outside", [], "ngp-outside", f"{NETWORK}.1")

    def _add_namespace(self, name):
        call("ip", "netns", "add", name)
        self._undo.callback(call, "ip", "netns", "delete", name)
        call("ip", "-n", name, "link", "set", "lo", "up")

    def _plug(self, port, where, device, address):
        call("ip", *where, "link", "add", device, "type", "veth", "peer", port, "netns", SWITCH)
        self._undo.callback(call, "ip", *where, "link", "delete", device)
        call("ip", "-n", SWITCH, "link", "set", port, "master", "switch", "up")
        call("ip", *where, "address", "add", f"{address}/24", "dev", device)
        call("ip", *where, "link", "set", device, "up")

    def add(self, name, *, suite="trixie", systemd=False, shares=()):
        """As Debian's installer leaves it, its name means 127.0.1.1, and it knows no other."""
        call("bash", HERE / "build", suite, CACHE / suite)
        machine = self.machines[name] = Machine(self, name, suite, systemd, shares)
        self._add_namespace(f"ngp-{name}")
        self._plug(f"to-{name}", ["-n", f"ngp-{name}"], "eth0", machine.address)
        self._undo.callback(machine.halt)
        machine.boot()
        machine.write("/etc/hosts", f"127.0.0.1 localhost\n127.0.1.1 {name}\n")
        machine.write("/root/.ssh/authorized_keys", (self.folder / "key.pub").read_text())
        with self.ssh_config.open("a") as config:
            config.write(f"Host {name}\n    HostName {machine.address}\n")
        return machine

    def add_user(self, machine, user, uid, password=None):
        """Who may use sudo, with this password or with none."""
        machine.run(
            f"useradd -m -u {uid} -s /bin/bash -p '*' {user}; cp -r /root/.ssh /home/{user}; "
            f"chown -R {user}: /home/{user}"
        )
        if password:
            machine.run("chpasswd", stdin=f"{user}:{password}\n")
        rule = f"{user} ALL=(ALL) {'' if password else 'NOPASSWD:'} ALL\n"
        machine.write(f"/etc/sudoers.d/{user}", rule, "440")


@contextlib.contextmanager
def network(folder):
    need(os.geteuid() == 0, "the test hosts need root")
    need(cgroup2(), "systemd needs cgroup v2 mounted")
    for program in ("debootstrap", "ip", "ssh"):
        need_program(program)
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock, contextlib.ExitStack() as undo:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two at once would take the same addresses
        undo.callback(shutil.rmtree, folder)
        yield Network(folder, undo)
