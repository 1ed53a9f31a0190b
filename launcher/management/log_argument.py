"""This module reads the log that a command's FILE argument names."""

import sys
from pathlib import Path

from django.core.management import CommandError

from launcher.core import log_files
from launcher.logs.log import Log


def read_log(name: str) -> Log:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as stream:
            return log_files.read(name, stream)
    except OSError as error:
        raise CommandError(f"{name} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise CommandError(str(error)) from error
