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
    Options,
    ProvisionError,
    cluster,
    plan,
    probing,
    queue,
    smoke_test,
    summary,
)
from portal.provision.apply import Applier
from portal.provision.config_section import ConfigSection
from portal.provision.hosts import LOCALHOST, Host
from queues.backends.settings import ClusterSettings
from queues.management.base import NodeglassCommand
from queues.scheduler.backend import BackendError
from queues.scheduler.transports import Transport
from queues.scheduler.transports.local import LocalTransport
from queues.scheduler.transports.ssh import SshTransport


class Command(NodeglassCommand):
    help = "Turn Debian or Ubuntu machines into a Slurm cluster, and add it to nodeglass.toml."
    user_errors = (ProvisionError,)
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

    def handle(self, *, destinations: list[str], dry_run: bool, **flags: Any) -> None:
        options = Options(
            flags["name"], flags["accounting"], flags["containers"], tuple(flags["forget"])
        )
        if options.name is not None and not cluster.NAME.fullmatch(options.name):
            raise CommandError("--name takes up to 40 letters, digits, - or _.")
        for destination in destinations:
            if not is_destination(destination):
                raise CommandError(f"{destination!r} is not an ssh destination. {DESTINATION_FIX}")
        ssh_config = _ssh_config(flags["ssh_config"])
        route = (None, None) if destinations[0] == LOCALHOST else (destinations[0], ssh_config)
        with contextlib.ExitStack() as connections:
            hosts = self.connect_all(list(dict.fromkeys(destinations)), ssh_config, connections)
            self.provision(hosts, options, ConfigSection(settings.CONFIG_FILE, *route), dry_run)

    def provision(
        self, hosts: list[Host], options: Options, section: ConfigSection, dry_run: bool
    ) -> None:
        declared = section.existing()
        runs = settings.CLUSTERS.get(declared or "", ClusterSettings).run_directory

        def make_plan(secrets: cluster.Secrets | None = None) -> plan.Plan:
            return plan.make(probing.take_inventory(hosts, runs), options, secrets)

        planned = make_plan()
        name = planned.cluster.name
        self.write(
            *summary.describe(planned), *(summary.differences(planned) if dry_run else ()), ""
        )
        if not declared:
            lines = section.text(name).splitlines()
            self.write(f"To add to {section.file}:", *(f"  {line}" for line in lines), "")
        if planned.restarts:
            queue.require_no_jobs(planned.inventory.jobs)
        if dry_run:
            self.write("This was a dry run: nothing was changed.")
            return
        self.confirm("Go ahead?", yes=planned.is_empty or not self.interactive)
        try:
            done = Applier(hosts, planned, make_plan, self.write).apply()
            smoke_test.verify(hosts[0], done.cluster, self.write)
        except ProvisionError as error:
            advice = "When that is mended, run the same command again: it goes on from here."
            raise ProvisionError(*error.args, advice) from error
        if not declared:
            section.add(name)
        then = "" if declared else " Start or restart `nodeglass up` to see it."
        self.write(f"The cluster {declared or name} is ready.{then}")

    def connect_all(
        self, destinations: list[str], ssh_config: str | None, connections: contextlib.ExitStack
    ) -> list[Host]:
        """Connects to one host after another, since each may ask for a password."""
        hosts, problems = [], []
        for destination in destinations:
            self.write(f"Connecting to {destination}")
            host = Host(destination, _transport(destination, ssh_config))
            try:
                if host.transport.connect(interactive=self.interactive):
                    connections.callback(host.transport.disconnect)
                host.become_root(self.sudo_password)
            except (BackendError, ProvisionError) as error:
                problems.append(str(error))
            hosts.append(host)
        if problems:
            raise ProvisionError(*problems, "Nothing was changed.")
        self.write("")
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


def _transport(destination: str, ssh_config: str | None) -> Transport:
    if destination == LOCALHOST:
        return LocalTransport()
    return SshTransport(destination, runtime_dir=settings.RUNTIME_DIR, ssh_config=ssh_config)


def _ssh_config(typed: str | None) -> str | None:
    if typed is None:
        return None
    path = Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111 (keeps an unknown ~name)
    if not str(path).isprintable() or not path.is_file():
        raise CommandError(f"--ssh-config names {path}, which is not a file.")
    return str(path)
