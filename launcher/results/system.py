"""This module records the software and the network that a run had, as `Run.system`.

That holds `versions` by name, the first node's `links` and number of `gpus`, and the
`nccl_network`. What is not known is left out.
"""

import re
from collections.abc import Mapping
from typing import Any

from launcher.core import log_markers
from launcher.logs import links
from launcher.logs.log import Log
from launcher.logs.readers.common import known
from launcher.models import Run, RunOutput
from queues.scheduler import hostlist

_SEARCHED = 2 << 20  # NCCL reports on itself as it starts.
_NAMES = {"torch": "PyTorch", "nccl": "NCCL"}


def of_log(log: Log, details: Mapping[str, Any]) -> dict[str, Any]:
    markers, start = log_markers.system(log)
    head = log.read(start, start + _SEARCHED)
    nccl = re.search(r"NCCL version ([0-9][0-9.]{2,12})(?:\+cuda([0-9.]{3,8}))?", head)
    versions = {
        "Kernel": next(iter(markers.get("kernel", ())), None),
        "GPU driver": next(iter(markers.get("driver", ())), None),
        **{name: details.get(key) for key, name in _NAMES.items()},
        **details.get("versions", {}),
        **({"NCCL": nccl[1], "CUDA of NCCL": nccl[2]} if nccl else {}),
    }
    networks = set(re.findall(r"NCCL INFO Using network (\w[\w -]{0,30}?) *$", head, re.MULTILINE))
    used = re.search(r"NCCL INFO NET/IB : Using (.{1,2000})", head)
    ports = re.findall(r"\][\w+]+:[0-9]+(?=/)", used[1]) if used else []
    found = {
        "versions": {name: str(text)[:80] for name, text in versions.items() if text},
        "links": links.fastest(markers, [port[1:] for port in ports]),
        "nccl_network": "Socket" if "Socket" in networks else min(networks, default=None),
    }
    return known(found)


def of_run(run: Run, log: Log, details: Mapping[str, Any]) -> dict[str, Any]:
    found = of_log(log, details)
    script = RunOutput.objects.filter(run=run).values_list("script", flat=True).first() or ""
    modules = re.search("^module load (.{1,200})", script, re.MULTILINE)
    found["versions"] |= known(
        {"Modules": modules and modules[1], "Image": run.values["container_image"]}
    )
    nodes = run.required_cluster.nodes.filter(name__in=hostlist.expand(run.nodelist)[:1])
    return found | ({"gpus": len(nodes[0].gpus)} if nodes else {})


def versions(run: Run) -> dict[str, str]:
    return {**run.system.get("versions", {}), **known({"Slurm": run.slurm_version or None})}
