import contextlib
import http.client
import os
import shutil
import signal
import socket
import threading
import time
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection

from portal import config
from portal.config import Config
from portal.logins import link, people
from portal.up import broker, children, claims
from portal.up.supervisor import Supervisor
from queues.collector import cycle, schedule
from queues.management.base import NO_CLUSTER, NodeglassCommand, printable
from queues.models import Cluster
from queues.slurm.backend import BackendError
from queues.slurm.transports import ssh_master
from queues.slurm.transports.sockets import make_private_directory

_PRUNE_EVERY_S = 60


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port: use a number up to 65535")
    return int(text)


class Command(NodeglassCommand):
    help = "Start the web server, the workers and their scheduler, and print the login link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--port", type=_port, default=8000, metavar="N", help="default 8000; 0 picks a free one"
        )
        parser.add_argument(
            "--cluster",
            action="append",
            default=[],
            metavar="USER@HOST",
            help="add a cluster reached by ssh; may be repeated",
        )
        parser.add_argument("--demo", action="store_true", help="add a simulated cluster")

    def handle(self, *, port: int, cluster: list[str], demo: bool, **_: Any) -> None:
        environ, instance = self.configure(cluster, demo)
        with self.claim(instance, port) as listener:
            self.prepare_database()
            cycle.register_clusters(instance.clusters)
            people.link_everyone()
            call_command("clearsessions")
            schedule.mark_watched(Cluster.objects.all())
            connection.close()
            with self.connections(instance):
                self.serve(instance, environ, listener)
        self.say("Stopped.")

    def configure(self, destinations: list[str], demo: bool) -> tuple[dict[str, str], Config]:
        """The flags become variables, so that every child derives the same configuration."""
        environ = config.with_clusters(os.environ, destinations)
        environ["NODEGLASS_HOME"] = str(settings.HOME)
        if demo or (settings.PERSONAL and not config.load(environ).clusters):
            environ["NODEGLASS_DEMO"] = "1"
        instance = config.load(environ)
        if not instance.clusters:
            raise CommandError(NO_CLUSTER.format(file=settings.CONFIG_FILE))
        return environ, instance

    @contextlib.contextmanager
    def claim(self, instance: Config, port: int) -> Iterator[socket.socket]:
        runtime_dir = instance.home.runtime_dir
        try:
            make_private_directory(runtime_dir)
        except BackendError as error:
            raise CommandError(str(error)) from error
        with claims.home(instance.home) as announce:
            try:
                with claims.port(port) as listener:
                    announce(listener.getsockname()[1])
                    yield listener
            finally:
                ssh_master.close_all(runtime_dir)
                shutil.rmtree(runtime_dir, ignore_errors=True)

    @contextlib.contextmanager
    def connections(self, instance: Config) -> Iterator[None]:
        """Now is the one moment when ssh has a terminal to ask for a password on."""
        try:
            for cluster in instance.clusters.values():
                self.say(f"Cluster {cluster.name}: {cluster.route}")
                try:
                    if self.interactive:
                        cluster.backend.connect(interactive=True)
                except BackendError as error:
                    self.say(printable(f"  {error}"))
            yield
        finally:
            for cluster in instance.clusters.values():
                with contextlib.suppress(BackendError):
                    cluster.backend.disconnect()

    def serve(self, instance: Config, environ: dict[str, str], listener: socket.socket) -> None:
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda *_: stopping.set())
        sqlite_broker = instance.broker.file if instance.broker.kind == "sqlite" else None
        if sqlite_broker:
            broker.create(instance.broker.url)
        supervisor = Supervisor(
            children.for_instance(instance, listener.fileno()), environ, self.say
        )
        port = listener.getsockname()[1]
        announced, pruned_at = False, time.monotonic()
        try:
            while not stopping.is_set():
                supervisor.tend()
                if not announced and (announced := _answers(port)):
                    self.announce(instance, port)
                if sqlite_broker and time.monotonic() - pruned_at > _PRUNE_EVERY_S:
                    broker.prune(sqlite_broker)
                    pruned_at = time.monotonic()
                time.sleep(0.2)
        finally:
            supervisor.stop()

    def announce(self, instance: Config, port: int) -> None:
        if list(instance.clusters) == ["demo"]:
            self.say("This is a demo. To see a real cluster, add --cluster you@login.example.org")
        if not instance.personal:
            self.say(f"\nNodeglass is running on http://127.0.0.1:{port}/, as a site.")
            return
        self.say("\nNodeglass is running. Open this link, and keep it to yourself:\n")
        self.say(f"  {link.url(port)}\n")
        if "SSH_CONNECTION" in os.environ:
            self.say(
                f"From your own computer, first: ssh -L {port}:127.0.0.1:{port} {socket.getfqdn()}"
            )
        self.say("Ctrl-C stops it.")

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):  # the terminal may be gone
            self.stdout.write(text + "\n")
            self.stdout.flush()


def _answers(port: int) -> bool:
    try:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=2)) as web:
            web.request("HEAD", "/")
            web.getresponse()
    except OSError:
        return False
    return True
