import contextlib
import http.client
import logging
import os
import signal
import socket
import threading
import time
from argparse import ArgumentParser, ArgumentTypeError
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from portal import config
from portal.config import Config
from portal.logins import link, unix_users
from portal.up import broker, children, locks, roles
from portal.up.supervisor import Supervisor
from queues.backends.settings import DEMO
from queues.collector import cycle, schedule
from queues.management.base import NodeglassCommand, no_such_cluster, printable
from queues.models import Cluster
from queues.scheduler.backend import BackendError

_PRUNE_EVERY_S = 60

logger = logging.getLogger("portal.up")


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"{text!r} is not a port: use a number up to 65535")
    return int(text)


def _processes(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 256:
        raise ArgumentTypeError(f"{text!r} is not a number from 1 to 256")
    return int(text)


class Command(NodeglassCommand):
    help = "Start the web server, the workers and their scheduler, and print the login link."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = parser.add_argument
        add(
            "--port", type=_port, default=8000, metavar="N", help="default 8000; 0 picks a free one"
        )
        add("--demo", action="store_true", help="add a simulated cluster")
        add("--web-processes", type=_processes, default=1, metavar="N", help="default 1")
        roles.add_arguments(parser, "add a cluster reached by ssh")

    def handle(self, *, port: int, only: list[str], **flags: Any) -> None:
        environ, instance = self.configure(flags["cluster"], flags["demo"])
        here = roles.chosen(instance, only)
        with (
            locks.home(instance.home, alone=not only) as write_status,
            locks.port(port) if here.web else contextlib.nullcontext() as listener,
        ):
            bound = listener.getsockname()[1] if listener else None
            write_status(f"port {bound}" if bound else ", ".join(only))
            locks.save_destinations(instance.home, environ["NODEGLASS_CLUSTERS"])
            self.prepare_database()
            cycle.register_clusters(instance.clusters)
            unix_users.link_everyone()
            if settings.PERSONAL and here.web:
                link.owner()  # so that a new login-token ends what the old one began
            call_command("clearsessions")
            schedule.mark_watched(Cluster.objects.all())
            connection.close()
            self.connect(instance, here)
            wanted = children.for_roles(instance, here, listener, flags["web_processes"])
            self.serve(instance, Supervisor(wanted, environ, self.say), bound)
        self.say("Stopped.")

    def configure(self, destinations: list[str], demo: bool) -> tuple[dict[str, str], Config]:
        """Turns the flags into variables, so that every child derives the same configuration."""
        environ = config.with_clusters(os.environ, destinations)
        environ["NODEGLASS_HOME"] = str(settings.HOME)
        if demo or (settings.PERSONAL and not config.load(environ).clusters):
            environ["NODEGLASS_DEMO"] = "1"
        instance = config.load(environ)
        if not instance.clusters:
            raise no_such_cluster()
        return environ, instance

    def connect(self, instance: Config, here: roles.Roles) -> None:
        """Logs in to the clusters now, while ssh has a terminal to ask for a password on."""
        for cluster in instance.clusters.values():
            if cluster.workers not in here.workers:
                role = roles.of_workers(cluster.workers)
                self.say(f"Cluster {cluster.name}: left to `up --only {role}`")
                continue
            self.say(f"Cluster {cluster.name}: {cluster.route}")
            try:
                if self.interactive:
                    cluster.backend.connect(interactive=True)
            except BackendError as error:
                self.say(printable(f"  {error}"))

    def serve(self, instance: Config, supervisor: Supervisor, port: int | None) -> None:
        stopping = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda *_: stopping.set())
        queues = broker.connect(instance)
        if instance.broker.kind == "sqlite":  # The children would race to create its tables.
            broker.prune(queues, instance)
        announced, pruned_at = False, time.monotonic()
        try:
            while not stopping.is_set():
                supervisor.keep_running()
                if not announced and (announced := port is None or _answers(port)):
                    self.announce(instance, port)
                if time.monotonic() - pruned_at > _PRUNE_EVERY_S:
                    broker.prune(queues, instance)
                    pruned_at = time.monotonic()
                time.sleep(0.2)
        finally:
            supervisor.stop()

    def announce(self, instance: Config, port: int | None) -> None:
        if port is None:
            self.say("\nThis part of Nodeglass is running.")
            return
        if list(instance.clusters) == [DEMO]:
            self.say("This is a demo. To see a real cluster, add --cluster you@login.example.org")
        if not instance.personal:
            self.say(f"\nNodeglass is running on http://127.0.0.1:{port}/, as a site.")
            return
        if instance.logs_json and not self.stdout.isatty():  # a log, which may hold no secret
            self.say(
                f"Nodeglass is running on http://127.0.0.1:{port}/. "
                f"To log in, paste what is in {instance.home.path / 'login-token'}."
            )
            return
        self.say("\nNodeglass is running. Open this link, and keep it to yourself:\n")
        self.show(f"  {link.url(port)}\n")
        if "SSH_CONNECTION" in os.environ:
            self.say(
                f"From your own computer, first: ssh -L {port}:127.0.0.1:{port} {socket.getfqdn()}"
            )
        self.say("Ctrl-C stops it.")

    def say(self, text: str) -> None:
        if settings.CONFIG.logs_json:
            logger.info("%s", text.strip())
        else:
            self.show(text)

    def show(self, text: str) -> None:
        with contextlib.suppress(OSError):  # the terminal may be gone
            self.stdout.write(text + "\n")
            self.stdout.flush()


def _answers(port: int) -> bool:
    try:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=2)) as web:
            web.request("HEAD", "/healthz")
            web.getresponse()
    except OSError:
        return False
    return True
