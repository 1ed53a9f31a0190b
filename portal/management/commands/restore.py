import signal
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from portal.backup import restoring


class Command(BaseCommand):
    """portal.cli runs it before Django has started, so it imports no models at the top."""

    help = "Read a backup into this home, whose database has to be empty."
    requires_system_checks: list[str] = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback"),
        *("--no-color", "--force-color"),
    }

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")

    def handle(self, *, file: Path, **_: Any) -> None:
        try:
            messages = restoring.restore(file)
        except CommandError as error:
            raise CommandError(f"{error} Nothing was restored.") from error
        except OSError as error:
            why = f"{error.filename or file}: {error.strerror}."
            raise CommandError(f"{why} Nothing was restored.") from error
        from queues.management.base import NodeglassCommand, printable

        self.stdout.write("\n".join(map(printable, messages)))
        NodeglassCommand().prepare_database()  # if this is cut short, `up` does the rest


def main(arguments: list[str]) -> None:
    """Runs the command without Django's runner, whose settings would put new keys in the home."""
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that these too undo what was begun
        signal.signal(number, signal.default_int_handler)
    command = Command()
    parser = command.create_parser("nodeglass", "restore")
    parser.called_from_command_line = True
    try:
        command.execute(**vars(parser.parse_args(arguments)), skip_checks=True)
    except CommandError as error:
        sys.exit(str(error))
