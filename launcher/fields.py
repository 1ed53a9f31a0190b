"""A template's parameters become form fields. Several values are one comma-separated text."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.db.models import QuerySet

from launcher.core import inputs, targets
from launcher.core.spec import NUMERIC, SWEPT, Figure, Parameter
from launcher.models import Upload

INVALID_CHOICE = "You cannot use %(value)s here. Choose another."


def chosen(text: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, (text or "").split(",")))))


class CommaSeparatedCheckboxes(forms.CheckboxSelectMultiple):
    """This widget gives the ticked boxes as one text with commas, as they would be typed."""

    def value_from_datadict(self, data: Mapping[str, Any], files: Any, name: str) -> Any:
        return data.get(name, "")

    def format_value(self, value: Any) -> list[str]:
        typed = {one.lower() for one in chosen(value)}
        return [str(key) for key, _ in self.choices if str(key).lower() in typed]


class CommaSeparatedChoiceField(forms.MultipleChoiceField):
    default_error_messages = {"invalid_choice": INVALID_CHOICE}

    def __init__(self, choices: Mapping[str, str], **more: Any) -> None:
        super().__init__(choices=choices, widget=CommaSeparatedCheckboxes, required=False, **more)

    def to_python(self, value: Any) -> list[str]:
        return chosen(value)


class FlagSelect(forms.Select):
    """This menu also offers whatever else was typed, so that the form loses nothing."""

    def __init__(self, *, can_be_blank: bool) -> None:
        super().__init__()
        self._blank = {"": "not set"} if can_be_blank else {}

    def optgroups(self, name: str, value: list[str], attrs: Any = None) -> Any:
        both = "yes, no" if "yes, no" in value else "no, yes"  # the order numbers the runs
        offered = {**self._blank, "no": "no", "yes": "yes", both: "both"}
        self.choices = [*offered.items(), *((one, one) for one in value if one not in offered)]
        return super().optgroups(name, value, attrs)

    def format_value(self, value: Any) -> list[str]:
        return [", ".join(chosen(value)).lower()]


class ParameterField(forms.Field):
    def __init__(self, parameter: Parameter, uploads: QuerySet[Upload]) -> None:
        unit = f" ({parameter.unit})" if parameter.unit else ""
        super().__init__(
            label=parameter.label + unit,
            initial=inputs.as_typed(parameter),
            help_text=parameter.help,
            required=False,
            widget=_widget(parameter),
        )
        self.parameter, self._uploads = parameter, uploads
        self.is_wide = parameter.type not in SWEPT or len("".join(parameter.choices)) > 16
        self.takes_file = parameter.type in ("script", "yaml", "folder")
        self.upload: Upload | None = None

    def to_python(self, value: Any) -> Any:
        try:
            read = inputs.read(self.parameter, value or "")
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
        if self.parameter.type == "folder" and value:
            is_id = value.isdecimal() and len(value) < 18
            self.upload = self._uploads.filter(pk=value).first() if is_id else None
            if self.upload is None:
                raise forms.ValidationError("Those files are no longer here. Choose them again.")
        return read


def _widget(parameter: Parameter) -> forms.Widget:
    if parameter.type == "flag":
        return FlagSelect(can_be_blank=bool(parameter.optional or parameter.auto))
    if parameter.type == "choice":
        return CommaSeparatedCheckboxes(choices=[(one, one) for one in parameter.choices])
    if parameter.type == "folder":
        return forms.HiddenInput()
    attributes = {"placeholder": parameter.blank, "spellcheck": "false"}
    if parameter.type in NUMERIC:
        return forms.TextInput(attributes)
    rows = {"yaml": 14, "script": 4, "variables": 2, "figures": 2}.get(parameter.type, 1)
    return forms.Textarea({**attributes, "rows": rows, "cols": 20, "wrap": "off"})


def targets_field(figures: Mapping[str, Figure]) -> forms.CharField:
    attributes = {"rows": 2, "cols": 20, "wrap": "off", "spellcheck": "false"}
    field = forms.CharField(
        label="Targets",
        required=False,
        max_length=targets.MAX_TARGETS * targets.MAX_LINE,
        help_text=f"What counts as good, one per line, like: {targets.example(figures)}",
        widget=forms.Textarea(attributes),
    )
    field.is_wide = True  # type: ignore[attr-defined]
    return field


def count_field(least: int, most: int, **kwargs: Any) -> forms.IntegerField:
    out_of_range = f"Use between {least:,} and {most:,}."
    return forms.IntegerField(
        min_value=least,
        max_value=most,
        error_messages={"min_value": out_of_range, "max_value": out_of_range},
        **kwargs,
    )
