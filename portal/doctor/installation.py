"""These checks cover the home, the database, the broker, the templates and the logins."""

from collections.abc import Iterator

from django.db import DatabaseError, connection
from kombu import Connection
from kombu.exceptions import OperationalError
from redis import RedisError

from launcher.core import catalog, dry_run
from launcher.suites import catalog as suites
from portal.config import Config
from portal.config.home import SECRETS
from portal.doctor import Finding, clock_gap, note, ok, problem

MACHINES_AGREE_WITHIN_S = 5  # a tick expires after ten, by its receiver's clock


def check(config: Config) -> Iterator[Finding]:
    home = config.home
    yield ok(f"Home: {home.path} ({'personal' if config.personal else 'site'} mode)")
    exists = home.config_file.exists()
    yield ok(f"Configuration: {home.config_file if exists else 'none; defaults apply'}")
    for name in (*SECRETS, "nodeglass.sqlite3"):
        if (path := home.path / name).stat().st_mode & 0o077:
            yield problem(f"Other users can open {path}. Run: chmod 600 {path}")
    for path in (home.path, home.config_file):
        if path.exists() and path.stat().st_mode & 0o002:
            yield problem(f"Other users can change {path}. Run: chmod o-w {path}")
    yield _database(config)
    yield _broker(config)
    if config.is_shared:
        mark = home.fingerprint(*SECRETS)
        yield ok(f"Secrets: {mark}, which must be the same on every machine")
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
        if fault := dry_run.fault(template):
            faults[config.home.template_folder / name] = fault
    yield ok(f"Templates: {', '.join(found.templates)}")
    for folder, fault in faults.items():
        yield problem(f"The template in {folder}: {fault}")
    for file, fault in suites.load(config.home.suite_folder).faults.items():
        yield problem(f"The suite in {file}: {fault}")
    for cluster, by_template in config.software.items():
        for name in by_template.keys() - {"", *found.templates, *(f.name for f in faults)}:
            yield problem(f"{cluster} has settings for {name}, but there is no such template.")


def _site(config: Config) -> Iterator[Finding]:
    site = config.site
    if not site.url.startswith("https:"):
        yield note('It answers only on this machine. For others, set [site] url = "https://...".')
    for login in site.logins.values():
        yield ok(f"Login: {login.name} ({login.type})")
        if login.type == "header" and not login.secret:
            yield note(
                f"Any user of a trusted proxy's machine can claim any name of {login.name}. "
                "Unless only admins can log in there, give it a secret_file."
            )
    for declared in config.clusters.values():
        if not declared.unix_users:
            yield note(f"Nobody is linked to a user of {declared.name}. Add its unix_users.")
        if not declared.acts_for_users and not declared.read_only:
            yield note(f"Nobody can submit or change anything on {declared.name}. Set its act_as.")


def _database(config: Config) -> Finding:
    try:
        connection.ensure_connection()
    except DatabaseError as error:
        why = " ".join(str(error).split())
        return problem(f"The database cannot be opened: {why} Check database_url.")
    if config.database_url:
        with connection.cursor() as cursor:
            cursor.execute("SELECT clock_timestamp(), current_setting('server_encoding')")
            now, encoding = cursor.fetchone()
        if encoding != "UTF8":
            return problem(
                f"The database is in {encoding}, which cannot hold every name and log. "
                "Make one with: createdb --encoding UTF8 --template template0"
            )
        if gap := clock_gap(now, MACHINES_AGREE_WITHIN_S):
            return problem(f"The database's clock is {gap}. Run NTP on every machine.")
        return ok("Database: PostgreSQL")
    if kind := config.home.network_file_system():
        return note(
            f"Database: SQLite on {kind}, with the slower journal that is safe there. "
            "For speed, set NODEGLASS_HOME to a folder on a local disk."
        )
    return ok("Database: SQLite")


def _broker(config: Config) -> Finding:
    if config.broker.kind == "sqlite":
        return ok("Broker: SQLite (with redis-server on the PATH, actions start sooner)")
    if config.broker.kind == "redis-server":
        return ok("Broker: a private redis-server, started by `up`")
    options = {"socket_connect_timeout": 5}
    try:
        with Connection(config.broker.url, transport_options=options) as redis:
            redis.ensure_connection(max_retries=0)
    except (OperationalError, RedisError) as error:
        return problem(f"Redis does not answer: {error} Start it, or correct redis_url.")
    return ok("Broker: the configured Redis")
