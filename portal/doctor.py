"""The checks of `nodeglass doctor`."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from django.db import DatabaseError, connection
from django.utils import timezone
from kombu import Connection
from kombu.exceptions import OperationalError
from redis import RedisError

from launcher.core import catalog, trial
from portal.config import Config, rest
from portal.config.home import SECRETS
from queues import identities, quantities
from queues.backends import ClusterSettings
from queues.models import UnixUser
from queues.slurm.backend import Backend, BackendError, Reading, Unreachable
from queues.slurm.records import ClusterRecord, Untold
from queues.slurm.rest.tokens import TokenFile

OLDEST, NEWEST = "22.05", "26.05"
MACHINES_AGREE_WITHIN_S = 5  # a tick expires after ten, by its receiver's clock
CLUSTERS_AGREE_WITHIN_S = 60
MANY_JOBS_FOR_REST = 5_000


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
        if not declared.acts_for_users and not declared.read_only:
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
    if "rest" in declared.options:
        yield from _slurmrestd(declared)
    try:
        with declared.connected(interactive=interactive) as backend:
            about = backend.describe()
            if about.has_accounting and not personal:
                theirs = backend.accounting_private_data()
                both = {*about.private_data, *(theirs or ())}
                if theirs is None:
                    about = replace(about, untold=(*about.untold, Untold.PRIVACY))
                about = replace(about, private_data=tuple(sorted(both)))
            yield from _about(about, read_only=declared.read_only)
            yield from _privacy(backend, about, personal)
            if gap := _clock_gap(backend.clock(), CLUSTERS_AGREE_WITHIN_S):
                yield Finding("note", f"Its clock is {gap}, so ages and waits are off by that.")
            yield from _readings(backend, is_by_rest="rest" in declared.options)
            if about.has_accounting and personal:
                yield from _accounts(backend, about)
            if declared.acts_for_users and not personal:
                yield _acting(declared)
    except Unreachable as error:
        advice = f" Check that `sinfo` works there ({declared.route})."
        yield Finding("FIX", f"{error}{'' if declared.read_only else advice}")
    except BackendError as error:
        yield Finding("FIX", str(error))


def elsewhere(role: str) -> Iterator[Finding]:
    yield Finding("note", f"Check it where its workers run: nodeglass doctor --only {role}")


def _slurmrestd(declared: ClusterSettings) -> Iterator[Finding]:
    address, path = declared.options["rest"], Path(declared.options["token_file"])
    if rest.sends_in_the_clear(address):
        yield Finding(
            "note",
            "The token crosses the network unencrypted. Use https, a socket or an ssh tunnel.",
        )
    if declared.read_only:
        yield Finding("note", "It is read-only: actions need a local or ssh route.")
    with contextlib.suppress(BackendError, OSError):  # the first request will say what is wrong
        token = TokenFile(str(path)).read()
        if path.stat().st_mode & 0o007:
            yield Finding(
                "note", f"Other users may be able to open the token. Run: chmod o= {path}"
            )
        if not token.user:
            yield Finding("note", "The token names no user (sun or username), so no job is yours.")
        if token.expires_at and not token.has_expired:
            left = quantities.duration((token.expires_at - timezone.now()).total_seconds())
            yield Finding(
                "ok", f"The token expires in {left}; a new one in its file counts at once"
            )


def _about(about: ClusterRecord, *, read_only: bool) -> Iterator[Finding]:
    yield Finding(
        "ok", f"Slurm {about.version} answers, to the user {about.login_user or 'unknown'}"
    )
    release = re.match(r"\d\d\.\d\d", about.version)
    if release and not OLDEST <= release[0] <= NEWEST:
        yield Finding("note", f"Nodeglass is tested with Slurm {OLDEST} to {NEWEST}.")
    if about.login_user in ("root", "slurm") and read_only:
        yield Finding("note", "This token can act as anyone. Use an ordinary user's instead.")
    elif about.login_user == "root":
        yield Finding("note", "Jobs would run as root. Connect as an ordinary user instead.")
    if Untold.ACCOUNTING in about.untold:
        yield Finding("note", "slurmrestd offers no accounting, so no accounts, limits or history.")
    elif not about.has_accounting:
        yield Finding("note", "It has no accounting database, so no accounts, QOS or limits.")
    if Untold.SETTINGS in about.untold:
        yield Finding(
            "note",
            "Before 26.05, slurmrestd tells no settings. Limits are taken to be enforced.",
        )


def _privacy(backend: Backend, about: ClusterRecord, personal: bool) -> Iterator[Finding]:
    if Untold.PRIVACY in about.untold and not personal:
        yield Finding(
            "FIX",
            "slurmrestd does not tell all of PrivateData, so users are shown only what is their "
            "own. Give the cluster a private_data: what slurm.conf and slurmdbd.conf name, or [].",
        )
    if not set(about.private_data) - {"cloud"}:
        return
    has, user = f"Slurm has PrivateData={','.join(about.private_data)}", about.login_user
    if personal:
        yield Finding("note", f"{has}. GPUs held by jobs that you cannot see are shown as others'.")
    elif user in ("root", "slurm") or (about.has_accounting and backend.is_operator(user)):
        yield Finding("ok", f"{has}, which hides nothing from {user}")
    else:
        yield Finding(
            "FIX" if about.has_accounting else "note",
            f"{has}. To see everything, the collector must be an operator: "
            f"sacctmgr modify user {user} set AdminLevel=Operator",
        )


def _acting(declared: ClusterSettings) -> Finding:
    """Asks for a job that does not exist, as one who has logged in."""
    if declared.needs_user_keys:
        return Finding("ok", "Acting: with the key that each user installs")
    linked = UnixUser.objects.filter(cluster__name=declared.name, person__is_active=True)
    try:
        some = list(linked.exclude(uid=None).select_related("cluster").order_by("pk")[:100])
    except DatabaseError:  # it has not been created yet
        some = []
    unix = next((one for one in some if not identities.refusal(one, one.cluster)), None)
    if unix is None:
        return Finding("note", "act_as can be tried once somebody has logged in.")
    try:
        theirs = declared.backend.as_user(unix.name)
        theirs.find("nodeglass-doctor", since=timezone.now(), in_accounting=False)
    except BackendError as error:
        return Finding("FIX", f"Nothing can be done as {unix.name}: {error} Check act_as.")
    return Finding("ok", f"Acting as a user works: tried as {unix.name}")


def _readings(backend: Backend, *, is_by_rest: bool) -> Iterator[Finding]:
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
        if name == "jobs" and is_by_rest and len(reading.records) > MANY_JOBS_FOR_REST:
            yield Finding(
                "note", "So many jobs are costly for slurmrestd. Prefer ssh or local commands."
            )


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
