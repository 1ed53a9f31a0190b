import re
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

import msgspec
from django.core.management import CommandError

from queues.access.identities import collector_identity
from queues.access.permissions import Access
from queues.db.transactions import consistent_read
from queues.forecast import fit
from queues.forecast.cluster_view import ClusterView, Submitter
from queues.forecast.forms import RequestForm
from queues.management.base import NodeglassCommand
from queues.models import Cluster
from queues.scheduler import hostlist
from queues.scheduler.sbatch import pasted
from queues.schema import forecast_json


class Command(NodeglassCommand):
    help = "Say where a request fits, by what is stored. It does not ask Slurm; `collect` does."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--cluster", metavar="NAME", help="by default, all")
        parser.add_argument("--user", help="by default, the one that the cluster is read as")
        parser.add_argument("--gpus", metavar="[MODEL:]N", help="per node")
        parser.add_argument("--cpus", metavar="N", help="per node")
        parser.add_argument("--mem", metavar="SIZE", help="per node")
        parser.add_argument("--time", metavar="LIMIT")
        parser.add_argument("--nodes", metavar="N")
        parser.add_argument("--features", metavar="EXPRESSION")
        parser.add_argument("--exclusive", action="store_true", help="whole nodes")
        parser.add_argument(
            "--sbatch", metavar="TEXT", help="an sbatch line, or - to read a script"
        )
        parser.add_argument("--json", action="store_true", help="a JSON array instead of a table")

    def handle(self, *, cluster: str | None, user: str | None, json: bool, **typed: Any) -> None:
        if typed["sbatch"] == "-":
            typed["sbatch"] = sys.stdin.read(pasted.MAX_CHARACTERS + 1)
        form = RequestForm({name: typed[name] for name in RequestForm.base_fields})
        for name, errors in form.errors.items():
            raise CommandError(f"--{name}: {errors[0]}")
        if form.warning:
            self.warn(form.warning)
        if re.match(r"#![^\n]*\r\n", typed["sbatch"] or ""):
            self.warn("sbatch refuses a file with Windows line ends. Convert it with dos2unix.")
        self.prepare_database()
        with consistent_read(), self.use_local_time():
            everywhere = [self.place(one, user) for one in self.stored_clusters(cluster)]
            found = fit.ranked(everywhere, form.request)
            if json:
                self.stdout.write(msgspec.json.encode(forecast_json.options(found)).decode())
            else:
                self.describe(found)

    def place(self, cluster: Cluster, user: str | None) -> tuple[ClusterView, Submitter]:
        self.check_freshness(cluster, "nodes")
        view = ClusterView(Access(cluster, collector_identity(cluster)))
        submitter = view.submitter(user or cluster.login_user)
        if "partitions" in cluster.withheld:
            self.stderr.write(f"{cluster} keeps its partitions private, so nothing can be said.")
        elif not submitter.access.open_partitions:
            self.warn(f"{submitter.user} may use no partition of {cluster}.")
        if plugins := ", ".join(cluster.scheduling.submit_plugins):
            self.warn(f"{cluster} has rules of its own ({plugins}). Try sbatch --test-only too.")
        return view, submitter

    def describe(self, found: Sequence[fit.Option]) -> None:
        rows = []
        for one in found:
            request, answer = one.candidate.request, one.answer
            where = f"{one.candidate.view.cluster}/{request.partition}"
            where += f" in {request.reservation}" if request.reservation else ""
            detail = answer.explanation or hostlist.compress(answer.nodes)
            rows.append((where, request.account, request.qos, answer.headline, detail))
        self.write_table(("WHERE", "ACCOUNT", "QOS", "WHEN", "NODES, OR WHY"), rows)
        for best in found[:1]:
            if best.answer.verdict != "never":
                if header := best.offer.header:
                    self.write("", "Put these lines in place of the script's directives:")
                    self.write(*header.split("\n"))
                self.write("", f"sbatch {best.offer.flags}")
            self.write(*(f"It fits there now with {miss.text}." for miss in best.near_misses))
            self.write(*(f"It would start there later with {one.text}." for one in best.possible))
