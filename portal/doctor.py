"""The checks of `nodeglass doctor`."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from django.db import DatabaseError, connection
from django.utils import timezone
from kombu import Connection
from kombu.exceptions import OperationalError
from redis import RedisError

from launcher.core import catalog, trial
from portal.config import Config
from portal.config.home import SECRETS
from queues import quantities
from queues.backends import ClusterSettings
from queues.slurm.backend import Backend, BackendError, Reading, Unreachable
from queues.slurm.records import ClusterRecord

OLDEST, NEWEST = "22.05", "26.05"
MACHINES_AGREE_WITHIN_S = 5  # a tick expires after ten, by its receiver's clock
CLUSTERS_AGREE_WITHIN_S = 60


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "note", "FIX"]
    text: str


def instance(config: Config) -> Iterator[Finding]:
    home = config.home
    yield Finding("ok", f"Home: {home.path} ({'personal' if config.personal else 'site'} mode)")
    exists = home.config_file.exists()
    yield Finding("ok", f"Configuration: {home.config_file if exists else 'none; defaults apply'}")
    for name in (*SECRETS, "nodeglass.sqlite3"):
        if (path := home.path / name).stat().st_mode & 0o077:
            yield Finding("FIX", f"Other users can open {path}. Run: chmod 600 {path}")
    for path in (home.path, home.config_file):
        if path.exists() and path.stat().st_mode & 0o002:
            yield Finding("FIX", f"Other users can change {path}. Run: chmod o-w {path}")
    yield _database(config)
    yield _broker(config)
    if config.is_shared:
        mark = home.fingerprint(*SECRETS)
        yield Finding("ok", f"Secrets: {mark}, which must be the same on every machine")
    yield from templates(config)
    if not config.personal:
        yield from _site(config)
    if not config.clusters:
        yield Finding(
            "note" if config.personal else "FIX",
            "No cluster is declared and Slurm is not on the PATH"
            f"{', so `up` shows the demo' if config.personal else ''}. "
            "Name one with --cluster you@host, or "
            f'add to {home.config_file}:  [clusters.NAME]  ssh = "you@login.example.org"',
        )


def templates(config: Config) -> Iterator[Finding]:
    found = catalog.load(config.home.template_folder)
    faults = dict(found.faults)
    for name, template in found.templates.items():
        if fault := trial.fault(template):
            faults[config.home.template_folder / name] = fault
    yield Finding("ok", f"Templates: {', '.join(found.templates)}")
    for folder, fault in faults.items():
        yield Finding("FIX", f"The template in {folder}: {fault}")
    for cluster, by_template in config.software.items():
        for name in by_template.keys() - {"", *found.templates, *(f.name for f in faults)}:
            yield Finding(
                "FIX", f"{cluster} has settings for {name}, but there is no such template."
            )


def _site(config: Config) -> Iterator[Finding]:
    site = config.site
    if not site.url.startswith("https:"):
        yield Finding(
            "note", 'It answers only on this machine. For others, set [site] url = "https://...".'
        )
    for login in site.logins.values():
        yield Finding("ok", f"Login: {login.name} ({login.type})")
        if login.type == "header" and not login.secret:
            yield Finding(
                "note",
                f"Any user of a trusted proxy's machine can claim any name of {login.name}. "
                "Unless only admins can log in there, give it a secret_file.",
            )
    for declared in config.clusters.values():
        if not declared.unix_users:
            yield Finding(
                "note", f"Nobody is linked to a user of {declared.name}. Add its unix_users."
            )
        if not declared.acts_for_users:
            yield Finding(
                "note", f"Nobody can submit or change anything on {declared.name}. Set its act_as."
            )


def _database(config: Config) -> Finding:
    try:
        connection.ensure_connection()
    except DatabaseError as error:
        return Finding("FIX", f"The database cannot be opened: {error} Check database_url.")
    if config.database_url:
        with connection.cursor() as cursor:
            cursor.execute("SELECT clock_timestamp()")
            if gap := _clock_gap(cursor.fetchone()[0], MACHINES_AGREE_WITHIN_S):
                return Finding("FIX", f"The database's clock is {gap}. Run NTP on every machine.")
        return Finding("ok", "Database: PostgreSQL")
    if kind := config.home.network_file_system():
        return Finding(
            "note",
            f"Database: SQLite on {kind}, with the slower journal that is safe there. "
            "For speed, set NODEGLASS_HOME to a folder on a local disk.",
        )
    return Finding("ok", "Database: SQLite")


def _clock_gap(theirs: datetime, within_s: float) -> str:
    ahead_s = (theirs - timezone.now()).total_seconds()
    way = "ahead of" if ahead_s > 0 else "behind"
    gap = f"{quantities.duration(abs(ahead_s))} {way} this machine's"
    return gap if abs(ahead_s) > within_s else ""


def _broker(config: Config) -> Finding:
    if config.broker.kind == "sqlite":
        return Finding("ok", "Broker: SQLite (with redis-server on the PATH, actions start sooner)")
    if config.broker.kind == "redis-server":
        return Finding("ok", "Broker: a private redis-server, started by `up`")
    options = {"socket_connect_timeout": 5}
    try:
        with Connection(config.broker.url, transport_options=options) as redis:
            redis.ensure_connection(max_retries=0)
    except (OperationalError, RedisError) as error:
        return Finding("FIX", f"Redis does not answer: {error} Start it, or correct redis_url.")
    return Finding("ok", "Broker: the configured Redis")


def cluster(declared: ClusterSettings, *, personal: bool, interactive: bool) -> Iterator[Finding]:
    try:
        with declared.connected(interactive=interactive) as backend:
            about = backend.describe()
            if about.has_accounting and not personal:
                both = {*about.private_data, *backend.accounting_private_data()}
                about = replace(about, private_data=tuple(sorted(both)))
            yield from _about(about, personal)
            if gap := _clock_gap(backend.clock(), CLUSTERS_AGREE_WITHIN_S):
                yield Finding("note", f"Its clock is {gap}, so ages and waits are off by that.")
            yield from _readings(backend, about)
            if about.has_accounting and personal:
                yield from _accounts(backend, about)
    except Unreachable as error:
        yield Finding("FIX", f"{error} Check that `sinfo` works there ({declared.route}).")
    except BackendError as error:
        yield Finding("FIX", str(error))


def elsewhere(role: str) -> Iterator[Finding]:
    yield Finding("note", f"Check it where its workers run: nodeglass doctor --only {role}")


def _about(about: ClusterRecord, personal: bool) -> Iterator[Finding]:
    yield Finding("ok", f"Slurm {about.version} answers, to the user {about.login_user}")
    release = re.match(r"\d\d\.\d\d", about.version)
    if release and not OLDEST <= release[0] <= NEWEST:
        yield Finding("note", f"Nodeglass is tested with Slurm {OLDEST} to {NEWEST}.")
    if about.login_user == "root":
        yield Finding("note", "Jobs would run as root. Connect as an ordinary user instead.")
    if not about.has_accounting:
        yield Finding("note", "It has no accounting database, so no accounts, QOS or limits.")
    if about.private_data and about.private_data != ("cloud",):
        consequence = (
            "GPUs held by jobs that you cannot see are shown as others'."
            if personal
            else "To see everything, the collector must be an operator: "
            f"sacctmgr modify user {about.login_user} set AdminLevel=Operator"
        )
        yield Finding(
            "note", f"Slurm has PrivateData={','.join(about.private_data)}. {consequence}"
        )


def _readings(backend: Backend, about: ClusterRecord) -> Iterator[Finding]:
    readers: dict[str, Callable[[], Reading[Any]]] = {
        "nodes": backend.nodes,
        "partitions": backend.partitions,
        "reservations": backend.reservations,
        "jobs": backend.jobs,
    }
    for name, read in readers.items():
        try:
            reading = read()
        except Unreachable:
            raise
        except BackendError as error:
            yield Finding("FIX", f"Its {name} cannot be read: {error}")
            continue
        yield Finding("ok", f"{name.capitalize()}: {len(reading.records):,}")
        for key, why in list(reading.unreadable.items())[:5]:
            yield Finding("FIX", f"The record of {key} cannot be read: {why}. Please report this.")


def _accounts(backend: Backend, about: ClusterRecord) -> Iterator[Finding]:
    own = [one for one in backend.allocations()[0].records if one.user == about.login_user]
    if own or "associations" not in about.enforces:
        accounts = ", ".join(sorted({one.account for one in own})) or "none needed"
        yield Finding("ok", f"Accounts of {about.login_user}: {accounts}")
    else:
        yield Finding(
            "note",
            f"{about.login_user} has no Slurm account, so cannot submit jobs. "
            "Ask the cluster's administrators for one.",
        )
