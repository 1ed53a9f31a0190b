from types import SimpleNamespace

import pytest

from queues.backends.settings import ClusterSettings
from queues.jobs import interactive

JOB = SimpleNamespace(nodelist="gpu[03-04]")
LOCAL = "[I 2026-01-01 ServerApp]     http://127.0.0.1:8889/lab?token=a1\n"


@pytest.mark.parametrize(
    ("log", "command", "url"),
    [
        (
            f"\x1b[32m[I 10:00 ServerApp]\x1b[m http://gpu04.hpc:8889/lab?token=a1\n{LOCAL}",
            "ssh -N -L 8889:gpu04.hpc:8889 me@login",
            "http://localhost:8889/lab?token=a1",
        ),
        (
            LOCAL,
            "ssh -N -L 8889:localhost:8889 -J me@login me@gpu03",
            "http://localhost:8889/lab?token=a1",
        ),
        (
            "0: TensorBoard 2.16.2 at http://0.0.0.0:6006/ (Press CTRL+C to quit)",
            "ssh -N -L 6006:gpu03:6006 me@login",
            "http://localhost:6006/",
        ),
    ],
)
def test_a_server_in_the_log_gets_its_tunnel(log, command, url):
    (tunnel,) = interactive.tunnels(JOB, log, "me@login")
    assert (tunnel.command, tunnel.url) == (command, url)


def test_other_addresses_get_none():
    log = "wandb: View run at https://wandb.ai:443/x\nmaster at http://gpu03:29500\n"
    assert interactive.tunnels(JOB, log, "me@login") == []


@pytest.mark.parametrize(
    ("more", "destination"),
    [
        ({"options": {"ssh": "alias"}}, "alias"),
        ({"options": {"ssh": "portal@head", "act_as": "sudo"}}, "bob@head"),
        ({"options": {"ssh": "ssh://portal@head:2222", "act_as": "ssh"}}, "ssh://bob@head:2222"),
        ({"options": {"ssh": "portal@head"}, "login_host": "login.org"}, "bob@login.org"),
    ],
)
def test_the_login_host_is_reached_as_the_jobs_owner(more, destination):
    assert ClusterSettings("a", "", **more).ssh_destination("bob") == destination


def test_salloc_and_srun_get_no_option_that_only_sbatch_has():
    assert interactive.allocating("--partition=gpu --array=1-4 '--constraint=a|b'") == [
        "salloc --partition=gpu '--constraint=a|b'",
        "srun --pty --partition=gpu '--constraint=a|b' bash -l",
    ]
