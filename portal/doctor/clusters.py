"""These checks say whether a cluster can be read and acted on."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from django.db import DatabaseError
from django.utils import timezone

from portal.config import rest
from portal.doctor import Finding, clock_gap, note, ok, problem, telemetry
from queues import units
from queues.access import identities
from queues.backends.settings import ClusterSettings
from queues.clusters import identity_check
from queues.collector import privacy
from queues.collector.sources import SOURCES
from queues.models import Cluster, UnixUser
from queues.scheduler.backend import Backend, BackendError, Denied, Unreachable
from queues.scheduler.records import ClusterRecord, Unreported

OLDEST, NEWEST = "22.05", "26.05"
CLUSTERS_AGREE_WITHIN_S = 60
MANY_JOBS_FOR_REST = 5_000


def check(declared: ClusterSettings, *, personal: bool, interactive: bool) -> Iterator[Finding]:
    if "rest" in declared.options:
        yield from _slurmrestd(declared)
    try:
        with declared.connected(interactive=interactive) as backend:
            about = backend.describe()
            if about.has_accounting and not personal:
                theirs = backend.accounting_private_data()
                both = {*about.private_data, *(theirs or ())}
                if theirs is None:
                    about = replace(about, untold=(*about.untold, Unreported.PRIVACY))
                about = replace(about, private_data=tuple(sorted(both)))
            yield from _about(about, read_only=declared.read_only)
            yield from _identity(declared)
            yield from _privacy(backend, about, personal)
            if gap := clock_gap(backend.clock(), CLUSTERS_AGREE_WITHIN_S):
                yield note(f"Its clock is {gap}, so ages and waits are off by that.")
            yield from _readings(backend, about, personal, is_by_rest="rest" in declared.options)
            yield from telemetry.check(declared, backend)
            if about.has_accounting and personal:
                yield from _accounts(backend, about)
            if declared.acts_for_users and not personal:
                yield _acting(declared)
    except Unreachable as error:
        advice = f" Check that `sinfo` works there ({declared.route})."
        yield problem(f"{error}{'' if declared.read_only else advice}")
    except BackendError as error:
        yield problem(str(error))


def _slurmrestd(declared: ClusterSettings) -> Iterator[Finding]:
    address, path = declared.options["rest"], Path(declared.options["token_file"])
    if rest.is_unencrypted(address):
        yield note(
            "The token crosses the network unencrypted. Use https, a socket or an ssh tunnel."
        )
    if declared.read_only:
        yield note("It is read-only: actions need a local or ssh route.")
    with contextlib.suppress(BackendError, OSError):  # the first request will say what is wrong
        token = declared.backend.token()
        if path.stat().st_mode & 0o007:
            yield note(f"Other users may be able to open the token. Run: chmod o= {path}")
        if token and not token.user:
            yield note("The token names no user (sun or username), so no job is yours.")
        if token and token.expires_at and token.expires_at > timezone.now():
            left = units.duration((token.expires_at - timezone.now()).total_seconds())
            yield ok(f"The token expires in {left}; a new one in its file counts at once")


def _about(about: ClusterRecord, *, read_only: bool) -> Iterator[Finding]:
    yield ok(f"Slurm {about.version} answers, to the user {about.login_user or 'unknown'}")
    release = re.match(r"\d\d\.\d\d", about.version)
    if release and not OLDEST <= release[0] <= NEWEST:
        yield note(f"Nodeglass is tested with Slurm {OLDEST} to {NEWEST}.")
    if about.login_user in ("root", "slurm") and read_only:
        yield note("This token can act as anyone. Use an ordinary user's instead.")
    elif about.login_user == "root":
        yield note("Jobs would run as root. Connect as an ordinary user instead.")
    if Unreported.ACCOUNTING in about.untold:
        yield note("slurmrestd offers no accounting, so no accounts, limits or history.")
    elif not about.has_accounting:
        yield note("It has no accounting database, so no accounts, QOS or limits.")
    if Unreported.SETTINGS in about.untold:
        yield note("Before 26.05, slurmrestd tells no settings. Limits are taken to be enforced.")


def _identity(declared: ClusterSettings) -> Iterator[Finding]:
    found = declared.backend.identify()
    try:
        stored = Cluster.objects.filter(name=declared.name).first()
    except DatabaseError:  # it has not been created or migrated yet
        stored = None
    if stored and not identity_check.is_same(stored, found, declared, in_doubt=True):
        yield problem(identity_check.mismatch(stored, found))
    else:
        yield ok(f"It is {found}")
    for source in stored.sources.filter(name="retention").exclude(warning="") if stored else ():
        yield problem(source.warning)


def _privacy(backend: Backend, about: ClusterRecord, personal: bool) -> Iterator[Finding]:
    if Unreported.PRIVACY in about.untold and not personal:
        yield problem(
            "slurmrestd does not tell all of PrivateData, so users are shown only what is their "
            "own. Give the cluster a private_data: what slurm.conf and slurmdbd.conf name, or []."
        )
    if not set(about.private_data) - {"cloud"}:
        return
    has, user = f"Slurm has PrivateData={','.join(about.private_data)}", about.login_user
    if privacy.hides_nothing_from(user, backend, has_accounting=about.has_accounting):
        yield ok(f"{has}, which hides nothing from {user}")
    elif personal:
        held = " What hidden jobs hold is shown as others'." * ("jobs" in about.private_data)
        yield note(f"{has}, so you see less than there is.{held}")
    else:
        yield Finding(
            "FIX" if about.has_accounting else "note",
            f"{has}. To see everything, the collector must be an operator: "
            f"sacctmgr modify user {user} set AdminLevel=Operator",
        )


def _acting(declared: ClusterSettings) -> Finding:
    """Tests acting as a user who has logged in, by asking for a job that does not exist."""
    if declared.needs_user_keys:
        return ok("Acting: with the key that each user installs")
    linked = UnixUser.objects.filter(cluster__name=declared.name, person__is_active=True)
    try:
        some = list(linked.exclude(uid=None).select_related("cluster").order_by("pk")[:100])
    except DatabaseError:  # it has not been created yet
        some = []
    unix = next((one for one in some if not identities.why_unusable(one, one.cluster)), None)
    if unix is None:
        return note("act_as can be tried once somebody has logged in.")
    try:
        theirs = declared.backend.as_user(unix.name)
        theirs.find("nodeglass-doctor", since=timezone.now(), in_accounting=False)
    except BackendError as error:
        return problem(f"Nothing can be done as {unix.name}: {error} Check act_as.")
    return ok(f"Acting as a user works: tried as {unix.name}")


def _readings(
    backend: Backend, about: ClusterRecord, personal: bool, *, is_by_rest: bool
) -> Iterator[Finding]:
    for name in sorted(SOURCES, key=lambda name: name != "nodes"):
        if (source := SOURCES[name]).listing is None:
            continue
        try:
            reading = source.listing(backend)
        except Unreachable:
            raise
        except BackendError as error:
            if isinstance(error, Denied) and personal and privacy.may_be_denied(name, about):
                yield note(f"Its {name} are private, so pages show none.")
            else:
                yield problem(f"Its {name} cannot be read: {error}")
            continue
        if reading.records or not source.is_optional:
            yield ok(f"{name.capitalize()}: {len(reading.records):,}")
        has_gpus = name == "nodes" and any(node.gpus for node in reading.records)
        if has_gpus and about.has_accounting and not about.accounts_for_gpus:
            yield note(
                "AccountingStorageTRES lacks gres/gpu, so a past job's GPUs are known only if "
                "Nodeglass saw it in the queue."
            )
        for key, why in list(reading.unreadable.items())[:5]:
            yield problem(f"The record of {key} cannot be read: {why}. Please report this.")
        if name == "jobs" and is_by_rest and len(reading.records) > MANY_JOBS_FOR_REST:
            yield note("So many jobs are costly for slurmrestd. Prefer ssh or local commands.")


def _accounts(backend: Backend, about: ClusterRecord) -> Iterator[Finding]:
    own = [one for one in backend.allocations()[0].records if one.user == about.login_user]
    if own or "associations" not in about.enforces:
        accounts = ", ".join(sorted({one.account for one in own})) or "none needed"
        yield ok(f"Accounts of {about.login_user}: {accounts}")
    else:
        yield note(
            f"{about.login_user} has no Slurm account, so cannot submit jobs. "
            "Ask the cluster's administrators for one."
        )
