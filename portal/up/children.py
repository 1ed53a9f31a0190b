"""The command line of each process."""

import sys

from portal.config import Config
from portal.up.supervisor import Child
from queues import slots

_CELERY = (sys.executable, "-m", "celery", "--app=portal.celery", "--quiet")


def for_instance(config: Config, listener: int) -> list[Child]:
    # A hung cluster holds at most one collecting thread and its own share of the acting ones.
    clusters = len(config.clusters)
    children = [
        _web(listener),
        _worker("collector", "collect", clusters + 1),
        _worker("action worker", "actions", clusters * slots.PER_CLUSTER + 2),
        Child("scheduler", [*_CELERY, "beat", "--loglevel=WARNING", "--max-interval=5"]),
    ]
    if config.broker.kind == "redis-server":
        children.insert(0, _redis(config))
    return children


def _web(listener: int) -> Child:
    command = [
        *(sys.executable, "-m", "gunicorn", "portal.wsgi", f"--bind=fd://{listener}"),
        *("--workers=1", "--threads=8", "--graceful-timeout=2", "--log-level=warning"),
        "--no-control-socket",
    ]
    return Child("web server", command, pass_fds=(listener,))


def _worker(name: str, queue: str, threads: int) -> Child:
    """Threads, not processes: the work is waiting for Slurm, and login nodes ration memory."""
    command = [
        *(*_CELERY, "worker", f"--queues={queue}", f"--hostname={queue}@%h"),
        *("--pool=threads", f"--concurrency={threads}", "--loglevel=ERROR"),
        *("--without-gossip", "--without-mingle", "--without-heartbeat"),
    ]
    return Child(name, command)


def _redis(config: Config) -> Child:
    runtime_dir = config.home.runtime_dir
    options = {
        "port": "0",
        "unixsocket": str(config.broker.file),
        "unixsocketperm": "700",
        "save": "",
        "dir": str(runtime_dir),
        "logfile": str(runtime_dir / "redis.log"),
    }
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    return Child("Redis server", ["redis-server", *flags])
