"""The supervisor, on the demo."""

import socket
import stat

import psutil
import pytest

from tests.support.machine import eventually, need_program


def children(instance):
    return {child.pid for child in psutil.Process(instance.process.pid).children()}


@pytest.mark.parametrize("broker", ["sqlite", pytest.param("redis-server", marks=pytest.mark.long)])
def test_it_starts_the_demo_survives_its_children_and_leaves_nothing(instance, broker):
    if broker == "redis-server":
        instance.offer(need_program("redis-server"))
    instance.up()
    eventually(lambda: "usable now" in instance.get("/"))
    assert stat.S_IMODE((instance.home / "secret-key").stat().st_mode) == 0o600
    assert (
        instance.runtime_dir / ("broker.sqlite3" if broker == "sqlite" else "redis.sock")
    ).exists()
    listening = [
        c.laddr.ip
        for p in instance.processes()
        for c in p.net_connections()
        if c.status == "LISTEN"
    ]
    assert set(listening) == {"127.0.0.1"}

    second = instance.command("up", "--port", "0")
    assert second.returncode == 1
    assert f"already running on {instance.home} (process {instance.process.pid} " in second.stderr

    first = children(instance)
    for pid in first:
        psutil.Process(pid).kill()
    eventually(lambda: len(children(instance) - first) == len(first))
    before = instance.show("jobs", "demo")
    eventually(lambda: instance.show("jobs", "demo") != before, 90)
    assert "Demo." in instance.get("/jobs/")

    instance.stop()
    assert instance.process.returncode == 0
    assert instance.processes() == []
    assert not instance.runtime_dir.exists()


def test_its_children_end_with_it_even_when_it_is_killed(instance):
    instance.configure("").up()
    instance.process.kill()
    instance.process.wait()
    assert eventually(lambda: instance.processes() == [])


def test_a_busy_port_gets_a_message_with_a_free_one(instance):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = instance.command("up", "--port", str(port))
    assert done.returncode == 1
    assert f"Port {port} is in use. Choose another, like --port " in done.stderr


def test_a_site_without_a_cluster_starts_no_demo(instance):
    done = instance.configure('mode = "site"').command("up", "--port", "0")
    assert done.returncode == 1
    assert "There is no cluster" in done.stderr
