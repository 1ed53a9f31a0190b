"""This module describes the hardware that a run had, in words that are the same on any cluster."""

import re
from collections import Counter

from launcher.core import log_markers
from launcher.models import Run
from queues import formatting
from queues.models import Node
from queues.scheduler import hostlist


def describe(run: Run, log: str) -> dict[str, str]:
    """Returns the run's `hardware` and `gpu_model` fields."""
    nodes = list(run.required_cluster.nodes.filter(name__in=hostlist.expand(run.nodelist)))
    requested, uses_gpus = run.values["gpu_model"], run.values["gpus_per_node"] > 0
    # The driver's name tells a PCIe card from an SXM one, but not a MIG slice from its card.
    seen = "" if re.search(r"\dg\.\d+gb", requested) else log_markers.model(log, "gpu")
    cpu = re.sub(
        r"\((R|TM)\)| CPU\b| Processor| \d+-Cores?| @.*", "", log_markers.model(log, "cpu")
    )
    kinds = " + ".join(
        sorted({_kind(node, requested or seen if uses_gpus else "") for node in nodes})
    )
    return {
        "hardware": f"{kinds} ({cpu})" if kinds and cpu else kinds,
        "gpu_model": seen or requested,
    }


def _kind(node: Node, used: str) -> str:
    models = Counter(gpu.type or "" for gpu in node.gpus)
    if used in models:
        models = Counter({used: models[used]})
    gpus = (f"{n} × {formatting.model_name(m) or used or 'GPU'}" for m, n in sorted(models.items()))
    return ", ".join([*gpus, f"{node.cpus} CPUs"])
