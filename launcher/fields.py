"""Form fields for values as people type them."""

from collections.abc import Callable
from typing import Any

from django import forms

from launcher.core.spec import Parameter
from queues import quantities


class QuantityField(forms.Field):
    read: Callable[[str], int]
    write: Callable[[float], str]

    def __init__(self, *, least: str, most: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.least, self.most = self.read(least), self.read(most)

    def to_python(self, value: Any) -> int | None:
        if not value or not value.strip():
            return None
        try:
            amount = self.read(value)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        if not self.least <= amount <= self.most:
            raise forms.ValidationError(
                f"Use between {self.write(self.least)} and {self.write(self.most)}."
            )
        return amount


class SizeField(QuantityField):
    read = staticmethod(quantities.read_size_mib)
    write = staticmethod(quantities.size)


class DurationField(QuantityField):
    read = staticmethod(quantities.read_duration_s)
    write = staticmethod(quantities.duration)


def count_field(least: int, most: int, **kwargs: Any) -> forms.IntegerField:
    out_of_range = f"Use between {least:,} and {most:,}."
    return forms.IntegerField(
        min_value=least,
        max_value=most,
        error_messages={"min_value": out_of_range, "max_value": out_of_range},
        **kwargs,
    )


def for_parameter(parameter: Parameter) -> forms.Field:
    common = {"label": parameter.label, "initial": parameter.default, "help_text": parameter.help}
    if parameter.type == "size":
        return SizeField(least=str(parameter.min), most=str(parameter.max), **common)
    return count_field(int(parameter.min), int(parameter.max), **common)
