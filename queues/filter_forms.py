"""A filter form keeps its state in the page's address. A blank value is always the default."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from html import escape
from typing import Any, cast

from django import forms
from django.forms.utils import flatatt
from django.utils import timezone
from django.utils.safestring import SafeString

from queues import moments


class _Select(forms.Select):
    """This widget skips Django's template for each option, which took a third of a page's time."""

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        choices: Any = self.choices
        chosen = {value or "": " selected"}
        options = "".join(
            f'<option value="{escape(key)}"{chosen.get(key, "")}>{escape(label)}</option>'
            for key, label in choices
        )
        attributes = flatatt({"name": name, **self.build_attrs(self.attrs, attrs)})
        return SafeString(f"<select{attributes}>{options}</select>")


class _SearchInput(forms.SearchInput):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        named = {"type": self.input_type, "name": name, "value": self.format_value(value)}
        return SafeString(f"<input{flatatt(named | self.build_attrs(self.attrs, attrs))}>")


class _HiddenInput(_SearchInput):
    input_type = "hidden"


class Choice(forms.ChoiceField):
    """This field reads any letter case. A choice without a label is an alias of the default."""

    widget, hidden_widget = _Select, _HiddenInput
    default_error_messages = {"invalid_choice": "There is no “%(value)s” to choose here."}

    def __init__(self, blank: str, options: Mapping[str, str] | None = None, **more: Any) -> None:
        super().__init__(**{"required": False, **more})
        self._blank = blank
        self.widget.attrs["aria-label"] = self.label
        self.offer(options or {})

    def __deepcopy__(self, memo: dict[int, Any]) -> "Choice":
        """Shares the choices between forms, which is safe because `offer` replaces them."""
        return forms.Field.__deepcopy__(self, memo)

    def offer(self, options: Mapping[str, str]) -> None:
        self._options = options
        self.choices = [("", self._blank), *(pair for pair in options.items() if pair[1])]

    def prepare_value(self, value: Any) -> str:
        typed = str(value or "").strip()
        alike = (name for name in self._options if name.lower() == typed.lower())
        name = typed if typed in self._options else next(alike, typed)
        return "" if self._options.get(name) == "" else name

    def to_python(self, value: Any) -> str:
        return self.prepare_value(value)


class Text(forms.CharField):
    hidden_widget = _HiddenInput

    def __init__(self, label: str, max_length: int = 200, example: str = "") -> None:
        attributes = {"aria-label": label, "placeholder": example or label, "autocomplete": "off"}
        super().__init__(
            label=label, max_length=max_length, required=False, widget=_SearchInput(attributes)
        )


class Moment(Text):
    """This field reads a time in the viewer's zone, unless the text has an offset.

    A day without a time means its beginning, or with `is_end` its last second.
    """

    def __init__(
        self, label: str, example: str = "", *, is_ahead: bool = False, is_end: bool = False
    ) -> None:
        super().__init__(label, example=example)
        self._is_ahead, self._is_end = is_ahead, is_end

    def clean(self, value: Any) -> Any:
        if not (text := super().clean(value)):
            return None
        if self._is_end and moments.is_a_day(text):
            text += " 23:59:59"
        try:
            return moments.read(text, timezone.localtime(), is_ahead=self._is_ahead)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error

    @staticmethod
    def write(moment: datetime | None) -> str:
        """Writes a time as this field would read it. It has an offset only if it needs one."""
        if moment is None:
            return ""
        local = timezone.localtime(moment)
        is_clear = local.replace(fold=0).utcoffset() == local.replace(fold=1).utcoffset()
        shown = local.replace(tzinfo=None) if is_clear else local
        return shown.isoformat(" ", "seconds" if local.second else "minutes")


class FilterForm(forms.Form):
    def offer(self, field: str, names: Iterable[str]) -> None:
        cast(Choice, self.fields[field]).offer({name: name for name in names})

    def withdraw(self, field: str, option: str) -> None:
        """Takes an option out of a field's menu. An address may still ask for it."""
        menu = self.fields[field].widget
        menu.choices = [pair for pair in menu.choices if pair[0] != option]

    def chosen(self, field: str) -> Any:
        """Returns the field's cleaned value, or "" if it is blank or invalid."""
        self.is_valid()
        return self.cleaned_data.get(field) or ""


def node_matcher(patterns: Collection[str]) -> Callable[[str], bool]:
    """Returns a test of node names against lower-case patterns. A final * matches any ending."""
    prefixes = tuple(pattern[:-1] for pattern in patterns if pattern.endswith("*"))
    return lambda name: name.lower() in patterns or name.lower().startswith(prefixes)
