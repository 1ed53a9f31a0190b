"""The `nodeglass` command."""

import os
import signal
import sys
from importlib.metadata import version

from portal.config import ConfigError

USAGE = """\
usage: nodeglass COMMAND [OPTIONS]

  up        start the dashboard and print its login link
  doctor    check the configuration and every cluster, and say what to fix
  collect   read everything from a cluster once
  show      print what is stored about a cluster
  fit       say where a request fits, now or later
  why       say why a job waits
  results   read a benchmark's log: its status and figures
  submit    run a sweep from a YAML file, and wait for its outcome
  token     make a token for the API
  backup    write all that is stored to one file
  restore   read such a file into an empty home
  provision turn Debian or Ubuntu machines into a Slurm cluster
  connect   log in to a cluster again, after its connection has dropped
  user      add a person to a site, or change their role or password

`nodeglass COMMAND --help` says more. Django's own commands work too: `nodeglass help`."""


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(USAGE)
        return
    if sys.argv[1:] == ["--version"]:
        print(f"nodeglass {version('nodeglass')}")
        return

    from django.core.management import execute_from_command_line

    try:
        execute_from_command_line(["nodeglass", *sys.argv[1:]])
    except ConfigError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # | head
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
