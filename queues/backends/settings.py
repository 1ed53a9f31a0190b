"""This module describes how a cluster is reached and builds its backend, without Django."""

import contextlib
import re
import socket
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from queues.scheduler.backend import Backend

if TYPE_CHECKING:  # it would load NumPy for every command
    from queues.scheduler.telemetry import Telemetry

UNIX_NAME = r"[A-Za-z_][A-Za-z0-9_.@-]{0,63}"  # it cannot pass for an option, a uid or a list
DEMO = "demo"  # the simulated cluster's name
KINDS_OF_WORK = ("actions", "collect")  # each has workers of its own


def queue_name(kind: str, workers: str) -> str:
    return f"{kind}.{workers}" if workers else kind


@dataclass(frozen=True)
class TelemetrySettings:
    """These settings are a cluster's [telemetry] section. Without it, only Slurm reports usage."""

    factory: str = ""  # of its Telemetry, if it has any
    options: Mapping[str, Any] = field(default_factory=dict)
    gpu_order: str = ""  # what Slurm's index of a GPU is: "pci", "minor", or not known
    idle_after_s: int = 15 * 60  # a GPU that has done nothing for this long is called idle
    notify_after_s: int = 3600  # and after this long, its job's owner can be told
    sstat: bool = True

    @cached_property
    def source(self) -> "Telemetry | None":
        return resolve_name(self.factory)(**self.options) if self.factory else None


@dataclass(frozen=True)
class ClusterSettings:
    """This is one entry of settings.CLUSTERS."""

    name: str
    route: str  # how it is reached, in words for pages
    factory: str = "queues.backends.slurm.connect.backend"
    options: Mapping[str, Any] = field(default_factory=dict)
    run_directory: str = "nodeglass/runs"  # on the cluster; relative to the user's home there
    # Maps a login method to a pattern with {user} in it, and "method:name" to a Unix user.
    unix_users: Mapping[str, str] = field(default_factory=dict)
    simulated: bool = False  # every page says so
    workers: str = ""  # the workers that alone talk to it; blank for the main ones
    read_only: bool = False  # it has slurmrestd, and no route for commands
    own_scripts: bool = True  # whether people may submit scripts of their own
    files: bool = True  # whether they may browse and edit files other than their jobs' output
    login_host: str = ""  # where they log in with ssh; blank for where the commands run
    name_file: Path | None = None  # keeps the name that was made up for an ssh destination
    telemetry: TelemetrySettings = field(default_factory=TelemetrySettings)

    @property
    def address(self) -> str:
        """Returns, as text, the options that decide which cluster is reached."""
        keys = ("ssh", "ssh_config", "slurm_conf", "slurm_bin", "rest")
        return " ".join(f"{key}={self.options[key]}" for key in keys if key in self.options)

    def keep_name(self) -> None:
        """Saves the name. Call it once the cluster has answered, so that a typo takes no name."""
        if self.name_file:
            self.name_file.parent.mkdir(exist_ok=True)
            self.name_file.write_text(self.options["ssh"])

    @property
    def timeout_s(self) -> float:
        """Returns the time limit of one command."""
        return float(self.options.get("timeout_s", 60))

    @property
    def acts_for_users(self) -> bool:
        return "act_as" in self.options

    @property
    def needs_user_keys(self) -> bool:
        return self.options.get("act_as") == "ssh" and "ssh_ca" not in self.options

    def ssh_destination(self, user: str) -> str:
        """Returns what this user would give ssh, on their own machine, to reach the cluster."""
        if self.simulated:
            return f"{user}@login.example.org"
        own = "" if self.login_host else str(self.options.get("ssh", ""))
        if own and not self.acts_for_users:
            return own
        scheme = "ssh://" if own.startswith("ssh://") else ""
        host = own.removeprefix(scheme).rpartition("@")[2]
        return f"{scheme}{user}@{self.login_host or host or socket.gethostname()}"

    def unix_user_of(self, login: str, name: str) -> str | None:
        if exception := self.unix_users.get(f"{login}:{name}"):
            return exception
        if login not in self.unix_users:
            return None
        before, after = map(re.escape, self.unix_users[login].lower().split("{user}"))
        found = re.fullmatch(f"{before}({UNIX_NAME}){after}", name)
        return found[1] if found else None

    @cached_property
    def backend(self) -> Backend:
        backend: Backend = resolve_name(self.factory)(**self.options)
        return backend

    @contextlib.contextmanager
    def connected(self, *, interactive: bool) -> Iterator[Backend]:
        """Connects for the length of the block, and leaves the connection as it was found."""
        opened = self.backend.connect(interactive=interactive)
        try:
            yield self.backend
        finally:
            if opened:
                self.backend.disconnect()
