"""These functions serve forms whose fields are sent with the values that they first showed."""

from collections.abc import Collection, Mapping
from urllib.parse import urlencode

from django import forms
from django.http import QueryDict

from queues.text_files import plain_lines


def refuse_conflicts(form: forms.Form, but: Collection[str] = ()) -> None:
    """Adds an error to each edited field whose value was changed elsewhere meanwhile.

    The form then carries the present value, so that sending it again goes through.
    """
    data = QueryDict(mutable=True)
    data.update(form.data)
    for name in (one for one in form.changed_data if one not in but):
        field = form[name]
        shown = data.get(field.html_initial_name)
        if shown is None or not field.field.has_changed(field.initial, plain_lines(str(shown))):
            continue
        choices = dict(getattr(field.field, "choices", ()))
        now = choices.get(field.initial or "", field.initial) or "blank"
        form.add_error(name, f"It was changed to “{now}” meanwhile. Check this, and send it again.")
        data[field.html_initial_name] = str(field.initial or "")
    form.data = data


def edits(form: forms.Form, **more: str) -> str:
    """Returns what was typed into the edited fields, as a query string."""
    return urlencode({name: form.data.get(name, "") for name in form.changed_data} | more)


def with_edits(form: forms.Form, typed: Mapping[str, object]) -> QueryDict:
    """Returns the data that an unbound form would send once these edits were made in it."""
    data = QueryDict(mutable=True)
    for field in form:
        data[field.html_initial_name] = shown = str(field.initial or "")
        data[field.name] = str(typed.get(field.name, shown))
    return data
