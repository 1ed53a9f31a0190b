import json
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from launcher import catalog, schema
from launcher.core import stated_parameters
from launcher.core.template import Template
from launcher.logs.log_result import LogResult
from launcher.management.log_argument import read_log
from launcher.results import imports
from queues.management.base import NodeglassCommand
from queues.units import with_unit


class Command(NodeglassCommand):
    help = "Read a benchmark's log: whether it is valid, and its metrics."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="the log, or - for standard input")
        parser.add_argument("--template", required=True, metavar="NAME", help="such as nccl-tests")
        parser.add_argument(
            "--param",
            dest="pairs",
            action="append",
            default=[],
            metavar="K=V",
            help="what was asked for, to check the log against; may be repeated",
        )
        parser.add_argument(
            "--json", dest="as_json", action="store_true", help="a JSON object instead of text"
        )

    def handle(
        self, *, file: str, template: str, pairs: list[str], as_json: bool, **_: Any
    ) -> None:
        chosen = _template(template)
        try:
            said = stated_parameters.read(chosen, pairs)
        except ValueError as error:
            raise CommandError(str(error)) from error
        findings = imports.parse_log(chosen, read_log(file), said)
        if as_json:
            self.stdout.write(json.dumps(schema.findings(chosen, findings)))
        else:
            self.describe(findings, chosen, said.texts)

    def describe(self, findings: LogResult, template: Template, typed: dict[str, str]) -> None:
        self.write(f"{findings.status}: {findings.message}".removesuffix(": "), *findings.notes)
        self.write(*(f"  > {line}" for line in findings.lines))
        rows = [
            (figure.label, with_unit(findings.figures[key], figure.unit))
            for key, figure in template.all_figures(typed).items()
            if key in findings.figures
        ]
        if rows:
            self.stdout.write("")
            self.write_table(("METRIC", "VALUE"), rows)


def _template(name: str) -> Template:
    found = catalog.load()
    for known, template in found.templates.items():
        if known.lower() == name.lower().replace("_", "-") or known == name:
            return template
    for folder, fault in found.faults.items():
        if folder.name == name:
            raise CommandError(f"{folder}: {fault}")
    raise CommandError(f"There is no template {name!r}. Choose from: {', '.join(found.templates)}.")
