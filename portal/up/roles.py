"""Roles say which parts of an instance one `up` runs."""

from argparse import ArgumentParser
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from django.core.management import CommandError

from portal.config import Config
from queues.backends.settings import ClusterSettings

_DEFAULT_ROLES = ("web", "scheduler", "workers")


@dataclass(frozen=True)
class Roles:
    web: bool
    scheduler: bool
    workers: dict[str, list[ClusterSettings]]  # by their name; "" for the main ones


def add_arguments(parser: ArgumentParser, cluster_help: str) -> None:
    """Adds the flags that `up` and `doctor` share."""
    add = partial(parser.add_argument, action="append", default=[])
    add("--cluster", metavar="USER@HOST", help=f"{cluster_help}; may be repeated")
    part = "this machine's part: web, scheduler, workers or workers:NAME"
    add("--only", metavar="ROLE", help=f"{part}; may be repeated")


def chosen(config: Config, only: Collection[str]) -> Roles:
    workers: dict[str, list[ClusterSettings]] = {"": []}
    for cluster in config.clusters.values():
        workers.setdefault(cluster.workers, []).append(cluster)
    known = dict.fromkeys((*_DEFAULT_ROLES, *map(of_workers, workers)))
    for role in only:
        if role not in known:
            raise CommandError(f"There is no role {role!r}. Choose from: {', '.join(known)}.")
    if only and not config.is_shared:
        raise CommandError(
            "--only needs a database and a broker that all the parts can reach. "
            f"Set database_url and redis_url in {config.home.config_file}."
        )
    roles = only or _DEFAULT_ROLES
    here = {name: served for name, served in workers.items() if of_workers(name) in roles}
    return Roles("web" in roles, "scheduler" in roles, here)


def of_workers(name: str) -> str:
    return f"workers:{name}" if name else "workers"
