"""What goes wrong. Each fault puts back only what is not Nodeglass's to put back."""

import contextlib
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import psutil
import psycopg

from tests.support.machine import eventually

RECOVERS_WITHIN_S = 420
_DISK_FULL = (b"No space left", b"disk is full", b"disk I/O error", b"connection")
_ROLES = {
    "the web server": "gunicorn",
    "the collector": "--queues=collect",
    "the action worker": "--queues=actions",
    "beat": "beat",
}


class Faults:
    def __init__(self, rig, chance, submitter):
        self.rig, self.chance, self.submitter = rig, chance, submitter

    def all(self):
        """By name, in the seed's order."""
        rig, kill_worker = self.rig, partial(self.kill, "the action worker")
        at_sbatch = partial(self.at, "sbatch.after")
        at_own = partial(self.at, "own.after")
        faults = {
            **{f"kill -9 of {role}": partial(self.kill, role) for role in _ROLES},
            "kill -9 of up": self.kill_up,
            "kill -9 between sbatch and its record": partial(at_sbatch, kill_worker),
            "the database down between sbatch and its record": partial(at_sbatch, self.no_database),
            "ssh cut between sbatch and its record": partial(at_sbatch, self.kill_ssh),
            "kill -9 just before an own script": partial(self.at, "own.before", kill_worker),
            "kill -9 between an own script and its record": partial(at_own, kill_worker),
            "the database down between an own script and its record": partial(
                at_own, self.no_database
            ),
            "ssh cut between an own script and its record": partial(at_own, self.kill_ssh),
            "ssh cut in mid-reply": self.cut_ssh,
            **{
                f"{client} killed in mid-reply": partial(self.at, f"{client}.killed", lambda: None)
                for client in ("squeue", "scontrol", "sacct")
            },
            "Redis flushed": rig.redis.client.flushall,
            "Redis paused": self.pause_redis,
            "Redis restarted": self.no_redis,
            "the database down": self.no_database,
            "the database's disk full": self.fill_disk,
            **{
                f"{daemon} {said}": partial(self.no_daemon, how, daemon)
                for daemon in ("slurmctld", "slurmdbd")
                for how, said in {"pause": "paused", "stop": "stopped"}.items()
            },
        }
        shuffled = self.chance.sample(list(faults.items()), len(faults))
        # This one leaves a run that has to wait for longest, so the others pass the time.
        return [
            ("kill -9 just before sbatch", partial(self.at, "sbatch.before", kill_worker)),
            *shuffled,
        ]

    def a_while(self):
        time.sleep(self.chance.uniform(*((1, 4) if self.rig.plan.hurried else (10, 45))))

    def at(self, trap, fault):
        (self.rig.clients / trap).touch()
        if trap.startswith("own."):
            self.submitter.submit_now()
        eventually((self.rig.clients / "sprung").exists, RECOVERS_WITHIN_S)
        fault()
        self._release()

    def _release(self):
        """Lets a client go on that lingers in its trap."""
        (self.rig.clients / "sprung").unlink(missing_ok=True)

    def kill(self, role):
        def running():
            children = psutil.Process(self.rig.instance.process.pid).children()
            return [child for child in children if _ROLES[role] in _arguments(child)]

        (process,) = eventually(running, 60)
        process.kill()

    def kill_up(self):
        """As a service manager would, it starts another at once."""
        self.rig.instance.process.kill()
        self.rig.instance.process.wait()
        self.rig.instance.up()

    def kill_ssh(self):
        for process in self.rig.instance.processes():
            if "[mux]" in " ".join(_arguments(process)):
                process.kill()

    def cut_ssh(self):
        self.rig.relay.cut_the_next_long_reply()
        assert self.rig.relay.was_cut.wait(RECOVERS_WITHIN_S)

    def pause_redis(self):
        self.rig.redis.process.send_signal(signal.SIGSTOP)
        self.a_while()
        self.rig.redis.process.send_signal(signal.SIGCONT)

    def no_redis(self):
        self.rig.redis.stop()
        self.a_while()
        self.rig.redis.start()

    def no_database(self):
        """SQLite has no server to stop, so another program takes its write lock."""
        if self.rig.postgres:
            self.rig.postgres.stop()
            self._release()
            self.a_while()
            self.rig.postgres.start()
            return
        with contextlib.closing(self.rig.connect()) as database:
            database.execute("BEGIN IMMEDIATE")
            self._release()
            time.sleep(75)  # for longer than a writer waits

    def fill_disk(self):
        """Once the database has failed for it, it stays full for a while longer."""
        log, filler = self.rig.instance.log, self.rig.disk / "filler"
        before = log.stat().st_size
        no_slack_at = time.monotonic() + (3 if self.rig.plan.hurried else 45)

        def has_failed():
            with filler.open("ab", buffering=0) as file, contextlib.suppress(OSError):
                while file.write(bytes(1 << 16)):
                    pass
            if self.rig.postgres and time.monotonic() > no_slack_at:
                with contextlib.suppress(psycopg.OperationalError):
                    self.rig.rows("SELECT pg_switch_wal()")  # or its log has room for minutes
            said = log.read_bytes()[before:]
            return any(words in said for words in _DISK_FULL)

        eventually(has_failed, RECOVERS_WITHIN_S)
        self.a_while()
        filler.unlink()
        if self.rig.postgres and not self.rig.postgres.answers():  # it gives up on a full log
            self.rig.postgres.restart()

    def no_daemon(self, how, daemon):
        with self.rig.lab.outage(how, daemon):
            self.a_while()
            self.a_while()

    @contextlib.contextmanager
    def second_beat(self):
        instance = self.rig.instance
        beat = [instance.argv()[0], "-m", "celery", "--app=portal.celery", "--quiet", "beat"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        root = Path(instance.argv()[1]).parent
        with subprocess.Popen(beat, env=instance.env, cwd=root, **quiet) as process:
            try:
                yield
                assert process.poll() is None
            finally:
                process.kill()


def _arguments(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []
