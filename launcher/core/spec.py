"""This module defines what a `template.toml` may hold, as docs/reference/templates.md describes."""

from typing import Literal, get_args

import msgspec

Scalar = bool | int | float | str
SweptType = Literal[
    "integer", "number", "bytes", "size", "duration", "choice", "flag", "text", "path"
]
ParameterType = Literal[SweptType, "script", "yaml", "folder", "variables", "figures"]
Aggregation = Literal["last", "first", "max", "min", "median", "mean", "sum"]
NUMERIC = ("integer", "number", "bytes", "size", "duration")
SWEPT = get_args(SweptType)


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Parameter(Section, frozen=True, kw_only=True):
    label: str
    type: ParameterType
    help: str = ""
    unit: str = ""
    group: str = "Benchmark"
    default: Scalar | None = None
    auto: str = ""  # an expression, for when it is left blank; a list is swept
    blank: str = ""  # what the empty field says
    optional: bool = False
    min: Scalar | None = None
    max: Scalar | None = None
    choices: tuple[str, ...] = ()
    pattern: str = ""
    file: str = ""  # of a script or YAML: its name in the run's directory
    keep: tuple[str, ...] = ()  # of YAML: the only keys that reach the run, if any are named
    key: str = ""  # where it is written in the template's YAML parameter
    compared: bool = True  # a baseline holds only for runs with the same value
    scales: bool = False  # more of it should give more speed


class Constraint(Section, frozen=True, kw_only=True):
    require: str
    message: str
    warn: bool = False  # the point runs all the same


class Figure(Section, frozen=True, kw_only=True):
    label: str
    unit: str = ""
    help: str = ""
    better: Literal["higher", "lower", "neither"] = "higher"
    scaling: Literal["linear", "flat", "none"] = "none"  # its ideal, as the job grows
    pattern: str = ""  # its first group is the number; without one, the reader gives it
    take: Aggregation = "last"
    optional: bool = False


class Estimate(Section, frozen=True, kw_only=True):
    """The preview shows the derived number of this name for each point."""

    label: str
    unit: str = ""


class Check(Section, frozen=True, kw_only=True):
    """A run is valid only if its log and figures meet this condition."""

    message: str
    require: str = ""
    present: str = ""
    absent: str = ""


class Spec(Section, frozen=True, kw_only=True):
    title: str
    summary: str
    version: int = 1
    reader: str = ""
    parameters: dict[str, Parameter] = {}
    derived: dict[str, str] = {}
    estimates: dict[str, Estimate] = {}
    constraints: tuple[Constraint, ...] = ()
    figures: dict[str, Figure] = {}
    checks: tuple[Check, ...] = ()
