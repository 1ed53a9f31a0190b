"""A benchmark template: a folder with `template.toml` and the job's script, `job.sh.j2`."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

BUILT_IN = Path(__file__).parent.parent / "benchmarks"


class Parameter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A size is written like "64 GB", and reaches the script in MiB."""

    label: str
    type: Literal["integer", "size"]
    default: int | str
    min: int | str
    max: int | str
    help: str = ""


class Figure(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    label: str
    unit: str
    pattern: str  # its first group is the number
    help: str = ""


class Defaults(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    cpus: int
    memory: str
    time: str


class Spec(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    summary: str
    resources: Defaults
    parameters: dict[str, Parameter]
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Template:
    name: str
    spec: Spec
    body: str


@cache
def templates() -> dict[str, Template]:
    return {
        file.parent.name: Template(
            name=file.parent.name,
            spec=msgspec.toml.decode(file.read_bytes(), type=Spec),
            body=file.with_name("job.sh.j2").read_text(encoding="utf-8"),
        )
        for file in sorted(BUILT_IN.glob("*/template.toml"))
    }
