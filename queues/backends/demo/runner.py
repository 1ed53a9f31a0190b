"""Really runs a job's script, from a thread of the process that submitted it.

The thread holds a lock on the script's file, by which other processes tell that it is alive. It
follows the job's state in the world, so cancelling and time limits need no stored process id.
"""

import os
import signal
import subprocess
import sys
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from queues.backends.demo import simulation
from queues.backends.demo.store import Store, locked
from queues.backends.demo.world import Job, World
from queues.scheduler.submissions import StagedFile

_POLL_S = 0.25


@dataclass(frozen=True, slots=True)
class Runner:
    store: Store
    job: Job
    home: Path
    directory: Path
    log_path: Path

    def launch(self, script: str, files: Sequence[StagedFile]) -> None:
        """Starts the script. Call it with the world locked, and add the job before unlocking."""
        path = self.store.directory / f"job-{uuid.uuid4().hex}.sh"
        self.job.script = str(path)
        for folder in (self.directory, self.log_path.parent):
            folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            (self.directory / file.path).parent.mkdir(parents=True, exist_ok=True)
            (self.directory / file.path).write_bytes(file.data)
        with ExitStack() as stack:
            log = stack.enter_context(self.log_path.open("ab", buffering=0))
            stack.callback(path.unlink, missing_ok=True)
            path.write_text(script, encoding="utf-8")
            stack.enter_context(locked(path))
            threading.Thread(target=self._watch, args=(stack.pop_all(), log), daemon=True).start()

    def _watch(self, resources: ExitStack, log: BinaryIO) -> None:
        with resources:
            while (state := self._state()) == "PENDING":
                time.sleep(_POLL_S)
            if state != "RUNNING":
                return
            # A job that was just cancelled may not have stopped yet.
            with locked(self.store.directory / "machine.lock"):
                try:
                    status = self._run(log)
                except OSError as error:
                    log.write(f"The demo could not start the job: {error}\n".encode())
                    status = 1
            with self.store.present() as world:
                if job := self._find(world):
                    state, now = "FAILED" if status else "COMPLETED", self.store.now()
                    world.end(job, state, now, (max(status, 0), max(-status, 0)))
                    simulation.reschedule(world, now)

    def _run(self, log: BinaryIO) -> int:
        with _process_group() as group:
            process = subprocess.Popen(
                ["bash", self.job.script],
                cwd=self.directory,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=group,
            )
            while process.returncode is None and self._state() == "RUNNING":
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_S)
        return process.wait()

    def _environment(self) -> dict[str, str]:
        return {
            # Ours may be the only python3 on the machine.
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "SLURM_JOB_ID": str(self.job.id),
            "SLURM_JOB_NAME": self.job.name,
            "SLURM_CPUS_PER_TASK": str(self.job.shape.cpus),
        }

    def _state(self) -> str | None:
        with self.store.present() as world:
            job = self._find(world)
        return job.state if job else None

    def _find(self, world: World) -> Job | None:
        return next((job for job in world.jobs if job.script == self.job.script), None)


@contextmanager
def _process_group() -> Iterator[int]:
    """Yields a new process group, which is killed when the block ends or this process dies.

    Its leader waits for our end of a pipe to close. The group's id cannot be recycled before we
    reap that leader, which we do last.
    """
    command = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env={}, process_group=0) as leader:
        try:
            yield leader.pid
        finally:
            with suppress(ProcessLookupError, PermissionError):  # macOS: only zombies are left
                os.killpg(leader.pid, signal.SIGKILL)
