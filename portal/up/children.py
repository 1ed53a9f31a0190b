"""This module builds the command line of each process that `up` runs."""

import socket
import sys

from portal.config import Config
from portal.up.roles import Roles
from portal.up.supervisor import Child
from queues.backends.settings import queue_name
from queues.clusters import worker_slots

# Django's checks would load every view, which a worker has no use for.
_CELERY = (sys.executable, "-m", "celery", "--app=portal.celery", "--quiet", "--skip-checks")


def for_roles(
    config: Config, roles: Roles, listener: socket.socket | None, web_processes: int
) -> list[Child]:
    children = [_redis(config)] if config.broker.kind == "redis-server" else []
    if listener:
        children.append(_web(listener.fileno(), web_processes))
    for name, clusters in roles.workers.items():
        # A hung cluster holds at most one collecting thread and its own share of the acting ones.
        if clusters:
            children.append(_worker("collector", queue_name("collect", name), len(clusters) + 1))
        threads = len(clusters) * worker_slots.PER_CLUSTER + 2
        children.append(_worker("action worker", queue_name("actions", name), threads))
    if roles.scheduler:
        children.append(Child("scheduler", [*_CELERY, "beat"]))
    return children


def _web(listener: int, processes: int) -> Child:
    command = [
        *(sys.executable, "-m", "gunicorn", "portal.wsgi", f"--bind=fd://{listener}"),
        *(f"--workers={processes}", "--threads=8", "--graceful-timeout=2"),
        *("--config=python:portal.up.gunicorn", "--log-level=warning", "--no-control-socket"),
    ]
    return Child("web server", command, pass_fds=(listener,))


def _worker(name: str, queue: str, threads: int) -> Child:
    """Runs a worker with threads, since it mostly waits for Slurm and login nodes ration memory."""
    command = [
        *(*_CELERY, "worker", f"--queues={queue}", f"--hostname={queue}@%h"),
        *("--pool=threads", f"--concurrency={threads}"),
        *("--without-gossip", "--without-mingle", "--without-heartbeat"),
    ]
    return Child(name, command)


def _redis(config: Config) -> Child:
    folder = config.home.runtime_dir
    command = [
        *("redis-server", "--port", "0", "--unixsocket", str(config.broker.file)),
        *("--unixsocketperm", "700", "--save", ""),
        *("--dir", str(folder), "--logfile", str(folder / "redis.log")),
    ]
    return Child("Redis server", command)
