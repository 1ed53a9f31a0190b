"""This module reads all the hosts, and leaves them as they were."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from portal.provision import facts, files, queue
from portal.provision.facts import Facts, Login, Peers
from portal.provision.hosts import Host, on_each


@dataclass(frozen=True, slots=True)
class Inventory:
    hosts: Sequence[Facts]  # the first is the controller
    login: Login
    peers: Mapping[str, Peers]  # by destination
    jobs: frozenset[str]
    duplicates: Mapping[str, str]  # the first destination of the same machine, by the later one


def take_inventory(hosts: Sequence[Host], run_directory: str) -> Inventory:
    machines: dict[str, tuple[Host, Facts]] = {}
    duplicates = {}
    for host, one in zip(hosts, on_each(hosts, _probe), strict=True):
        first, _ = machines.setdefault(one.identity or one.destination, (host, one))
        if first is not host:
            duplicates[host.destination] = first.destination
    found = [one for _, one in machines.values()]
    login = _login(hosts[0])
    distinct = [host for host, _ in machines.values()]
    peers = _peers(distinct, [one.name for one in found], login, run_directory)
    jobs = frozenset().union(*(one.jobs for one in found))
    if "slurmctld" in found[0].running:
        jobs |= queue.active_jobs(hosts[0])
    return Inventory(found, login, peers, jobs, duplicates)


def _probe(host: Host) -> Facts:
    asked_at = time.time()
    return facts.read(host.destination, host.ask("probe", *files.READ), asked_at)


def _login(host: Host) -> Login:
    output = facts.texts(host.ask("login", root=False))
    group = output.get("group", output["user"])
    return Login(output["user"], int(output["uid"]), group, int(output["gid"]), output["home"])


def _peers(
    hosts: Sequence[Host], names: Sequence[str], login: Login, run_directory: str
) -> dict[str, Peers]:
    # Only a new file can tell a shared folder from its copy on a cloned disk.
    doing = f"writing in {run_directory}, where benchmarks run,"
    mark = hosts[0].run(doing, "mark", run_directory.removeprefix("~/"), root=False).rstrip("\n")

    def ask(host: Host) -> tuple[str, Peers]:
        arguments = (login.user, str(login.uid), str(login.gid), mark, *names)
        output = facts.texts(host.ask("peers", *arguments))
        return host.destination, Peers(
            facts.number(output.get("uid")),
            output.get("uid_owner"),
            host is hosts[0] or "shares" in output,
            {name: text.split()[0] for name, text in facts.under("resolves:", output).items()},
        )

    try:
        return dict(on_each(hosts, ask))
    finally:
        hosts[0].attempt("command", "rm", "-f", mark, root=False)
