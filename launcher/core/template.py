"""This module builds a benchmark template from the files in its folder, and validates it."""

import functools
import graphlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import msgspec

from launcher.core import expressions, figures, inputs
from launcher.core.digests import digest
from launcher.core.spec import SWEPT, Check, Constraint, Figure, Parameter, Spec
from queues import toml

SPEC, SCRIPT = "template.toml", "job.sh.j2"
COMMON = Path(__file__).parent.parent / "benchmarks" / "common.toml"
KEPT_COMMON = ".common.toml"  # a copy among its files, so that an upgrade changes no sweep
GIVEN = frozenset({"node", "program"})  # every expression gets these from the partition
SHELL_NAMES = frozenset({"launch"})
MAX_ENTRIES = 200  # of each of a spec's tables and lists


class TemplateError(ValueError):
    """A template is invalid. The message names the file and the error."""


@dataclass(frozen=True, eq=False)
class Template:
    name: str
    files: Mapping[str, str]
    spec: Spec

    @functools.cached_property
    def version(self) -> str:
        """Returns the declared version, with a digest that shows edits which did not raise it."""
        return f"{self.spec.version} ({digest(dict(self.files))[:8]})"

    @property
    def copied_files(self) -> dict[str, str]:
        """Returns the files that go to each run's directory as they are."""
        return {
            name: text
            for name, text in self.files.items()
            if name not in (SPEC, KEPT_COMMON) and not name.endswith(".j2")
        }

    def constants(self, typed: Mapping[str, str], only: str = "") -> dict[str, Any]:
        """Reads the parameters that cannot be swept, or `only` those of one type.

        They are the same for every point, and too large to be stored with each.
        """
        return {
            name: inputs.read(parameter, typed.get(name, inputs.as_typed(parameter)))
            for name, parameter in self.spec.parameters.items()
            if parameter.type not in SWEPT and only in ("", parameter.type)
        }

    def fixed_variables(self, typed: Mapping[str, str]) -> dict[str, str]:
        """Returns the environment variables that have one value.

        They are left out of a run's values, since one may be a secret.
        """
        every = (p for found in self.constants(typed, "variables").values() for p in found.items())
        return {inputs.VARIABLE + name: some[0] for name, some in every if len(some) == 1}

    def all_figures(self, typed: Mapping[str, str]) -> dict[str, Figure]:
        """Returns the template's own figures and those typed into its form."""
        return figures.declared(self.spec, self.constants(typed, "figures"))

    @functools.cached_property
    def formulas(self) -> dict[str, str]:
        """Returns the expression of each computed value, ordered after those that it needs."""
        spec = self.spec
        sources = {name: one.auto for name, one in spec.parameters.items() if one.auto}
        sources |= spec.derived
        needs = {name: expressions.names_in_expression(text) for name, text in sources.items()}
        graphlib.TopologicalSorter(needs).prepare()
        ordered: dict[str, str] = {}

        # The written order is kept where possible, since it decides which refusal a point gets.
        def place(name: str) -> None:
            if name not in ordered:
                for needed in (one for one in sources if one in needs[name]):
                    place(needed)
                ordered[name] = sources[name]

        for name in sources:
            place(name)
        return ordered


def build(name: str, files: Mapping[str, str]) -> Template:
    for needed in (SPEC, SCRIPT):
        if needed not in files:
            raise TemplateError(f"It has no {needed}.")
    template = restore(name, {**files, KEPT_COMMON: COMMON.read_text(encoding="utf-8")})
    if fault := _first_fault(template):
        raise TemplateError(fault)
    return template


def restore(name: str, files: Mapping[str, str]) -> Template:
    """Rebuilds a stored template without validating it again, so that it always opens."""
    return _parse(name, tuple(sorted(files.items())))


@functools.lru_cache(256)
def _parse(name: str, texts: tuple[tuple[str, str], ...]) -> Template:
    files = dict(texts)
    try:
        declared = _with_common(toml.load(files[SPEC]), toml.load(files[KEPT_COMMON]))
        return Template(name, files, _spec(declared))
    except ValueError as error:
        raise TemplateError(f"{SPEC}: {error}.") from error


@functools.lru_cache(256)
def _first_fault(template: Template) -> str:
    return next(_faults(template), "")


def _spec(declared: dict[str, Any]) -> Spec:
    """msgspec does not say which key of a table is at fault, so each is tried alone."""
    for table, kind in (("parameters", Parameter), ("figures", Figure)):
        entries = declared.get(table)
        for key, entry in entries.items() if isinstance(entries, dict) else ():
            if isinstance(entry, dict):
                entry |= _keywords(entry, kind, f"{table}.{key}")
            try:
                msgspec.convert({"title": "", "summary": "", table: {key: entry}}, Spec)
            except msgspec.ValidationError as error:
                raise ValueError(str(error).replace("[...]", f".{key}")) from error
    return msgspec.convert(declared, Spec)


