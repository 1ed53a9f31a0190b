"""All that other people's programs and files can rely on, a line each.

python -m tests.support.surface     adds what is new to tests/surface.txt
"""

import os
import re
import tempfile
from pathlib import Path
from typing import get_args, get_type_hints
from unittest import mock

import django

ROOT = Path(__file__).parents[2]
LIST = ROOT / "tests" / "surface.txt"

_EVERY_SECTION = """
mode = "site"
site.trusted_proxies = ["127.0.0.1"]
logins.local.type = "local"
logins.header = { type = "header", header = "X-User" }
logins.ldap = { type = "ldap", url = "ldaps://ldap.example.org", base = "dc=org" }
notifications.webhooks.NAME.url = "https://chat.example.org"
clusters.NAME = { ssh = "me@login.example.org", telemetry = {}, benchmarks.templates.NAME = {} }

[logins.oidc]
type = "oidc"
issuer = "https://login.example.org"
client_id = "id"
secret_file = "nodeglass.toml"
name_claim = "email"
"""


def listed():
    return set(LIST.read_text().splitlines())


def present():
    parts = (_commands, _settings, _pages, _api, _exports, _values, _templates)
    return {line for part in parts for line in part()}


def _commands():
    from django.core.management import get_commands, load_command_class

    for name, app in get_commands().items():
        if app in ("portal", "launcher", "queues"):
            command = load_command_class(app, name)
            yield f"command {name}"
            for action in command.create_parser("nodeglass", name)._actions:
                if command.suppressed_base_arguments.isdisjoint(action.option_strings):
                    flags = {*action.option_strings, *map(str, action.choices or ())}
                    yield from (f"command {name} {flag}" for flag in flags - {"-h", "--help"})


def _settings():
    from portal import config
    from portal.config.tables import Table

    with tempfile.TemporaryDirectory() as home:
        Path(home, "nodeglass.toml").write_text(_EVERY_SECTION)
        with mock.patch.object(Table, "allow", autospec=True) as allow:
            config.load({"NODEGLASS_HOME": home, "PATH": home})
    for table, keys in (call.args for call in allow.call_args_list):
        yield from (f"setting {table._path}{key}" for key in keys)


def _pages():
    from tests.support.pages import every_route

    for name, path in every_route():
        if not name.startswith(("api:", "admin:")):
            yield f"route {re.sub(r'<[^>]+>', '*', path)}"


def _api():
    from portal.api.root import api

    document = api.get_openapi_schema()
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            yield (route := f"api {method.upper()} {re.sub(r'{[^}]+}', '*', path)}")
            asked = (one for one in operation["parameters"] if one["in"] != "path")
            yield from (f"{route} {one['name']}" for one in asked)
    for name, shape in document["components"]["schemas"].items():
        if not name.startswith("Pag"):
            yield from (f"json {name}.{field}" for field in shape.get("properties", ()))


def _exports():
    from launcher import catalog, schema
    from launcher.logs.log_result import LogResult
    from launcher.models import Run, Sweep
    from launcher.results import export
    from portal.api.validation import Page
    from portal.metrics.gauges import HELP_TEXTS

    template = catalog.templates()["custom"]
    sweep = Sweep(template_name=template.name, template_files=template.files)
    yield from (f"json Page.{field}" for field in Page.model_fields)
    yield from (f"json Findings.{field}" for field in schema.findings(template, LogResult()))
    yield from (f"json Export.{field}" for field in export.record(Run(), sweep))
    yield from (f"metric nodeglass_{name}" for name in HELP_TEXTS)


def _values():
    from launcher.logs.log_result import Status
    from launcher.models import Run
    from queues.schema import cluster_json

    kinds = {"class": cluster_json.classes({}), "run-state": Run.State, "cause": Status}
    return (f"value {kind} {one}" for kind, values in kinds.items() for one in values)


def _templates():
    from launcher import catalog
    from launcher.core import expression_functions, spec
    from launcher.logs.readers import READERS

    for part in spec.Section.__subclasses__():
        for key, kind in get_type_hints(part).items():
            yield (line := f"spec {part.__name__}.{key}")
            yield from (f"{line} {word}" for word in get_args(kind) if isinstance(word, str))
    yield from (f"spec function {name}" for name in expression_functions.FUNCTIONS)
    yield from (f"spec reader {name}" for name in READERS)
    for name, one in catalog.templates().items():
        yield from (f"template {name} parameter {key}" for key in one.spec.parameters)
        yield from (f"template {name} figure {key}" for key in one.spec.figures)


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    LIST.write_text("".join(f"{line}\n" for line in sorted(listed() | present())))
