"""This module reads the [clusters.NAME] sections, and the clusters that variables add."""

import itertools
import re
import shutil
from collections.abc import Mapping
from functools import partial

from portal.config import rest, telemetry
from portal.config.home import Home
from portal.config.site import Site
from portal.config.tables import ConfigError, Table
from queues.backends.settings import DEMO, UNIX_NAME, ClusterSettings, TelemetrySettings

_KEYS = ("ssh", "ssh_config", "slurm_conf", "slurm_bin", "run_directory", "timeout", "workers")
_USE_KEYS = ("own_scripts", "files", "login_host")
_SITE_KEYS = ("act_as", "ssh_ca", "unix_users")
_ROUTE_KEYS = ("ssh", "slurm_conf", "slurm_bin", "act_as")  # With rest, any of these adds commands.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_DESTINATION = re.compile(r"(?!-)[\w.@%:/\[\]+\\-]{1,255}")
DESTINATION_FIX = (
    "Write user@host, a Host of your ssh config, or ssh://user@host:port; "
    "other options go in the ssh config."
)


def parse(
    root: Table, home: Home, environ: Mapping[str, str], site: Site, *, personal: bool
) -> dict[str, ClusterSettings]:
    """Returns the clusters of the file and the environment, or else the Slurm on the PATH."""
    clusters = {}
    for name, table in root.tables("clusters", "alpha").items():
        if not NAME.fullmatch(name):
            root.fail(f"clusters.{name}", "needs another name: up to 64 letters, digits, - . or _.")
        for key in _SITE_KEYS:
            if personal and table.has(key):
                table.fail(key, 'has no use in personal mode. Remove it, or set mode = "site".')
        clusters[name] = _from_table(name, table, home, site)

    listed = environ.get("NODEGLASS_CLUSTERS", "").split(",")
    for destination in filter(None, map(str.strip, listed)):
        if not is_destination(destination):
            raise ConfigError(
                f"{destination!r}, from --cluster or NODEGLASS_CLUSTERS, is not an ssh "
                f"destination. {DESTINATION_FIX}"
            )
        if all(cluster.options.get("ssh") != destination for cluster in clusters.values()):
            name = _name_for(destination, clusters, home)
            options = {"ssh": destination, "runtime_dir": home.runtime_dir}
            clusters[name] = ClusterSettings(
                name, f"ssh {destination}", options=options, name_file=home.cluster_names / name
            )

    if environ.get("NODEGLASS_DEMO") == "1":
        clusters.setdefault(DEMO, _demo(home, site, personal))
    if not clusters and all(
        shutil.which(c, path=environ.get("PATH")) for c in ("squeue", "scontrol")
    ):
        clusters["local"] = _from_table("local", Table(root.file, "", {}), home, site)
    return clusters


def is_destination(text: str) -> bool:
    has_port_outside_url = re.fullmatch(r"[^:]*:[0-9]+", text)
    return (
        bool(_DESTINATION.fullmatch(text)) and not text.endswith("@") and not has_port_outside_url
    )


