"""This module has the types that all schemas share, and fills a schema from an object."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast

from queues.scheduler.records import UNLIMITED

Json = Mapping[str, Any]
Schema = TypeVar("Schema", bound=Json)
Number = int | float
Maximum = Number | Literal["unlimited"] | None


@dataclass(frozen=True)
class Description:
    """This describes a field in the OpenAPI document, without the cost of importing pydantic."""

    text: str

    def __get_pydantic_json_schema__(self, schema: Any, handler: Callable[[Any], Json]) -> Json:
        return {**handler(schema), "description": self.text}


def json_value(value: object) -> object:
    """Turns blank text into null, and a limit that is not set into "unlimited"."""
    return "unlimited" if value == UNLIMITED else None if value == "" else value


def from_attributes(schema: type[Schema], source: object, /, **given: object) -> Schema:
    """Fills each field of the schema that is not given from the source's attribute of that name."""
    values = {
        name: given[name] if name in given else json_value(getattr(source, name))
        for name in schema.__annotations__
    }
    return cast(Schema, values)
