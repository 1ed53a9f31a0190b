"""Real OpenSSH, as sites and people set it up."""

import contextlib
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from queues.scheduler.transports.ssh import SshTransport
from queues.scheduler.transports.ssh_logins import UserLogin
from queues.scheduler.transports.ssh_master import close_all
from tests.support.machine import eventually


@pytest.fixture
def gateway(lab):
    """The port of a second sshd, with a banner and one session. It may be jumped through."""
    config = (lab.state / "ssh" / "sshd_config").read_text()
    port = int(re.search(r"ListenAddress \S+:(\d+)", config)[1]) + 1
    config = re.sub(r"(ListenAddress \S+:)\d+", rf"\g<1>{port}", config)
    config = config.replace("DisableForwarding yes", "Banner /etc/issue\nPidFile /run/gateway.pid")
    (lab.state / "ssh" / "gateway").write_text(f"{config}MaxSessions 1\n")
    (lab.state / "log" / "gateway.log").unlink(missing_ok=True)
    lab.run("/usr/sbin/sshd", "-f", "/lab/ssh/gateway", "-E", "/lab/log/gateway.log")
    yield port
    lab.run("sh", "-c", "kill $(cat /run/gateway.pid)")


@pytest.fixture
def noisy_home(lab):
    """dana's shells chatter, and only her login shells can find Slurm."""
    home = lab.state / "home" / "dana"
    (home / "tools").mkdir(exist_ok=True)
    lab.run("ln", "-sf", *(f"/usr/bin/{name}" for name in ("env", "timeout")), str(home / "tools"))
    (home / ".bashrc").write_text("printf 'NodeName=forged'; echo quota >&2; PATH=~/tools\n")
    (home / ".bash_profile").write_text("echo Loading modules; PATH=/usr/bin\n")
    yield
    for name in (".bashrc", ".bash_profile"):
        (home / name).unlink()


def test_a_jump_host_a_banner_noise_and_a_login_only_path(
    instance, lab, gateway, noisy_home, tmp_path
):
    usual = lab.ssh_config.read_text()
    jump = re.sub(r"Port \d+", f"Port {gateway}", usual).replace("Host lab", "Host gateway")
    interactive = "    ProxyJump carol@gateway\n    RequestTTY force\n    RemoteCommand tmux\n"
    (tmp_path / "config").write_text(
        f"{jump}    HostKeyAlias [127.0.0.1]:{gateway - 1}\n{usual}{interactive}"
    )
    instance.configure(f'[clusters.lab]\nssh = "dana@lab"\nssh_config = "{tmp_path}/config"')
    instance.output("collect")
    assert len(instance.show("nodes")) == 11
    assert (lab.state / "log" / "gateway.log").read_text().count("Accepted publickey") == 1
    assert eventually(lambda: instance.processes() == [])


@pytest.fixture
def sockets():
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        yield Path(folder)
        close_all(Path(folder))


@pytest.mark.parametrize("is_the_users_own", [False, True])
def test_commands_take_turns_where_sshd_allows_one_session(lab, gateway, sockets, is_the_users_own):
    usual = re.sub(r"Port \d+", f"Port {gateway}", lab.ssh_config.read_text())
    config = sockets / "config"
    config.write_text(
        f"{usual}HostKeyAlias [127.0.0.1]:{gateway - 1}\nControlPath {sockets}/ssh-%C\n"
    )
    if is_the_users_own:
        subprocess.run(["ssh", "-F", config, "-fNM", "bob@lab"], check=True, timeout=30)
    transport = SshTransport("bob@lab", runtime_dir=sockets, ssh_config=str(config))

    def echo(text):
        return transport.run(["sh", "-c", "sleep 0.1; cat"], stdin=text, timeout_s=60).stdout

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(echo, "abcd")) == list("abcd")
    log = (lab.state / "log" / "gateway.log").read_text()
    assert "no more sessions" in log
    assert log.count("Accepted publickey") == 1


def test_a_users_certificate_counts_whatever_the_config_says_for_the_service(lab, sockets):
    usual = lab.ssh_config.read_text().replace("%r", "portal")
    theirs = f"CertificateFile {sockets}/portal-cert.pub\nPubkeyAuthentication no\nStdinNull yes\n"
    (sockets / "config").write_text(usual + theirs)
    login = UserLogin("bob", ca_file=str(lab.state / "ssh" / "ca"))
    transport = SshTransport(
        "portal@lab", runtime_dir=sockets, ssh_config=str(sockets / "config"), login=login
    )
    assert transport.run(["id", "-un"], timeout_s=30).stdout == "bob\n"


@contextlib.contextmanager
def in_terminal(instance, *arguments):
    """Yields the process, a function that reads up to a pattern, and one that types."""
    ours, theirs = pty.openpty()
    command = [shutil.which("setsid"), "--ctty", *instance.argv(*arguments)]
    process = subprocess.Popen(
        command, env=instance.env, stdin=theirs, stdout=theirs, stderr=theirs
    )
    seen = [""]

    def expect(pattern):
        def read():
            while select.select([ours], [], [], 0)[0]:
                seen[0] += os.read(ours, 4096).decode()
            return re.search(pattern, seen[0])

        return eventually(read, 60)

    try:
        yield process, expect, lambda text: os.write(ours, text.encode())
    finally:
        process.send_signal(signal.SIGTERM)
        process.wait(30)
        os.close(ours)
        os.close(theirs)


def test_a_secret_is_asked_for_once_and_a_dropped_connection_says_how_to_renew_it(
    instance, lab, tmp_path
):
    key = shutil.copy(lab.state / "ssh" / "carol", tmp_path / "key")
    subprocess.run(
        ["ssh-keygen", "-q", "-p", "-N", "sesame", "-f", key], check=True, capture_output=True
    )
    (tmp_path / "config").write_text(
        re.sub("IdentityFile .*", f"IdentityFile {key}", lab.ssh_config.read_text())
    )
    instance.configure(f'[clusters.lab]\nssh = "carol@lab"\nssh_config = "{tmp_path}/config"')

    with in_terminal(instance, "up", "--port", "0") as (up, expect, type_):
        expect("passphrase")
        type_("sesame\n")
        instance.use_link(expect(r"(http://\S+token=\S+)\s")[1])
        eventually(lambda: "gpu01" in instance.get("/clusters/lab/"))

        (socket,) = (path for path in instance.runtime_dir.glob("ssh-*") if path.is_socket())
        subprocess.run(["ssh", "-S", socket, "-O", "exit", "lab"], check=True, capture_output=True)
        eventually(lambda: "nodeglass connect carol@lab" in instance.get("/clusters/lab/"), 60)

        with in_terminal(instance, "connect", "carol@lab") as (_, expect_again, type_again):
            expect_again("passphrase")
            type_again("sesame\n")
            expect_again("Connected")
        eventually(lambda: "cannot be read" not in instance.get("/clusters/lab/"), 90)

        type_("\x03")
        assert expect("Stopped").string.count("passphrase") == 1
        assert up.wait(30) == 0
    assert eventually(lambda: instance.processes() == [])
