"""This module keeps one world on disk for all the processes and threads that look at it."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from queues.backends.demo import simulation
from queues.backends.demo.world import World
from queues.scheduler.backend import BackendError

# Raise the number when a node, partition, user or QOS is renamed: stored jobs refer to them.
_FILE_NAME = "world-1.json"


@dataclass(frozen=True, slots=True)
class Store:
    directory: Path
    seed: int
    clock: Callable[[], float]

    def now(self) -> int:
        return int(self.clock())

    @contextmanager
    def present(self) -> Iterator[World]:
        """Yields the current state under a lock. Changes are saved unless the block raises."""
        path = self.directory / _FILE_NAME
        try:
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            with locked(self.directory / "world.lock"):
                stored = path.read_bytes() if path.exists() else b""
                world = simulation.bring_up_to(self._load(stored), self.seed, self.now())
                yield world
                if (encoded := msgspec.json.encode(world)) != stored:
                    draft = path.with_suffix(".new")
                    draft.write_bytes(encoded)
                    draft.replace(path)
        except OSError as error:
            raise BackendError(f"The demo cannot keep its state: {error}") from error

    def _load(self, stored: bytes) -> World | None:
        try:
            world = msgspec.json.decode(stored, type=World)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None
        for job in world.jobs:
            if job.script and not job.ended_at and not _is_locked(Path(job.script)):
                world.end(job, "NODE_FAIL", self.now())  # whoever watched over it has gone
                Path(job.script).unlink(missing_ok=True)
        return world


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
