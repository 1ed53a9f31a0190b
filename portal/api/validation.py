"""These helpers check the parameters of the API's operations and paginate their answers."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Generic, TypeVar

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest
from pydantic import BaseModel, Field

from queues.schema.fields import Json
from queues.web.views.pages import page

Item = TypeVar("Item")
Operation = TypeVar("Operation", bound=Callable[..., Any])

Id = Annotated[int, Field(ge=0, lt=10**18)]


class Invalid(Exception):
    """This error becomes a 422. Its messages are by field, with "" for the whole request."""

    def __init__(self, errors: Mapping[str, Sequence[object]]) -> None:
        self.errors = {
            "" if name == "__all__" else name: [str(text)[:1000] for text in texts]
            for name, texts in errors.items()
        }


class Problem(BaseModel):
    detail: str
    errors: dict[str, list[str]] = Field(description="By field; blank for the whole request")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    count: int | None = Field(description="On all pages; null for a long list of jobs")
    next: str | None = Field(description="The address of the next page")


class Paging(BaseModel):
    page: int = Field(1, ge=1, le=10**6)
    per_page: int = Field(100, ge=1, le=1000)


def responses(schema: Any, *statuses: int, good: Iterable[int] = (200,)) -> dict[int, Any]:
    """Returns an operation's schemas by status, with the errors that every operation can give."""
    problems = dict.fromkeys((401, 403, 404, 422, *statuses), Problem)
    return dict.fromkeys(good, schema) | problems | {414: None}  # gunicorn sends 414 itself


def read_only(*parameters: str) -> Callable[[Operation], Any]:
    """Makes a GET operation that takes these parameters and reads one state of the database."""
    return lambda operation: page(query_parameters(*parameters)(operation))


def query_parameters(*parameters: str) -> Callable[[Operation], Any]:
    """Refuses any other query parameter, since a misspelt one would be ignored silently."""

    def decorate(operation: Operation) -> Any:
        @functools.wraps(operation)
        def wrapper(request: HttpRequest, /, **arguments: Any) -> Any:
            known = (*parameters, *(Paging.model_fields if "paging" in arguments else ()))
            if unknown := sorted(request.GET.keys() - known):
                fix = f"Use: {', '.join(known)}." if known else "This takes none."
                raise Invalid({unknown[0][:100]: [f"There is no such parameter. {fix}"]})
            for name in (name for name, values in request.GET.lists() if len(values) > 1):
                raise Invalid({name: ["It is given twice. Give it once."]})
            return operation(request, **arguments)

        return wrapper

    return decorate


def form_parameters(form: type[forms.Form], **about: str) -> dict[str, Any]:
    """Describes these fields of a page's form in OpenAPI. The form itself reads their values."""
    entries = []
    for name, text in about.items():
        choices = [key for key, _ in getattr(form.base_fields[name], "choices", ())]
        schema = {"type": "string"} | ({"enum": choices} if choices[1:] else {})
        entries.append({"in": "query", "name": name, "description": text, "schema": schema})
    return {"parameters": entries}


def validate(form: forms.Form) -> None:
    if form.errors:
        raise Invalid(form.errors)


def paginate(
    request: HttpRequest,
    paging: Paging,
    rows: Sequence[Any] | QuerySet[Any],
    describe: Callable[[Any], Json],
) -> Json:
    count = rows.count() if isinstance(rows, QuerySet) else len(rows)
    end = paging.page * paging.per_page
    items = [describe(row) for row in rows[end - paging.per_page : end]]
    return {"items": items, "count": count, "next": next_page_url(request, paging, end < count)}


def next_page_url(request: HttpRequest, paging: Paging, has_more: bool) -> str | None:
    query = request.GET.copy()
    query["page"] = str(paging.page + 1)
    return request.build_absolute_uri(f"?{query.urlencode()}") if has_more else None