def _keywords(entry: dict[str, Any], kind: type[Parameter | Figure], path: str) -> dict[str, str]:
    """Returns an entry's keyword values, such as its type, in lower case."""
    found = {}
    for key, hint in kind.__annotations__.items():
        if key in ("type", "better", "scaling", "take") and key in entry:
            found[key] = str(entry[key]).strip().lower()
            if found[key] not in get_args(hint):
                choices = ", ".join(get_args(hint))
                raise ValueError(f"{path}.{key} is “{found[key][:40]}”. Use one of: {choices}")
    return found


def _with_common(declared: dict[str, Any], common: dict[str, Any]) -> dict[str, Any]:
    """A template changes a common parameter by naming it, and hides it by deriving it."""
    own, derived = declared.get("parameters", {}), declared.get("derived", {})
    if not isinstance(own, dict) or not isinstance(derived, dict):
        return declared
    merged = {name: one for name, one in own.items() if name not in common["parameters"]}
    for name, usual in common["parameters"].items():
        changes = own.get(name, {})
        if not isinstance(changes, dict) or "type" in changes:
            raise ValueError(f"{name} is a parameter of every template, so choose another name")
        if name not in derived:
            dropped = ("default", "auto", "blank") if changes.keys() & {"default", "auto"} else ()
            merged[name] = {k: v for k, v in usual.items() if k not in dropped} | changes
    derived = {k: v for k, v in common["derived"].items() if k not in own} | derived
    return {**declared, "parameters": merged, "derived": derived}


def _faults(template: Template) -> Iterator[str]:
    spec = template.spec
    for part in ("parameters", "derived", "constraints", "figures", "checks"):
        if len(getattr(spec, part)) > MAX_ENTRIES:
            yield f"{SPEC}: {part} has more than {MAX_ENTRIES} entries."
    known = {*spec.parameters, *spec.derived, *GIVEN}
    for where, source, is_text, more in _sources(template):
        try:
            read = expressions.names_in if is_text else expressions.names_in_expression
            if unknown := read(source) - known - more:
                yield f"{where} uses {min(unknown)}, which is neither a parameter nor derived."
        except ValueError as error:
            yield f"{where}: {error}."
    try:
        _ = template.formulas
    except graphlib.CycleError as error:
        yield f"{SPEC}: these need each other: {', '.join(error.args[1][1:])}."
    yield from (
        f"{SPEC}: {fault}" for fault in (*_parameter_faults(spec), *figures.spec_errors(spec))
    )


def _sources(template: Template) -> Iterator[tuple[str, str, bool, frozenset[str]]]:
    spec, nothing = template.spec, frozenset[str]()
    for name, text in template.files.items():
        if name.endswith(".j2"):
            yield name, text, True, SHELL_NAMES
    for name, source in spec.derived.items():
        yield f"{SPEC}: derived.{name}", source, False, nothing
    for name, parameter in spec.parameters.items():
        yield f"{SPEC}: auto of {name}", parameter.auto or "0", False, nothing
    rules: list[tuple[str, Constraint | Check, frozenset[str]]] = [
        *((f"constraint {n}", one, nothing) for n, one in enumerate(spec.constraints, 1)),
        *((f"check {n}", one, frozenset(spec.figures)) for n, one in enumerate(spec.checks, 1)),
    ]
    for where, rule, more in rules:
        yield f"{SPEC}: {where}", rule.require or "0", False, more
        yield f"{SPEC}: the message of {where}", rule.message, True, more


def _parameter_faults(spec: Spec) -> Iterator[str]:
    for name in (*spec.parameters, *spec.derived):
        if not re.fullmatch("[a-z][a-z0-9_]{0,63}", name):
            yield f"the name {name!r} may hold only small letters, digits and _."
        if name in inputs.RESERVED or name in (*GIVEN, *SHELL_NAMES, *expressions.FUNCTION_NAMES):
            yield f"the name {name} is taken. Choose another."
        if name in spec.parameters and name in spec.derived:
            yield f"{name} is both a parameter and derived."
    for name in spec.estimates.keys() - spec.derived.keys():
        yield f"the estimate {name} needs an expression of that name under [derived]."
    has_yaml = any(one.type == "yaml" for one in spec.parameters.values())
    for name, one in spec.parameters.items():
        if (one.type == "choice") != bool(one.choices) or any("," in c for c in one.choices):
            yield f'{name} needs both type = "choice" and its choices, which hold no comma.'
        if one.type in ("script", "yaml") and not re.fullmatch(r"\w[\w.-]*", one.file):
            yield f'{name} needs the name of its file, like file = "{name}.txt".'
        if one.key and not has_yaml:
            yield f"{name} has a key, but no parameter is of type yaml."
        if one.keep and one.type != "yaml":
            yield f"{name} has keys to keep, but is not of type yaml."
        if one.auto and one.type not in SWEPT:
            yield f"{name} is of type {one.type}, which cannot have an auto."
        try:
            inputs.check_declaration(one)
        except ValueError as error:
            yield f"the default, min, max or pattern of {name} is wrong: {error}"
