"""Both transports on this machine. A script stands in for ssh; the real one is tried on the lab."""

import os
import socket
import time
from pathlib import Path

import psutil
import pytest

from queues.scheduler.backend import BackendError, NotConnected, Unreachable
from queues.scheduler.transports.local import LocalTransport
from queues.scheduler.transports.process import Interrupted, NotFound
from queues.scheduler.transports.sockets import is_listened_on, make_private_directory
from queues.scheduler.transports.ssh import SshTransport
from queues.scheduler.transports.ssh_logins import UserLogin
from tests.support.machine import eventually

NO_SESSION = (
    "echo 'mux_client_request_session: session request failed: Session open refused by peer' >&2"
)


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def ssh_that(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("SHELL", "/bin/sh")
    monkeypatch.setenv("HOME", str(tmp_path))

    def make(does, check="exit 0", version="9.2", destination="ines@login", login=None):
        questions = (
            f"-V) echo OpenSSH_{version}p1, OpenSSL 3.0.2 >&2; exit;; "
            f'*"-O check"*) {check};; *" -G "*) echo controlpath /theirs; exit;;'
        )
        script(tmp_path / "bin" / "ssh", f'case "$*" in {questions} esac\n{does}')
        return SshTransport(destination, runtime_dir=tmp_path / "run", login=login)

    return make


@pytest.fixture(params=["local", "ssh"])
def transport(request, ssh_that, monkeypatch):
    monkeypatch.setenv("SQUEUE_USERS", "bob")
    noisy = "printf 'Welcome'; echo 'Quota: 9%' >&2; /bin/sh; echo Goodbye"
    return LocalTransport() if request.param == "local" else ssh_that(noisy)


def test_streams_and_status_arrive_as_the_command_left_them(transport):
    reply = transport.run(["sh", "-c", "printf out; printf err >&2; exit 3"], timeout_s=10)
    assert (reply.status, reply.stdout, reply.stderr) == (3, "out", "err")


def test_arguments_and_input_stay_text(transport):
    text = 'it\'s "$(reboot)" `id` ; \\ %s\n}\ngröße !'
    assert transport.run(["printf", "%s", text], timeout_s=10).stdout == text
    assert transport.run(["cat"], stdin=text, timeout_s=10).stdout == text


def test_more_than_a_pipe_holds_goes_in_and_out_or_is_left_unread(transport):
    text = "0123456789\n" * 30_000
    assert transport.run(["cat"], stdin=text, timeout_s=20).stdout == text
    assert transport.run(["true"], stdin=text, timeout_s=20).status == 0


def test_commands_inherit_none_of_our_variables(transport):
    lines = transport.run(["env"], variables={"A": "b c"}, timeout_s=10).stdout.splitlines()
    assert {"A=b c", "TZ=UTC"} <= set(lines)
    assert not [line for line in lines if line.startswith(("SQUEUE_", "NODEGLASS_", "DJANGO_"))]


def test_a_missing_command_names_the_setting(transport):
    with pytest.raises(NotFound, match=r"no-such-squeue is not on the PATH.*slurm_bin"):
        transport.run(["no-such-squeue"], timeout_s=10)


def test_a_hung_command_is_ended_with_its_children(transport, tmp_path):
    began = time.monotonic()
    with pytest.raises(Interrupted, match="no answer within 1 s"):
        transport.run(["sh", "-c", f"sleep 60 & echo $! > {tmp_path}/pid; wait"], timeout_s=1)
    assert time.monotonic() - began < 10
    pid = int((tmp_path / "pid").read_text())
    eventually(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")


def test_each_local_cluster_has_its_own_slurm_conf():
    ask = ["sh", "-c", "printf %s $SLURM_CONF"]
    one, two = LocalTransport(slurm_conf="/a.conf"), LocalTransport(slurm_conf="/b.conf")
    assert [transport.run(ask, timeout_s=10).stdout for transport in (one, two)] == [
        "/a.conf",
        "/b.conf",
    ]


def test_slurm_is_found_on_a_login_shells_path(ssh_that, tmp_path):
    script(tmp_path / "slurm" / "squeue-here", "echo $SLURM_CONF")
    (tmp_path / ".profile").write_text(
        f"printf motd; export PATH={tmp_path}/slurm:$PATH SLURM_CONF=/site.conf\n"
    )
    assert ssh_that("/bin/sh").run(["squeue-here"], timeout_s=10).stdout == "/site.conf\n"


def test_an_answer_cut_short_is_not_taken_for_a_short_answer(ssh_that):
    with pytest.raises(Interrupted, match="before the answer was complete"):
        ssh_that("/bin/sh | head -c 20000").run(["seq", "100000"], timeout_s=10)


def test_a_refused_login_says_how_to_renew_it_and_is_not_repeated(ssh_that, tmp_path):
    refuse = f"echo x >> {tmp_path}/logins; echo 'Permission denied (password).' >&2; exit 255"
    transport = ssh_that(refuse, check="exit 255")
    for _ in range(3):
        with pytest.raises(Unreachable, match=r"10 minutes.*nodeglass connect ines@login"):
            transport.run(["true"], timeout_s=10)
    assert (tmp_path / "logins").read_text() == "x\n"


def test_a_command_that_gets_no_session_is_known_not_to_have_run(ssh_that):
    transport = ssh_that("/bin/sh")
    transport.run(["true"], timeout_s=10)
    ssh_that(f"{NO_SESSION}; exit 255")
    with pytest.raises(NotConnected, match="MaxSessions"):
        transport.run(["true"], timeout_s=1)


def test_a_command_that_began_is_never_sent_again(ssh_that, tmp_path):
    transport = ssh_that("/bin/sh")
    transport.run(["true"], timeout_s=10)
    ssh_that(f"/bin/sh | head -c 16; {NO_SESSION}; exit 255")
    with pytest.raises(Interrupted):
        transport.run(["sh", "-c", f"echo x >> {tmp_path}/runs"], timeout_s=10)
    assert (tmp_path / "runs").read_text() == "x\n"


def test_a_connection_lost_before_the_command_leaves_no_doubt(ssh_that):
    with pytest.raises(NotConnected):
        ssh_that("exit 255").run(["true"], timeout_s=10)


def test_a_master_of_the_users_own_never_gives_way_to_a_new_login(ssh_that):
    transport = ssh_that('case "$*" in *"-S /theirs "*ProxyCommand=false*) /bin/sh;; esac')
    assert transport.run(["true"], timeout_s=10).status == 0


@pytest.mark.parametrize(
    ("version", "known"),
    [("7.4", []), ("8.0", ["RemoteCommand"]), ("10.0", ["RemoteCommand", "StdinNull"])],
)
def test_ssh_gets_only_the_options_of_its_version(ssh_that, tmp_path, version, known):
    ssh_that(f'echo "$*" > {tmp_path}/got; /bin/sh', version=version).run(["true"], timeout_s=10)
    got = (tmp_path / "got").read_text()
    assert [option for option in ("RemoteCommand", "StdinNull") if option in got] == known


@pytest.mark.parametrize("destination", ["portal@login", "ssh://portal@login:2222"])
def test_a_users_login_has_nothing_of_the_services(ssh_that, tmp_path, monkeypatch, destination):
    monkeypatch.setenv("DISPLAY", ":0")
    noting = f'echo "$*$DISPLAY" > {tmp_path}/got'
    ssh_that(noting, destination=destination, login=UserLogin("bob", "key")).connect()
    got = (tmp_path / "got").read_text()
    assert got.endswith(f" -- {destination.replace('portal@', '')}\n")
    assert " -l bob " in got
    assert "AddKeysToAgent=no" in got


def test_sockets_never_go_where_others_can_reach_them(tmp_path):
    tmp_path.chmod(0o755)
    with pytest.raises(BackendError, match="only you"):
        make_private_directory(tmp_path)


def test_the_socket_of_a_dead_master_is_told_from_a_live_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    with socket.create_server("master", family=socket.AF_UNIX):
        assert is_listened_on(Path("master"))
    assert not is_listened_on(Path("master"))
