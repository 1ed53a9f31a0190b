"""One step of the benchmark, in a process of its own. It prints its rows as lines of JSON."""

import json
import pkgutil
import sys

import django
from django.core.management import call_command
from django.db import connection

_ELSEWHERE = {
    "afresh": "site:start_afresh",
    "pages": "pages:measure",
    "past": "past:measure",
    "crowd": "crowd:measure",
    "telemetry": "telemetry:measure",
    "cycles": "cycles:measure",
    "memory": "cycles:measure_memory",
}


def fill(nodes, finished):
    from queues.models import Cluster
    from tests.scale import filling
    from tests.support.fake import FakeSlurm

    cluster = Cluster.objects.create(name="big", slurm_identity=FakeSlurm().identity)
    with filling.without_indexes():
        filling.fill(cluster, nodes, finished, _say)
    return ()


def copy(sqlite_file):
    from tests.scale import filling

    with filling.without_indexes():
        filling.copy_to_postgresql(sqlite_file)
    return ()


def size(finished):
    asked = {
        "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        "postgresql": "SELECT pg_database_size(current_database())",
    }
    (total,) = connection.cursor().execute(asked[connection.vendor]).fetchone()
    yield "The database, for each million jobs", f"{total / finished / 1000:.2f} GB"


def _say(text):
    print(text, end="\r", file=sys.stderr, flush=True)


if __name__ == "__main__":
    django.setup()
    call_command("migrate", verbosity=0)
    name, arguments = json.loads(sys.argv[1])
    # Only this step's module is loaded, since the others would count as the collector's memory.
    step = pkgutil.resolve_name(f"tests.scale.{_ELSEWHERE[name]}") if name in _ELSEWHERE else None
    for row in (step or {"fill": fill, "copy": copy, "size": size}[name])(*arguments):
        print(json.dumps(row))
        print(*row, sep=": ", file=sys.stderr)
