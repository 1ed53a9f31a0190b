"""This module carries out a plan, in an order that lets a later run take over from any failure."""

import base64
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from portal.provision import Log, ProvisionError, containers, files, queue, render
from portal.provision.cluster import Secrets
from portal.provision.files import File, Record
from portal.provision.hosts import Host, on_each
from portal.provision.plan import HOSTS_MARK, Changes, Plan

ACCOUNT = "main"


@dataclass
class Applier:
    hosts: Sequence[Host]
    plan: Plan
    replan: Callable[[Secrets], Plan]
    say: Log

    def apply(self) -> Plan:
        """Returns the plan as it stood in the end."""
        first = self.plan.changes[0]
        holds = self.plan.restarts and "slurmctld" in first.node.running
        with queue.held(self.hosts[0]) if holds else contextlib.nullcontext():
            if self.plan.restarts:
                self._each(self._refresh)
                self._probe_again()  # It finds the versions on offer, and newly started jobs.
            if any(one.installs for one in self.plan.changes):
                self._each(self._install)
                self._probe_again()  # now slurmd can say what hardware it sees
            # No daemon outlives the files that it has read, so one that runs is up to date.
            self._each(self._stop)
            self._each(self._configure)
            for daemon in self.plan.changes[0].daemons:
                self._start_everywhere(daemon)
        if self.plan.cluster.accounting:
            arguments = (self.plan.cluster.name, ACCOUNT, self.plan.inventory.login.user)
            self.hosts[0].run("entering you in accounting", "account", *arguments)
        return self.plan

    def _each(self, step: Callable[[Host, Changes], None]) -> None:
        hosts = {host.destination: host for host in reversed(self.hosts)}
        on_each(self.plan.changes, lambda one: step(hosts[one.node.destination], one))

    def _run(self, host: Host, one: Changes, doing: str, *command: str, stdin: str = "") -> None:
        self.say(f"{one.node.name}: {doing}")
        host.run(doing, *command, stdin=stdin, timeout_s=1800)

    def _probe_again(self) -> None:
        self.plan = self.replan(self.plan.secrets)
        if self.plan.restarts:
            queue.require_no_jobs(self.plan.inventory.jobs)
        if lacking := [node.destination for node in self.plan.cluster.nodes if not node.release]:
            raise ProvisionError(
                f"apt offers no slurmd on {', '.join(lacking)}. See that `sudo apt-get update` "
                "works there; on Ubuntu, also run `sudo add-apt-repository universe`."
            )

    def _refresh(self, host: Host, one: Changes) -> None:
        if one.installs:
            self._run(host, one, "updating the package lists", "refresh")

    def _install(self, host: Host, one: Changes) -> None:
        if not one.node.record:  # or the key that munge's package makes would look like another's
            cluster = self.plan.cluster
            _write(host, files.RECORD, Record(cluster.name, cluster.controller.name).file)
        if one.packages:
            self._run(host, one, f"installing {', '.join(one.packages)}", "install", *one.packages)
        for part in one.container_parts:
            self.say(f"{one.node.name}: installing {part}")
            containers.install(host, one.node, part)

    def _stop(self, host: Host, one: Changes) -> None:
        if daemons := self.plan.to_stop(one):
            # Those that are not running are stopped too, since systemd may be about to retry.
            if running := [name for name in daemons if name in one.node.running]:
                self.say(f"{one.node.name}: stopping {', '.join(running)}")
            host.run("stopping the daemons", "stop", *daemons)

    def _configure(self, host: Host, one: Changes) -> None:
        if one.adds_user:
            login = self.plan.inventory.login
            account = (login.user, str(login.uid), login.group, str(login.gid), login.home)
            self._run(host, one, f"adding the user {login.user}", "user", *account)
        if one.names is not None:
            lines = "\n".join(one.names)
            self._run(host, one, f"updating {files.HOSTS}", "names", HOSTS_MARK, stdin=lines)
        old = one.node.files.get(files.SLURM_CONF)
        if old and "slurmdbd" in one.daemons and render.ACCOUNTING not in old.text:
            # slurmdbd gives the cluster an id, and the controller dies if it has saved another.
            saved_id = f"{render.STATE}/clustername"
            host.run("preparing for accounting", "command", "rm", "-f", saved_id)
        if one.files:
            self.say(f"{one.node.name}: writing {', '.join(one.files)}")
        for path, file in one.files.items():
            _write(host, path, file)

    def _start_everywhere(self, daemon: str) -> None:
        def start(host: Host, one: Changes) -> None:
            if daemon not in (*one.stopped, *self.plan.to_stop(one)):
                return
            if daemon == "slurmdbd":
                password = f"{self.plan.secrets.database_password}\n"
                doing = "preparing the database"
                self._run(host, one, doing, "database", render.DATABASE, stdin=password)
            self._run(host, one, f"starting {daemon}", "start", daemon)

        self._each(start)


def _write(host: Host, path: str, file: File) -> None:
    content = base64.b64encode(file.data).decode()
    host.run(f"writing {path}", "write", path, file.owner, file.mode, stdin=content)
