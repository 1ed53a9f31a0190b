"""The job script. No value can add a line or a command to it."""

import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from jinja2 import StrictUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from launcher.core.spec import Template

_WORD = re.compile(r"[\w.,:@+/-]+")
_JINJA = ImmutableSandboxedEnvironment(
    finalize=lambda value: shlex.quote(str(value)),
    undefined=StrictUndefined,
    keep_trailing_newline=True,
    # The usual {# would start a comment in bash's ${#array[@]}.
    comment_start_string="{##",
    comment_end_string="##}",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Resources:
    partition: str
    account: str = ""
    qos: str = ""
    node: str = ""
    cpus: int
    gpus: int = 0
    memory_mib: int
    time_s: int


def render(template: Template, resources: Resources, parameters: Mapping[str, object]) -> str:
    body = _JINJA.from_string(template.body).render(**asdict(resources), **parameters)
    return "\n".join(
        [
            "#!/bin/bash",
            *_directives(resources),
            "",
            "set -euo pipefail",
            # The job is sent with --export=NONE, which srun would otherwise inherit.
            "export SLURM_EXPORT_ENV=ALL",
            "",
            body,
        ]
    )


def _directives(resources: Resources) -> list[str]:
    options = {
        "partition": resources.partition,
        "account": resources.account,
        "qos": resources.qos,
        "nodelist": resources.node,
        "nodes": 1,
        "ntasks": 1,
        "cpus-per-task": resources.cpus,
        "gpus-per-node": resources.gpus,
        "mem": f"{resources.memory_mib}M",
        "time": math.ceil(resources.time_s / 60),
    }
    for name, value in options.items():
        if value and not _WORD.fullmatch(str(value)):
            raise ValueError(f"The {name} {value!r} holds a character that sbatch would misread.")
    return [f"#SBATCH --{name}={value}" for name, value in options.items() if value]
