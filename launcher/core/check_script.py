"""This module renders the small job that checks whether a point's software is there."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from launcher.core import launch, log_markers, script, shell
from launcher.core.resources import Resources
from launcher.core.script import Job, Rendered
from queues.scheduler import hostlist

FOLDER = Path(__file__).parent / "probes"
PROBES = "nodeglass-probes.sh"
_STAGED = ("findings.sh", "outside.sh", "inside.sh", "mpi_ranks.py", "pytorch.py")
# Pulling and unpacking an image takes time and memory.
_TIME_S, _TIME_WITH_IMAGE_S = 5 * 60, 20 * 60
_MEMORY_MIB, _MEMORY_WITH_IMAGE_MIB = 4 << 10, 32 << 10
_OWN_SETUP = re.compile(
    r"^\s*(module|ml|source|\.|conda|spack|make|(export\s+)?\w*PATH=\S*)(\s|$)", re.MULTILINE
)
_BAD_SETUP = "The setup commands in the cluster's settings fail. Have them corrected there."
_BAD_OWN_SETUP = "The setup commands fail. Correct them, and check again."
_BAD_VARIABLE = "A variable is not set, or cannot be. Correct it under Environment variables."


def resources_for(job: Job) -> Resources:
    """Returns one task, or two for MPI, in the point's place. It never asks for more than that."""
    asked, has_image = job.resources, bool(job.software.container_image)
    tasks = min(2, asked.nodes * asked.tasks_per_node) if job.uses_mpi else 1
    nodes = min(tasks, asked.nodes)
    return replace(
        asked,
        nodes=nodes,
        tasks_per_node=tasks // nodes,
        cpus_per_task=min(2, asked.cpus_per_task),
        gpus_per_node=min(1, asked.gpus_per_node),
        memory=min(asked.memory, _MEMORY_WITH_IMAGE_MIB if has_image else _MEMORY_MIB),
        time=min(asked.time, _TIME_WITH_IMAGE_S if has_image else _TIME_S),
        exclusive=False,
        nodelist=hostlist.compress(hostlist.expand(asked.nodelist)[:nodes]),
    )


def render(job: Job, resources: Resources) -> Rendered:
    """Returns the check's script. Raises ValueError if the template's probes cannot be rendered."""
    software, programs = job.software, _programs(job)
    mounts = (*software.container_mounts, *(f"{one}:{one}" for one in dict.fromkeys(job.mounts)))
    where = (resources, replace(software, container_mounts=mounts), job.directory)
    with_mpi = resources.nodes * resources.tasks_per_node > 1
    probes = shell.render(script.probes(job.template), job.names)
    if "check_setup" not in probes and _OWN_SETUP.search(job.commands):
        probes += "\n_job_has_setup=yes\n"
    paths = [
        f"image={_words([shell.Path(software.container_image)])}",
        f"one_task=({_words(launch.command(*where, once=True))})",
        *([f"two_tasks=({_words(launch.command(*where))})"] if with_mpi else []),
        f"with_mpi={'yes' * with_mpi}",
        f"programs=({_words(word for pair in programs.items() for word in pair)})",
        f'source "$here/{PROBES}"',
    ]
    runtime = shlex.quote(software.container_runtime)
    lines = [
        *job.head(resources),
        f"here={shlex.quote(job.directory)}",
        f"finish() {{ {log_markers.LAST_COMMAND}; exit 0; }}",
        'source "$here/nodeglass-outside.sh" || exit',
        "",
        *([f"load_modules {shlex.join(software.modules)}"] if software.modules else []),
        *_guarded(_BAD_SETUP, software.setup),
        *_guarded(_BAD_VARIABLE, [*job.exports, *paths]),
        *(launch.mpi_commands(software) if with_mpi else []),
        *_guarded(_BAD_OWN_SETUP, ["check_setup"] if "check_setup" in probes else []),
        *([f'need_container {runtime} "$image"'] if software.container_image else []),
        "probe_inside",
        *(["probe_mpi"] if with_mpi else []),
        "finish\n",
    ]
    # The benchmark's other files stay out, so that a change to one does not outdate a check.
    files = {name: text for name, text in job.files.items() if name in probes}
    staged = {f"nodeglass-{name}": (FOLDER / name).read_text(encoding="utf-8") for name in _STAGED}
    return Rendered("\n".join(lines), {**files, PROBES: probes}, {**job.copies, **staged})


def _programs(job: Job) -> Mapping[str, str]:
    """Returns each program's path, and how a person can say where it is."""
    parameters = job.template.spec.parameters
    hint = "give its folder under Software" if "program_folder" in parameters else ""
    found: dict[str, str] = {shell.Path(path): hint for path in job.programs}
    for name, formula in job.template.formulas.items():
        path = job.names[name]
        if path and re.fullmatch(r"program\([^()]*\)", formula.strip()):
            own = f"give its path as “{parameters[name].label}”" if name in parameters else hint
            found[shell.Path(path)] = own
    return found


def _guarded(sentence: str, commands: Iterable[str]) -> list[str]:
    lines = list(commands)
    return [f"guard {shlex.quote(sentence)}", *lines, "unguard"] if lines else []


def _words(words: Iterable[str]) -> str:
    return " ".join(map(shell.word, words))
