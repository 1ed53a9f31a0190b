"""Commands for hosts. Those that really run here only echo."""

import pytest
from django.core.management import CommandError, call_command

from portal.provision import ProvisionError, queue
from portal.provision.hosts import Host, on_each
from queues.scheduler.backend import Unreachable
from queues.scheduler.transports import Reply
from queues.scheduler.transports.local import LocalTransport


class Fake:
    """A login whose sudo asks, on a controller with one partition that is up."""

    def __init__(self):
        self.calls, self.is_lost = [], False

    def run(self, command, *, stdin, timeout_s):
        if self.is_lost:
            raise Unreachable("The connection ended.")
        self.calls.append((command, stdin))
        if "--non-interactive" in command:
            return Reply(1, b"", "sudo: a password is required")
        return Reply(0, b"up all\ndown spare\n" if "sinfo" in command else b"1000\n", "")


def test_secrets_travel_on_stdin_alone():
    host = Host("a", fake := Fake())
    host.become_root(lambda _: "sudo-secret")
    host.run("preparing", "database", "name", stdin="database-secret")
    assert fake.calls[-1][1] == "sudo-secret\n-- input --\ndatabase-secret"
    assert not any("-secret" in word for command, _ in fake.calls for word in command)


def test_arguments_and_input_reach_a_script_as_text():
    host, odd = Host("a", LocalTransport()), "$(echo no) 'x'; \\\n-- input --\n*"
    assert host.run("echoing", "command", "printf", "%s", odd, root=False) == odd
    assert host.run("echoing", "command", "cat", stdin=odd, root=False) == odd


def test_a_lost_host_is_named_and_the_others_finish():
    hosts = [Host(name, Fake()) for name in "abc"]
    hosts[0].transport.is_lost = hosts[2].transport.is_lost = True
    with pytest.raises(ProvisionError) as raised:
        on_each(hosts, lambda host: host.run("installing", "install", "munge"))
    assert raised.value.args == ("a: The connection ended.", "c: The connection ended.")
    assert hosts[1].transport.calls[-1][0][-1] == "munge"


def test_the_queue_is_released_after_a_refusal():
    with (
        pytest.raises(ProvisionError, match="running: 9, 10"),
        queue.held(Host("a", fake := Fake())),
    ):
        queue.require_no_jobs({"10", "9"})
    assert [command[-2:] for command, _ in fake.calls[1:]] == [
        ["PartitionName=all", "State=DOWN"],
        ["PartitionName=all", "State=UP"],
    ]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["two words"], "is not an ssh destination"),
        (["two words", "--name", "a.b"], "--name takes"),
    ],
)
def test_bad_arguments_are_refused_before_any_connection(arguments, problem):
    with pytest.raises(CommandError, match=problem):
        call_command("provision", *arguments)
