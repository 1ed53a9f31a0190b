"""Makes the data, measures, and prints the table of docs/performance.md."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.instance import MANAGE
from tests.support.lab import TOOL, Lab
from tests.support.postgres import Postgres

PARTS = ("commands", "pages", "past", "crowd", "telemetry", "cycles", "memory")
DATABASES = ("sqlite", "postgresql")
_SITE = 'mode = "site"\n[logins.local]\ntype = "local"\n'
_GENERATED = '[clusters.big]\nact_as = "sudo"\n[clusters.big.unix_users]\nlocal = "{user}"\n'
# What any guide to PostgreSQL sets for a machine with 8 GB and a solid-state disk.
_TUNED = {"fsync": "on", "shared_buffers": "2GB", "random_page_cost": 1.1, "max_wal_size": "8GB"}


def parse():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="the last two need root")
    add("--databases", nargs="+", choices=DATABASES, default=DATABASES)
    add("--nodes", type=int, default=10_000, help="with 10 live and 500 finished jobs for each")
    add("--finished", type=int, help="another number of finished jobs")
    add("--viewers", type=int, default=500)
    add("--seconds", type=int, default=300, help="for which they poll")
    add("--cycles", type=int, default=200, help="over which memory is watched")
    add("--folder", type=Path, help="keeps the generated SQLite database for the next run")
    add("--postgresql", metavar="URL", help="keeps its copy in this database, empty at first")
    add("--lab", help="a big lab that is up already, such as 24.11-big")
    options = parser.parse_args()
    options.finished = options.finished or 500 * options.nodes
    return options


class Home:
    def __init__(self, path, cluster, url=None, **variables):
        path.mkdir(0o700, parents=True, exist_ok=True)
        database = f'database_url = "{url}"\n' if url else ""
        (path / "nodeglass.toml").write_text(database + _SITE + cluster)
        self.path = path
        self.env = {name: v for name, v in os.environ.items() if not name.startswith("NODEGLASS_")}
        self.env |= {"NODEGLASS_HOME": str(path), "DJANGO_SETTINGS_MODULE": "tests.scale.settings"}
        self.env |= {"GENERATED_AT": str(int(time.time())), **variables}

    def step(self, name, *arguments):
        print(f"{self.path.name}: {name}", file=sys.stderr)
        command = [sys.executable, "-m", "tests.scale.steps", json.dumps([name, arguments])]
        return dict(map(json.loads, subprocess.check_output(command, env=self.env).splitlines()))

    def once(self, name, *arguments):
        if not (done := self.path / f"{name}.done").exists():
            self.step(name, *arguments)
            done.touch()


def time_commands(database):
    """Returns the median of seven runs of each command, on the demo's cluster."""
    with contextlib.ExitStack() as stack:
        env = {name: v for name, v in os.environ.items() if not name.startswith("NODEGLASS_")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        env |= {"NODEGLASS_HOME": stack.enter_context(tempfile.TemporaryDirectory())}
        env |= {"NODEGLASS_DEMO": "1"}
        if database == "postgresql":
            env["NODEGLASS_DATABASE_URL"] = stack.enter_context(Postgres())

        def seconds(command):
            began = time.perf_counter()
            subprocess.check_output([sys.executable, MANAGE, *command.split()], env=env)
            return time.perf_counter() - began

        seconds("collect")
        return {
            f"`nodeglass {one}`": f"{statistics.median(seconds(one) for _ in range(7)):.2f} s"
            for one in ("--help", "show nodes")
        }


def on_generated_data(options, database, folder):
    size = {"GENERATED_NODES": str(options.nodes)}
    home = Home(folder / "sqlite", _GENERATED, **size)
    home.once("fill", options.nodes, options.finished)
    with contextlib.ExitStack() as stack:
        if database == "postgresql":
            source = str(home.path / "nodeglass.sqlite3")
            url = options.postgresql or stack.enter_context(Postgres(folder, **_TUNED))
            home = Home(folder / database, _GENERATED, url, **size)
            (home.once if options.postgresql else home.step)("copy", source)
        home.step("afresh")
        rows = home.step("size", options.finished + 10 * options.nodes)
        if "pages" in options.parts:
            rows |= home.step("pages")
        if "past" in options.parts:
            rows |= home.step("past")
        if "crowd" in options.parts:
            rows |= home.step("crowd", options.viewers, options.seconds)
        if "telemetry" in options.parts:
            rows |= home.step("telemetry")
        return rows


def on_real_slurm(options, database, lab):
    rows = {}
    for name, arguments in {"cycles": (), "memory": (options.cycles,)}.items():
        with contextlib.ExitStack() as stack:
            if name in options.parts:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()), database)
                url = database == "postgresql" and stack.enter_context(Postgres(**_TUNED))
                home = Home(folder, lab.over_ssh("portal", "big"), url)
                rows |= home.step(name, lab.name, 10 * options.nodes, *arguments)
    return rows


def main():
    options = parse()
    table = {database: {} for database in options.databases}
    with contextlib.ExitStack() as stack:
        folder = options.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o711)  # PostgreSQL runs as another user
        for database in table if "commands" in options.parts else ():
            table[database] |= time_commands(database)
        for database in table if {"pages", "past", "crowd", "telemetry"} & {*options.parts} else ():
            table[database] |= on_generated_data(options, database, folder)
        if {"cycles", "memory"} & {*options.parts}:
            lab = Lab(options.lab or "24.11-big")
            if not options.lab:
                stack.callback(lab.tool, "down")
                size = str(options.nodes), str(10 * options.nodes)
                subprocess.run([TOOL, "big", lab.name, *size], stdout=sys.stderr, check=True)
            for database in table:
                table[database] |= on_real_slurm(options, database, lab)
    print(f"| | {' | '.join(table)} |\n|{'---|' * (len(table) + 1)}")
    for title in next(iter(table.values())):
        print(f"| {title} | {' | '.join(rows.get(title, '') for rows in table.values())} |")


main()
