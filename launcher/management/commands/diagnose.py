import json
from argparse import ArgumentParser
from typing import Any

from launcher.management.log_argument import read_log
from queues.failures.finder import find_cause
from queues.management.base import NodeglassCommand


class Command(NodeglassCommand):
    help = "Say why a job failed, from its log."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", metavar="FILE", help="the log, or - for standard input")
        parser.add_argument(
            "--json", dest="as_json", action="store_true", help="a JSON object instead of text"
        )

    def handle(self, *, file: str, as_json: bool, **_: Any) -> None:
        cause = find_cause(read_log(file))
        if as_json:
            found = {
                "cause": cause and cause.type,
                "lines": cause.lines if cause else [],
                "summary": cause and cause.summary,
                "advice": cause and cause.advice,
            }
            self.stdout.write(json.dumps(found))
        elif cause:
            self.write(cause.summary, *(f"  > {line}" for line in cause.lines), cause.advice)
        else:
            self.write("No cause found.")
