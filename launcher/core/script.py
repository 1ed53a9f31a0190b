"""This module renders one run's job script and the files beside it."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from launcher.core import inputs, launch, log_markers, run_files, shell
from launcher.core.resources import Resources
from launcher.core.software import Software
from launcher.core.template import KEPT_COMMON, SCRIPT, SPEC, Template

_IN_HOME = re.compile(r"(?:^|(?<=[:,]))(?:~|\$HOME|\$\{HOME\})(?=[/:,]|$)")


@dataclass(frozen=True, slots=True)
class Rendered:
    script: str
    files: dict[str, str]  # made for this run
    copies: dict[str, str]  # the template's other files, as they are


def render(
    template: Template, values: Mapping[str, Any], software: Software, directory: str, home: str
) -> Rendered:
    """Renders a point's values and constants. Raises ValueError if they cannot be run."""
    spec, names = template.spec, dict(values)
    for name, parameter in spec.parameters.items():
        if parameter.type == "path" and names[name]:
            names[name] = shell.Path(_IN_HOME.sub(lambda _: home, names[name]))
    resources = Resources.of(names)
    mounts = re.findall(r"[^,]+", names["container_mounts"] or "")
    software = replace(
        software,
        modules=(*software.modules, *(names["modules"] or "").replace(",", " ").split()),
        env={**software.env, **_variables(template, names)},
        mpi=names["mpi"] or software.mpi,
        container_runtime=names["container_runtime"] or software.container_runtime,
        container_image=names["container_image"] or software.container_image,
        container_mounts=(*software.container_mounts, *mounts),
    )
    names["program"] = lambda name: shell.Path(software.program(name, names["program_folder"]))
    names["launch"] = partial(launch.command, resources, software, directory)
    modules = software.modules
    lines = [
        "#!/bin/bash -l" if modules or software.setup else "#!/bin/bash",  # `module` needs -l
        *resources.directives,
        "",
        *log_markers.commands(with_gpus=resources.gpus_per_node > 0),
        "set -eo pipefail",
        # The job is sent with --export=NONE, which srun would otherwise inherit.
        "export SLURM_EXPORT_ENV=ALL",
        *([f"module load {shlex.join(modules)}"] if modules else []),
        *software.setup,
        *(f"export {name}={shell.expanding(value)}" for name, value in software.env.items()),
        "",
        shell.render(template.files[SCRIPT], names).rstrip("\n"),
        "",
        log_markers.LAST_COMMAND + "\n",
    ]
    copies = {
        name: text
        for name, text in template.files.items()
        if name not in (SPEC, KEPT_COMMON) and not name.endswith(".j2")
    }
    return Rendered("\n".join(lines), dict(run_files.render(template, names)), copies)


def _variables(template: Template, names: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: names.get(inputs.VARIABLE + key, some[0])
        for name, parameter in template.spec.parameters.items()
        if parameter.type == "variables"
        for key, some in names[name].items()
    }
