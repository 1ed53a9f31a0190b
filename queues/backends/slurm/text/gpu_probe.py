"""This module samples a running job's GPUs with `nvidia-smi` or `rocm-smi`, in a new step."""

import csv
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from queues.scheduler import hostlist
from queues.scheduler.usage import GpuSample, Metric, NodeSample

TIMEOUT_S = 40

# It always succeeds, because a failed step would raise the job's derived exit code. Every line
# names its node, since srun mixes the lines of all.
_SCRIPT = """PATH=$PATH:/usr/local/bin:/usr/bin:/bin:/opt/rocm/bin
{
if command -v nvidia-smi >/dev/null; then
    echo "nvidia-smi ${CUDA_VISIBLE_DEVICES-}"
    timeout -s KILL 20 nvidia-smi --format=csv \\
        --query-gpu=index,name,utilization.gpu,memory.used,memory.total,power.draw
elif command -v rocm-smi >/dev/null; then
    echo rocm-smi
    timeout -s KILL 20 rocm-smi --showuse --showpower --showmeminfo vram --json
else
    echo none
fi
} 2>&1 | head -c 65536 | awk '{ print "node " ENVIRON["SLURMD_NODENAME"] " " $0 }'
exit 0"""
_LINE = re.compile(r"^node (\S+) (.*?)\r?$", re.MULTILINE)
_NUMBER = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?)(?: ?(?:%|MiB|W))?")


def command(job_id: int, nodes: Sequence[str], gpus: int) -> list[str]:
    """The count is given, since one task of a job with --gpus-per-task would see too few."""
    return [
        *("srun", f"--jobid={job_id}", "--overlap", "--immediate=10", "--input=none", "--mem=0"),
        *(f"--nodes={len(nodes)}", f"--ntasks={len(nodes)}", "--ntasks-per-node=1"),
        *(f"--nodelist={hostlist.compress(nodes)}", f"--gres=gpu:{gpus}"),
        *("--mpi=none", "--time=1", "--chdir=/", "--job-name=nodeglass-look"),
        *("/bin/sh", "-c", _SCRIPT),
    ]


def parse(output: str, nodes: Sequence[str], gpus: int) -> list[NodeSample]:
    lines = defaultdict(list)
    for node, line in _LINE.findall(output):
        lines[node].append(line)
    return [_node(node, lines[node], gpus) for node in nodes]


def _node(node: str, lines: Sequence[str], held: int) -> NodeSample:
    if not lines:
        return NodeSample(node, problem="It gave no answer.")
    program, _, visible = lines[0].partition(" ")
    if program == "none":
        return NodeSample(node, problem="It has neither nvidia-smi nor rocm-smi.")
    found = (nvidia_smi if program == "nvidia-smi" else rocm_smi)("\n".join(lines[1:]))
    if not found:
        return NodeSample(node, problem=f"{program} said: {' '.join(lines[1:])[:300] or 'nothing'}")
    if len(found) > held:  # without ConstrainDevices, other jobs' GPUs are listed too
        # CUDA numbers GPUs of one model as nvidia-smi does, so these are what the job computes on.
        is_alike = len({gpu.model for gpu in found}) == 1
        found = [gpu for gpu in found if is_alike and gpu.name in visible.split(",")]
        if len(found) != held:
            why = f"{program} lists other jobs' GPUs too, and which are this job's is not known."
            return NodeSample(node, problem=why)
    missing = f"{program} lists only {len(found)} of the job's {held} GPUs." * (len(found) < held)
    return NodeSample(node, tuple(found), missing)


def nvidia_smi(text: str) -> list[GpuSample]:
    """Reads CSV by its header. A cell such as [N/A] is unknown."""
    lines = [line for line in text.splitlines() if line.count(",") > 1]  # others are warnings
    header, *rows = list(csv.reader(lines, skipinitialspace=True)) or [[]]
    names = [name.partition(" [")[0] for name in header]
    cells = (dict(zip(names, row, strict=True)) for row in rows if len(row) == len(names))
    return [
        GpuSample(
            name=row.get("index", str(at)),
            model=row.get("name", ""),
            percent=_number(row["utilization.gpu"], Metric.GPU),
            memory_mib=_number(row.get("memory.used"), Metric.GPU_MEMORY),
            total_memory_mib=_number(row.get("memory.total"), Metric.GPU_MEMORY),
            power_w=_number(row.get("power.draw"), Metric.GPU_POWER),
        )
        for at, row in enumerate(cells)
        if "utilization.gpu" in row
    ]


def rocm_smi(text: str) -> list[GpuSample]:
    try:
        whole = text[text.index("{") : text.rindex("}") + 1]  # warnings stand around it
        cards = msgspec.json.decode(whole, type=dict[str, dict[str, object]])
    except (ValueError, msgspec.DecodeError):
        return []
    return [_card(name[4:], card) for name, card in cards.items() if name.startswith("card")]


def _card(name: str, card: Mapping[str, object]) -> GpuSample:
    powers = (value for key, value in card.items() if key.endswith("Package Power (W)"))
    return GpuSample(
        name=name,
        percent=_number(card.get("GPU use (%)"), Metric.GPU),
        memory_mib=_number(card.get("VRAM Total Used Memory (B)"), Metric.GPU_MEMORY, 1024**2),
        total_memory_mib=_number(card.get("VRAM Total Memory (B)"), Metric.GPU_MEMORY, 1024**2),
        power_w=_number(next(powers, None), Metric.GPU_POWER),
    )


def _number(cell: object, metric: Metric, unit: int = 1) -> float | None:
    found = _NUMBER.fullmatch(str(cell).strip())
    return float(found[1]) / unit if found and float(found[1]) / unit <= metric.most else None
