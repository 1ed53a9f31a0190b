"""These checks say which nodes Prometheus has readings of, and whose GPUs those are known to be."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from django.db import DatabaseError
from django.utils import timezone

from portal.config import rest
from portal.doctor import Finding, note, ok, problem
from queues.backends.settings import ClusterSettings
from queues.models import SourceStatus
from queues.scheduler import hostlist
from queues.scheduler.backend import Backend, BackendError
from queues.scheduler.telemetry import Steps, TelemetryReport
from queues.units import counted
from queues.usage import telemetry
from queues.usage.crediting import Matching
from queues.usage.telemetry import NodeGpus

_ORDER = (
    " If gres.conf has AutoDetect=nvml and Slurm manages every GPU, "
    'set gpu_order = "pci" to credit the other jobs too.'
)


def check(declared: ClusterSettings, backend: Backend) -> Iterator[Finding]:
    configured = declared.telemetry
    if configured.source is None or declared.simulated:
        return
    if "token_file" in configured.options and rest.is_unencrypted(configured.options["address"]):
        yield note("Prometheus's token crosses the network unencrypted. Use https.")
    try:
        nodes, now_s = backend.nodes().records, timezone.now().timestamp()
        steps = Steps(int(now_s), telemetry.BRIDGED_S, 1)
        names = telemetry.host_names((node.name, node.host_names) for node in nodes)
        report = configured.source.read(steps, now_s, names)
    except BackendError as error:
        yield problem(f"Its telemetry cannot be read: {error}")
        return
    yield from _exporters(report)
    gpus = {node.name: NodeGpus(len(node.gpus), 0) for node in nodes if node.gpus}
    found = telemetry.credit(report, steps, {}, gpus, configured.gpu_order).by_node
    by_matching = defaultdict(list)
    for name, (_, credits) in found.items():
        by_matching[credits.matching].append(name)
    for matching, some in by_matching.items():
        text = f"GPUs are credited {matching}: {_listed(some)}"
        if matching in (Matching.BY_INDEX, Matching.BY_LABEL):
            yield ok(text)
        elif matching == Matching.WHOLE_NODE:
            hint = "" if configured.gpu_order else _ORDER
            yield note(f"GPU indices cannot be matched, so {text}.{hint}")
        else:
            yield note(f"{text}. If Prometheus has other clusters too, choose this one by labels.")
    if found and (silent := gpus.keys() - found.keys()):
        yield note(f"No GPU reports on {_listed(silent)}, so their usage is not known.")
    yield from map(note, dict.fromkeys(filter(None, (report.warning, *_last_warning(declared)))))


def _exporters(report: TelemetryReport) -> Iterator[Finding]:
    reporting = {
        exporter.name: {one.node for readings in exporter.readings for one in readings.series}
        for exporter in report.exporters
    }
    for name, nodes in reporting.items():
        if nodes:
            yield ok(f"Prometheus has readings from {name}: {_listed(nodes)}")
    unknown, has_any = report.unknown_hosts, any(reporting.values())
    if unknown:
        more = f" and {len(unknown) - 3:,} more" if len(unknown) > 3 else ""
        yield (note if has_any else problem)(
            f"Prometheus has readings of hosts that are no node here: {', '.join(unknown[:3])}"
            f"{more}. If they should be, give their series a label `node` with the node's name."
        )
    elif not has_any:
        yield problem(
            "Prometheus answers, but has no recent series of an exporter that Nodeglass knows. "
            "Check its targets, and the settings labels and queries."
        )


def _listed(nodes: Collection[str]) -> str:
    names = hostlist.compress_sorted(nodes)
    return f"{counted(len(nodes), 'node')} ({names if len(names) < 200 else names[:200] + '…'})"


def _last_warning(declared: ClusterSettings) -> list[str]:
    """Returns the warning from the last collection of telemetry.

    Only a collection can notice that readings contradict what the jobs hold.
    """
    stored = SourceStatus.objects.filter(cluster__name=declared.name, name="telemetry")
    try:
        return list(stored.values_list("warning", flat=True))
    except DatabaseError:  # it has not been created yet
        return []
