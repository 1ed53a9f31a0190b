"""This module renders one run's job script and the files beside it."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from launcher.core import inputs, launch, log_markers, run_files, shell
from launcher.core.resources import Resources
from launcher.core.software import Software
from launcher.core.template import SCRIPT, Template

PROBES = "check.sh.j2"
_PROBE_FUNCTION = re.compile(r"^ *(function +)?check_(setup|probes) *[({]", re.MULTILINE)
_IN_HOME = re.compile(r"(?:^|(?<=[:,]))(?:~|\$HOME|\$\{HOME\})(?=[/:,]|$)")


@dataclass(frozen=True, slots=True)
class Rendered:
    script: str
    files: dict[str, str]  # made for this run
    copies: dict[str, str]  # the template's other files, as they are


class Job:
    """A job is a point's values, filled into a template. It notes what the template calls."""

    def __init__(
        self,
        template: Template,
        values: Mapping[str, Any],
        software: Software,
        directory: str,
        home: str,
    ) -> None:
        """Raises ValueError if the values cannot be run."""
        self.template, self.directory = template, directory
        self.names = names = {**values, "program": self._program, "launch": self._launch}
        for name, parameter in template.spec.parameters.items():
            if parameter.type == "path" and names[name]:
                names[name] = shell.Path(_IN_HOME.sub(lambda _: home, names[name]))
        self.resources = Resources.of(names)
        mounts = re.findall(r"[^,]+", names["container_mounts"] or "")
        self.software = replace(
            software,
            modules=(*software.modules, *(names["modules"] or "").replace(",", " ").split()),
            env={**software.env, **_variables(template, names)},
            mpi=names["mpi"] or software.mpi,
            container_runtime=names["container_runtime"] or software.container_runtime,
            container_image=names["container_image"] or software.container_image,
            container_mounts=(*software.container_mounts, *mounts),
        )
        self.programs: list[str] = []
        self.mounts: list[str] = []
        self.uses_mpi = False
        own = {n: text for n, text in template.files.items() if n != PROBES or not probes(template)}
        self.commands = shell.render(own[SCRIPT], names).rstrip("\n")
        self.files = dict(run_files.render(replace(template, files=own), names))
        self.copies = template.copied_files

    def render(self) -> Rendered:
        modules = self.software.modules
        lines = [
            *self.head(self.resources),
            "set -eo pipefail",
            *([f"module load {shlex.join(modules)}"] if modules else []),
            *self.software.setup,
            *self.exports,
            *(launch.mpi_commands(self.software) if self.uses_mpi else []),
            "",
            self.commands,
            "",
            log_markers.LAST_COMMAND + "\n",
        ]
        return Rendered("\n".join(lines), self.files, self.copies)

    def head(self, resources: Resources) -> list[str]:
        """Returns the first lines of a script that asks for these resources."""
        needs_login = self.software.modules or self.software.setup  # for the `module` command
        return [
            "#!/bin/bash -l" if needs_login else "#!/bin/bash",
            *resources.directives,
            "",
            *log_markers.commands(with_gpus=resources.gpus_per_node > 0),
            # The job is sent with --export=NONE, which srun would otherwise inherit.
            "export SLURM_EXPORT_ENV=ALL",
        ]

    @property
    def exports(self) -> list[str]:
        return [
            f"export {name}={shell.expanding(text)}" for name, text in self.software.env.items()
        ]

    def _program(self, name: str) -> shell.Path:
        self.programs.append(path := self.software.program(name, self.names["program_folder"]))
        return shell.Path(path)

    def _launch(self, *, mpi: bool = False, mount: str | None = "", **more: bool) -> list[str]:
        self.uses_mpi |= bool(mpi)
        self.mounts += [mount] if mount else []
        return launch.command(
            self.resources, self.software, self.directory, mpi=mpi, mount=mount, **more
        )


def render(
    template: Template, values: Mapping[str, Any], software: Software, directory: str, home: str
) -> Rendered:
    """Renders a point's values and constants. Raises ValueError if they cannot be run."""
    return Job(template, values, software, directory, home).render()


def probes(template: Template) -> str:
    """Returns the template's probes for a check. Without their functions it is an ordinary file."""
    source = template.files.get(PROBES, "")
    return source if _PROBE_FUNCTION.search(source) else ""


def _variables(template: Template, names: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: names.get(inputs.VARIABLE + key, some[0])
        for name, parameter in template.spec.parameters.items()
        if parameter.type == "variables"
        for key, some in names[name].items()
    }
