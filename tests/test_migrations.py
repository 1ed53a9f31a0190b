"""A released migration is never edited, so it must not need code that may move or change."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
APPS = ("portal", "launcher", "queues")
FIELDS = "queues.models.fields"
# For the default of one field. It was released before this rule, so that module has to stay.
RELEASED = {("queues/migrations/0001_initial.py", "queues.slurm.records.clusters")}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or "")


def test_migrations_import_nothing_of_the_application_but_its_fields():
    found = {
        (str(path.relative_to(ROOT)), module)
        for app in APPS
        for path in (ROOT / app / "migrations").glob("*.py")
        for module in imported(path)
        if module.partition(".")[0] in (*APPS, "") and module != FIELDS
    }
    assert found == RELEASED
