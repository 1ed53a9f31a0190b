"""This module reads rows of the database into columns."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Annotated, Any, get_args, get_origin

import numpy as np
from django.db.models import F, QuerySet

from queues.snapshot.columns import Categorical, Floats, Ints, Mask
from queues.snapshot.tables import DERIVED, Table

Columns = dict[str, Any]
Sources = Mapping[str, tuple[Any, Any]]  # by a column's name: its type, and its expression

DTYPES = {Ints: np.int64, Floats: np.float64, Mask: np.bool_}


def sources_of(table: type[Table]) -> Sources:
    """Returns the sources of all the table's columns that are not derived."""
    sources = {}
    for one in fields(table):
        is_annotated = get_origin(one.type) is Annotated
        kind, source = get_args(one.type) if is_annotated else (one.type, F(one.name))
        if source != DERIVED:
            sources[one.name] = kind, source
    return sources


def fetch(rows: QuerySet[Any], sources: Sources) -> Columns:
    return columns_of(rows.values_list(*(source for _, source in sources.values())), sources)


def columns_of(rows: Iterable[Any], sources: Sources) -> Columns:
    dtype = [(name, DTYPES.get(kind, object)) for name, (kind, _) in sources.items()]
    records = np.fromiter(rows, dtype)
    return {
        name: records[name].copy() if kind in DTYPES else Categorical.of(records[name].tolist())
        for name, (kind, _) in sources.items()
    }


def concatenate(parts: list[Any]) -> Any:
    is_categorical = isinstance(parts[0], Categorical)
    return Categorical.concatenate(parts) if is_categorical else np.concatenate(parts)


def take(columns: Columns, rows: Ints) -> Columns:
    return {name: column.take(rows) for name, column in columns.items()}


def stack(*parts: Columns) -> Columns:
    return {name: concatenate([part[name] for part in parts]) for name in parts[0]}