def _from_table(name: str, table: Table, home: Home, site: Site) -> ClusterSettings:
    table.allow((*_KEYS, *_USE_KEYS, *_SITE_KEYS, *rest.KEYS, "benchmarks", "telemetry"))
    ssh = table.text("ssh")
    if ssh and not is_destination(ssh):
        table.fail("ssh", f"is not an ssh destination. {DESTINATION_FIX}")
    if not ssh and table.text("ssh_config"):
        table.fail("ssh_config", 'has no use without a destination. Add ssh = "user@host".')
    timeout_s = table.duration_s("timeout")
    if timeout_s is not None and not 1 <= timeout_s <= 600:
        table.fail("timeout", "must be between 1s and 10m.")
    workers = table.text("workers") or ""
    if workers and not NAME.fullmatch(workers):
        table.fail("workers", "must be a name: up to 64 letters, digits, - . or _.")
    login_host = table.text("login_host") or ""
    if login_host and not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,254}", login_host):
        table.fail("login_host", 'must be a host name alone, like "login.example.org".')
    local_path = partial(table.local_path, must_exist=not workers)  # It is on their machine.
    path = partial(_remote_path, table) if ssh else local_path
    options = {
        "runtime_dir": home.runtime_dir,
        "ssh": ssh,
        "ssh_config": local_path("ssh_config"),
        "slurm_conf": path("slurm_conf"),
        "slurm_bin": path("slurm_bin"),
        "timeout_s": timeout_s,
        "act_as": _act_as(table),
        "ssh_ca": local_path("ssh_ca"),
    }
    route = f"ssh {ssh}" if ssh else "local commands"
    read_only, section = False, table.table("telemetry")
    if by_rest := rest.options(table, local_path):
        read_only = not any(map(table.has, _ROUTE_KEYS))
        for key in () if read_only else filter(table.has, ("private_data", "groups")):
            table.fail(key, "has no use where Slurm's commands tell it. Remove it.")
        options = {**({"timeout_s": timeout_s} if read_only else options), **by_rest}
        route = f"slurmrestd at {by_rest['rest']}{'' if read_only else f', and {route}'}"
    return ClusterSettings(
        name,
        route=route,
        read_only=read_only,
        options={key: value for key, value in options.items() if value is not None},
        run_directory=table.text("run_directory") or ClusterSettings.run_directory,
        unix_users=_unix_users(table.table("unix_users"), site),
        workers=workers,
        own_scripts=table.flag("own_scripts", default=True),
        files=table.flag("files", default=True),
        login_host=login_host,
        telemetry=telemetry.parse(section, partial(section.local_path, must_exist=not workers)),
    )


def _act_as(table: Table) -> str | None:
    act_as = table.choice("act_as", ("sudo", "ssh"))
    if act_as == "ssh" and not table.text("ssh"):
        table.fail("act_as", 'needs a host to log in to. Add ssh = "user@host".')
    if table.has("ssh_ca") and act_as != "ssh":
        table.fail("ssh_ca", 'has no use without act_as = "ssh". Add that, or remove this.')
    return act_as


def _unix_users(table: Table, site: Site) -> dict[str, str]:
    rules = table.all_texts()
    for key, rule in rules.items():
        login, is_one_person, _ = key.lower().partition(":")
        if login not in site.logins:
            table.fail(key, f"names no way to log in. Use one of: {', '.join(site.logins)}.")
        if is_one_person and not re.fullmatch(UNIX_NAME, rule):
            table.fail(key, "must be the name of a Unix user.")
        if not is_one_person and rule.count("{user}") != 1:
            table.fail(key, 'must hold {user} once, like "{user}" or "{user}@example.org".')
    return {key.lower(): rule for key, rule in rules.items()}


def _remote_path(table: Table, key: str) -> str | None:
    path = table.text(key)
    if path and not path.startswith("/"):
        table.fail(key, "is a path on the cluster, so write it in full, starting with /.")
    return path


def _name_for(destination: str, taken: Mapping[str, object], home: Home) -> str:
    """Returns a destination's earlier name, or else its host, or if that is taken all of it."""
    given = {file.name: file.read_text() for file in home.cluster_names.glob("*")}
    bare = destination.removeprefix("ssh://")
    host, whole = (
        re.sub(r"[^A-Za-z0-9_.-]+", "-", wanted).strip("-._")[:64]
        for wanted in (re.sub(r":[0-9]+$", "", bare.rpartition("@")[2]), bare)
    )
    own = (name for name, to in given.items() if to.removeprefix("ssh://") == bare)
    numbered = (f"{whole[:60] or 'cluster'}-{number}" for number in itertools.count(2))
    new = (name for name in itertools.chain((host, whole), numbered) if name not in given)
    return next(name for name in itertools.chain(own, new) if name and name not in taken)


def _demo(home: Home, site: Site, personal: bool) -> ClusterSettings:
    return ClusterSettings(
        DEMO,
        "simulation",
        "queues.backends.demo.backend.DemoBackend",
        {"state_dir": home.path / "demo", "run_jobs": personal},
        unix_users=dict.fromkeys(site.logins, "{user}"),
        simulated=True,
        telemetry=TelemetrySettings(
            "queues.backends.demo.usage.DemoTelemetry",
            {"state_dir": home.path / "demo"},
            sstat=False,
        ),
    )
