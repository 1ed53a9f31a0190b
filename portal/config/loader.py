"""This module loads the whole configuration, and chooses a database and a broker."""

import importlib.util
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qs, unquote, urlsplit

from launcher.core.software import Software
from portal.config import clusters, history, notifications, site, software, tables
from portal.config.home import SECRETS, Home
from portal.config.tables import ConfigError, Table
from queues.backends.settings import ClusterSettings
from queues.collector.history_settings import HistorySettings


@dataclass(frozen=True)
class Broker:
    kind: Literal["configured", "redis-server", "sqlite"]
    url: str
    file: Path | None = None  # the socket or database of one that `up` provides


@dataclass(frozen=True)
class Config:
    home: Home
    personal: bool
    clusters: dict[str, ClusterSettings]
    software: dict[str, dict[str, Software]]
    site: site.Site
    history: HistorySettings
    database_url: str | None
    broker: Broker
    channels: notifications.Channels
    logs_json: bool
    names_users_in_metrics: bool

    @property
    def secrets(self) -> set[str]:
        """Returns the texts that no log may hold."""
        urls = filter(None, (self.database_url, self.broker.url))
        passwords = [urlsplit(url).password or "" for url in urls]
        found = {*map(self.home.secret, SECRETS), *passwords, *map(unquote, passwords)}
        found |= {login.secret for login in self.site.logins.values()}
        found |= {hook.url for hook in self.channels.webhooks.values()}
        return (found | {self.channels.mail.password if self.channels.mail else ""}) - {""}

    @property
    def is_shared(self) -> bool:
        """Says whether other machines can reach both the database and the broker."""
        return bool(self.database_url) and self.broker.kind == "configured"


def with_clusters(environ: Mapping[str, str], destinations: Sequence[str]) -> dict[str, str]:
    listed = ",".join([environ.get("NODEGLASS_CLUSTERS", ""), *destinations])
    return {**environ, "NODEGLASS_CLUSTERS": listed}


def load(environ: Mapping[str, str]) -> Config:
    home = Home.locate(environ)
    home.create()
    root = tables.read(home.config_file)
    sections = ("site", "logins", "history", "notifications", "metrics", "clusters")
    root.allow(("mode", "database_url", "redis_url", "log_format", *sections))
    root.table("metrics").allow(("user_names",))
    personal = root.choice("mode", ("personal", "site")) != "site"
    database_url = _url(root, environ, "database_url", ("postgresql", "postgres"))
    if database_url and not importlib.util.find_spec("psycopg"):
        raise ConfigError("database_url needs the PostgreSQL driver: pip install '.[postgresql]'")
    the_site = site.parse(root, personal=personal)
    config = Config(
        home=home,
        personal=personal,
        clusters=clusters.parse(root, home, environ, the_site, personal=personal),
        software=software.parse(root),
        site=the_site,
        history=history.parse(root, personal=personal),
        database_url=database_url,
        broker=_broker(
            _url(root, environ, "redis_url", ("redis", "rediss", "redis+socket")), home, environ
        ),
        channels=notifications.parse(root),
        logs_json=root.choice("log_format", ("plain", "json")) == "json",
        names_users_in_metrics=root.table("metrics").flag("user_names"),
    )
    for name, cluster in config.clusters.items():
        if cluster.workers and not config.is_shared:
            fix = "Set both database_url and redis_url, or remove it."
            root.fail(f"clusters.{name}.workers", f"needs what other machines can reach. {fix}")
    return config


def _url(root: Table, environ: Mapping[str, str], key: str, schemes: tuple[str, ...]) -> str | None:
    variable = f"NODEGLASS_{key.upper()}"
    from_environment = environ.get(variable, "").strip()
    url = from_environment or root.text(key)
    if url is None or ((parts := tables.split_url(url)) and parts.scheme in schemes):
        return url
    problem = f"must be a URL like {schemes[0]}://user:password@host:port/name."
    if from_environment:
        raise ConfigError(f"{variable} {problem}")
    return root.fail(key, problem)


def _broker(redis_url: str | None, home: Home, environ: Mapping[str, str]) -> Broker:
    if redis_url:
        return Broker("configured", _verified(redis_url))
    if shutil.which("redis-server", path=environ.get("PATH")):
        socket = home.runtime_dir / "redis.sock"
        return Broker("redis-server", f"redis+socket://{socket}", socket)
    database = home.runtime_dir / "broker.sqlite3"
    return Broker("sqlite", f"sqla+sqlite:///{database}", database)


def _verified(url: str) -> str:
    """Makes a rediss URL require a valid certificate, which kombu does not by default."""
    parts = urlsplit(url)
    if parts.scheme != "rediss" or "ssl_cert_reqs" in parse_qs(parts.query):
        return url
    return parts._replace(query=f"{parts.query}&ssl_cert_reqs=required".lstrip("&")).geturl()
