import contextlib
import getpass
import os
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from portal.config.clusters import DESTINATION_FIX, is_destination
from portal.provision import (
    ProvisionError,
    Wishes,
    cluster,
    plan,
    probing,
    queue,
    smoke_test,
    summary,
)
from portal.provision.apply import Applier
from portal.provision.config_section import Declaration
from portal.provision.hosts import LOCALHOST, Host
from queues.backends.settings import ClusterSettings
from queues.management.base import NodeglassCommand, printable
from queues.scheduler.backend import BackendError
from queues.scheduler.transports import Transport
from queues.scheduler.transports.local import LocalTransport
from queues.scheduler.transports.ssh import SshTransport


class Command(NodeglassCommand):
    help = "Turn Debian or Ubuntu machines into a Slurm cluster, and add it to nodeglass.toml."
    _password = ""

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "destinations",
            nargs="+",
            metavar="HOST",
            help="every node, as an ssh destination or localhost; the first is also the controller",
        )
        add("--dry-run", action="store_true", help="show the plan and the files, and stop")
        add("--name", type=str.lower, help="of a new cluster; by default that of its first host")
        add("--accounting", action="store_true", help="keep job history, with slurmdbd and MariaDB")
        add("--containers", action="store_true", help="install enroot and pyxis")
        add("--forget", action="append", default=[], metavar="NODE", help="drop this node")
        add("--ssh-config", metavar="FILE", help="instead of your own")

    def handle(self, *, destinations: list[str], dry_run: bool, **options: Any) -> None:
        wishes = Wishes(
            options["name"], options["accounting"], options["containers"], tuple(options["forget"])
        )
        if wishes.name is not None and not cluster.NAME.fullmatch(wishes.name):
            raise CommandError("--name takes up to 40 letters, digits, - or _.")
        for destination in destinations:
            if not is_destination(destination):
                raise CommandError(f"{destination!r} is not an ssh destination. {DESTINATION_FIX}")
        ssh_config = _ssh_config(options["ssh_config"])
        way = (None, None) if destinations[0] == LOCALHOST else (destinations[0], ssh_config)
        try:
            with contextlib.ExitStack() as connections:
                hosts = self.reach(list(dict.fromkeys(destinations)), ssh_config, connections)
                self.provision(hosts, wishes, Declaration(settings.CONFIG_FILE, *way), dry_run)
        except ProvisionError as error:
            raise CommandError("\n".join(map(printable, error.args))) from error

    def provision(
        self, hosts: list[Host], wishes: Wishes, declaration: Declaration, dry_run: bool
    ) -> None:
        declared = declaration.existing()
        runs = settings.CLUSTERS.get(declared or "", ClusterSettings).run_directory

        def look(secrets: cluster.Secrets | None = None) -> plan.Plan:
            return plan.make(probing.take(hosts, runs), wishes, secrets)

        planned = look()
        name = planned.cluster.name
        self.say(*summary.describe(planned), *(summary.differences(planned) if dry_run else ()), "")
        if not declared:
            lines = declaration.section(name).splitlines()
            self.say(f"To add to {declaration.file}:", *(f"  {line}" for line in lines), "")
        if planned.restarts:
            queue.refuse_under(planned.survey.jobs)
        if dry_run:
            self.say("This was a dry run: nothing was changed.")
            return
        if self.interactive and not planned.is_empty and not _agrees():
            raise CommandError("Nothing was changed.")
        try:
            done = Applier(hosts, planned, look, self.say).apply()
            smoke_test.prove(hosts[0], done.cluster, self.say)
        except ProvisionError as error:
            advice = "When that is mended, run the same command again: it goes on from here."
            raise ProvisionError(*error.args, advice) from error
        if not declared:
            declaration.add(name)
        then = "" if declared else " Start or restart `nodeglass up` to see it."
        self.say(f"The cluster {declared or name} is ready.{then}")

    def reach(
        self, destinations: list[str], ssh_config: str | None, connections: contextlib.ExitStack
    ) -> list[Host]:
        """In turn, since each may ask for a password."""
        hosts, problems = [], []
        for destination in destinations:
            self.say(f"Connecting to {destination}")
            host = Host(destination, _transport(destination, ssh_config))
            try:
                if host.transport.connect(interactive=self.interactive):
                    connections.callback(host.transport.disconnect)
                host.find_root(self.sudo_password)
            except (BackendError, ProvisionError) as error:
                problems.append(str(error))
            hosts.append(host)
        if problems:
            raise ProvisionError(*problems, "Nothing was changed. Every host must be reachable.")
        self.say("")
        return hosts

    def sudo_password(self, destination: str) -> str:
        if self.interactive:
            again = " (Enter for the same)" if self._password else ""
            typed = getpass.getpass(f"Password for sudo on {destination}{again}: ")
        else:
            typed = sys.stdin.readline().rstrip("\r\n")
        self._password = typed or self._password
        if not self._password:
            raise ProvisionError(
                f"{destination}: sudo needs a password. Type it in a terminal, or give it on stdin."
            )
        return self._password

    def say(self, *lines: str) -> None:
        self.stdout.write("".join(f"{printable(line)}\n" for line in lines))
        self.stdout.flush()


def _transport(destination: str, ssh_config: str | None) -> Transport:
    if destination == LOCALHOST:
        return LocalTransport()
    return SshTransport(destination, runtime_dir=settings.RUNTIME_DIR, ssh_config=ssh_config)


def _ssh_config(typed: str | None) -> str | None:
    if typed is None:
        return None
    path = Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 (keeps an unknown ~name)
    if not str(path).isprintable() or not path.is_file():
        raise CommandError(f"--ssh-config names {printable(str(path))}, which is not a file.")
    return str(path)


def _agrees() -> bool:
    try:
        return input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
