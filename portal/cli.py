"""This is the entry point of the `nodeglass` command."""

import atexit
import gc
import os
import signal
import sys

USAGE = """\
usage: nodeglass COMMAND [OPTIONS]

  up        start the dashboard and print its login link
  doctor    check the configuration and every cluster, and say what to fix
  collect   read everything from a cluster once
  show      print what is stored about a cluster
  fit       say where a request fits, now or later
  why       say why a job waits
  diagnose  say why a job failed, from its log
  results   read a benchmark's log: its status and figures
  submit    run a sweep from a YAML file, and wait for its outcome
  token     make, list or revoke tokens for the API
  cluster   list the stored clusters; rename, accept or forget one
  prune     put a shorter retention in force
  backup    write all that is stored to one file
  restore   read such a file into an empty home
  provision turn Debian or Ubuntu machines into a Slurm cluster
  connect   log in to a cluster again, after its connection has dropped
  user      add a person to a site, change their role or password, or disable them

`nodeglass COMMAND --help` says more. Django's own commands work too: `nodeglass help`."""


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(USAGE)
        return
    if sys.argv[1:] == ["--version"]:
        from importlib.metadata import version

        print(f"nodeglass {version('nodeglass')}")
        return

    # These are imported only now, so that --help is quick.
    from django.core.management import execute_from_command_line

    from portal.config import ConfigError

    atexit.register(gc.freeze)  # Otherwise Python spends 0.2 s freeing every module as it exits.
    try:
        if sys.argv[1:2] == ["restore"]:  # It starts Django once the backup's files are in place.
            from portal.management.commands import restore

            restore.main(sys.argv[2:])
        else:
            execute_from_command_line(["nodeglass", *sys.argv[1:]])
    except ConfigError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:  # The reader has gone, as in `nodeglass show jobs | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
