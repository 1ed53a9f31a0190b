"""A draft keeps what was typed in a form at an address, since no browser may store it."""

import re
import secrets
from collections.abc import Mapping

from django.http import HttpRequest, QueryDict

from launcher.models import Draft
from queues.web.views.pages import person

_NOT_TYPED = ("csrfmiddlewaretoken", "token", "action", "again", "draft-key", "shown-plan")


def typed_in(query: QueryDict) -> dict[str, str]:
    """Returns a form's values. Ticked boxes become a list, as it would be typed."""
    joined = {name: ", ".join(filter(None, values)) for name, values in query.lists()}
    return {name: text.replace("\0", "").replace("\r\n", "\n") for name, text in joined.items()}


def action_of(request: HttpRequest) -> str:
    """Returns the value of the button that was pressed.

    htmx adds the focused button's value to a form's own requests, which only ask for a preview.
    """
    is_preview = request.headers.get("HX-Trigger") in ("sweep-form", "script-form")
    return "" if is_preview else request.POST.get("action", "")


def key_of(typed: Mapping[str, str]) -> str:
    key = typed.get("draft-key", "")
    return key if re.fullmatch(r"[0-9a-f]{16}", key) else secrets.token_hex(8)


def load(request: HttpRequest, key: str) -> dict[str, str] | None:
    me = person(request)
    draft = Draft.objects.filter(owner_id=me.pk, key=key).first() if me.may_change else None
    return draft.typed if draft else None


def save(request: HttpRequest, key: str, typed: Mapping[str, str]) -> str:
    """Returns the address that shows it."""
    kept = {_storable(name): _storable(typed[name]) for name in typed if name not in _NOT_TYPED}
    Draft.objects.update_or_create(owner_id=person(request).pk, key=key, defaults={"typed": kept})
    return f"{request.path}?draft-key={key}"


def _storable(text: str) -> str:
    """PostgreSQL's JSON can hold neither a null character nor half of a Unicode character."""
    return re.sub("[\0\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", text)
