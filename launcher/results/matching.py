"""This module decides which points may be compared, and explains why two others may not."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from launcher.core import inputs
from launcher.core.names import HOSTS
from launcher.models import Sweep
from launcher.results import columns
from launcher.results.rows import Row

_LONGEST = 60  # characters of a value in a message


class Index:
    """The index finds the points that are like another. Each must have a run that succeeded.

    Two points are alike if they have the same hardware and setting, and agree in every trait that
    either has. So a sweep over two images matches a single run of one of them, but not of a third.
    """

    def __init__(self, points: Iterable[Row]) -> None:
        self._groups: dict[object, dict[frozenset[str], list[Row]]] = defaultdict(dict)
        for row in points:
            if kind := _group_key(row):
                self._groups[kind].setdefault(_names(row), []).append(row)
        self._tables: dict[object, dict[object, list[Row]]] = {}

    def like(self, row: Row) -> list[Row]:
        found, kind = [], _group_key(row)
        for own, group in self._groups.get(kind, {}).items():
            names = tuple(sorted(own | _names(row)))
            if (kind, own, names) not in self._tables:
                table = self._tables[kind, own, names] = defaultdict(list)
                for other in group:
                    table[tuple(map(other.identity.get, names))].append(other)
            found += self._tables[kind, own, names].get(tuple(map(row.identity.get, names)), [])
        return found


def has_same_hosts(one: Row, other: Row) -> bool:
    return one.traits.get(HOSTS) == other.traits.get(HOSTS)


def is_hardware_unknown(row: Row) -> bool:
    return _hardware(row) is None


def distance(one: Row, other: Row) -> int:
    """Estimates quickly how many `differences` there are."""
    values = sum(other.identity.get(name) != value for name, value in one.identity.items())
    return values + (one.setting != other.setting) + (one.hardware != other.hardware)


def differences(own: Row, other: Row, *, with_texts: bool) -> list[str]:
    """Returns why two points do not match, in phrases like "Nodes (2 there, 4 here)"."""
    found = []
    if _hardware(own) != _hardware(other):
        if own.hardware or other.hardware:
            found.append(_contrast("Hardware", other.hardware, own.hardware, "not named"))
        else:
            found.append("its hosts" if own.sweep.is_import else "its cluster or partition")
    spec, names = own.sweep.template.spec, _names(own) | _names(other)
    if not own.sweep.is_import:
        names |= {"nodes", "tasks_per_node", "gpus_per_node"}
        names |= {name for name, one in spec.parameters.items() if one.compared}
    blank = "not known" if own.sweep.is_import else "blank"
    for column in columns.named(spec, names):
        there, here = (row.identity.get(column.key) for row in (other, own))
        if there != here:
            found.append(_contrast(column.label, column.write(there), column.write(here), blank))
    found += _variables(own, other, with_texts=with_texts)
    found += differing_texts([own.sweep, other.sweep])
    if not found and own.setting != other.setting:
        found.append("the parameters that its template had")
    return found


def differing_texts(sweeps: list[Sweep]) -> list[str]:
    """Returns the labels of the commands and configs that differ between these sweeps."""
    return [
        f"“{one.label}”"
        for name, one in sweeps[0].template.spec.parameters.items()
        if one.compared and one.file
        if len({tuple(sweep.typed.get(name, "").split()) for sweep in sweeps}) > 1
    ]


def _variables(own: Row, other: Row, *, with_texts: bool) -> Iterator[str]:
    """A variable with a single value may hold a secret, so it is named only with the texts."""
    there, here = ({**row.sweep.fixed_variables, **row.runs[0].values} for row in (other, own))
    names = sorted(name for name in there | here if name.startswith(inputs.VARIABLE))
    differing = [name for name in names if there.get(name) != here.get(name)]
    if with_texts:
        for name in differing:
            label = name.removeprefix(inputs.VARIABLE)
            yield _contrast(label, there.get(name, ""), here.get(name, ""), "not set")
    elif differing:
        yield "its environment variables"


def _contrast(label: str, there: str, here: str, blank: str) -> str:
    """A long value is cut at its start, since paths and images differ at their ends."""
    there, here = (t if len(t) <= _LONGEST else f"…{t[-_LONGEST:]}" for t in (there, here))
    return f"{label} ({there or blank} there, {here or blank} here)"


def _group_key(row: Row) -> tuple[object, ...] | None:
    hardware = _hardware(row)
    return None if hardware is None else (row.sweep.is_import, hardware, row.setting)


def _hardware(row: Row) -> Any:
    """Returns the hardware's name, or if it has none, the hosts or the partition."""
    if row.hardware:
        return " ".join(unicodedata.normalize("NFKC", row.hardware).casefold().split())
    if row.sweep.is_import:
        return (row.traits[HOSTS],) if HOSTS in row.traits else None
    return row.identity["cluster"], row.identity["partition"]


def _names(row: Row) -> frozenset[str]:
    return frozenset(row.traits) - {HOSTS}
