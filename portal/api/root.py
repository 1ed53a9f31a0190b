"""This module sets up the API's authentication, error responses and routes."""

import functools
import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec
from csp.decorators import csp_update
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import SuspiciousOperation
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.urls import URLPattern, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.openapi.docs import DocsBase
from ninja.renderers import BaseRenderer
from ninja.security import HttpBearer

from portal.api import checks, clusters, jobs, scripts, submitting, will_run
from portal.api.validation import Invalid
from portal.logins import people, tokens
from portal.models import Token

_DESCRIPTION = """\
Make a token on your profile page, and send it as `Authorization: Bearer TOKEN`. A browser that has
logged in can read without one. Fields may be added; none is removed or changes its meaning. What is
unknown or absent is `null`, a limit that is not set is `"unlimited"`, and times are in UTC."""
_NO_SUCH_KEY = (
    "There is no such key. A template's own go under parameters, and the others are: "
    + ", ".join(name for name in submitting.SweepRequest.model_fields if name != "parameters")
)


class PersonalToken(HttpBearer):
    def __call__(self, request: HttpRequest) -> Any:
        return self.authenticate(request, request.headers.get(self.header, ""))

    def authenticate(self, request: HttpRequest, token: str) -> Any:
        only_reads = request.method == "GET"
        if only_reads and not tokens.wants_token_auth(request):
            return request.user
        try:
            found = tokens.from_request(request)
        except people.Refused as refusal:
            raise HttpError(401, str(refusal)) from refusal
        if found.scope == Token.Scope.METRICS:
            raise HttpError(403, "This token is for the metrics alone.")
        if not only_reads and (found.scope != Token.Scope.WRITE or not found.owner.may_change):
            raise HttpError(403, "This token may only read. Changes need the scope write.")
        request.user = found.owner
        return found.owner


class MsgspecRenderer(BaseRenderer):
    media_type = "application/json"

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> bytes:
        return msgspec.json.encode(data)


class LocalSwagger(DocsBase):
    """This page of Swagger UI takes neither its files nor its validator from the internet."""

    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        options = {"layout": "BaseLayout", "deepLinking": True, "validatorUrl": None}
        text = json.dumps({**options, "url": self.get_openapi_url(api, kwargs)})
        return render(request, "ninja/swagger.html", {"api": api, "swagger_settings": text})


api = NinjaAPI(
    title="Nodeglass",
    version="1",
    description=_DESCRIPTION,
    urls_namespace="api",
    auth=PersonalToken(),
    renderer=MsgspecRenderer(),
    docs=LocalSwagger(),
)
# `submitting` adds to the router of `benchmarks`.
for part in (checks, clusters, jobs, scripts, submitting, will_run):
    api.add_router("", part.router)


def _problem(status: int, detail: str, errors: dict[str, list[str]] | None = None) -> HttpResponse:
    response = JsonResponse({"detail": detail, "errors": errors or {}}, status=status)
    if status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(HttpError)
def _refused(request: HttpRequest, error: HttpError) -> HttpResponse:
    if error.status_code == 400 and isinstance(error.__cause__, ValueError):
        return _problem(400, f"The body is not JSON: {error.__cause__}.")
    return _problem(error.status_code, error.message)


@api.exception_handler(Http404)
def _missing(request: HttpRequest, error: Exception | None = None) -> HttpResponse:
    return _problem(404, "There is no such thing, or it is not open to you.")


@api.exception_handler(SuspiciousOperation)
def _too_large(request: HttpRequest, error: Exception) -> HttpResponse:
    return _problem(400, f"The request is too large: {error}")


@api.exception_handler(Invalid)
def _invalid(request: HttpRequest, error: Invalid) -> HttpResponse:
    lines = (f"{name}: {text}" for name, texts in error.errors.items() for text in texts)
    return _problem(422, " ".join(line.removeprefix(": ") for line in lines), error.errors)


@api.exception_handler(ValidationError)
def _malformed(request: HttpRequest, error: ValidationError) -> HttpResponse:
    """Joins pydantic's errors by field, since a value of several types fails once for each."""
    found: dict[str, list[str]] = defaultdict(list)
    for one in error.errors:
        where = one["loc"][2:] if one["loc"][0] == "body" else one["loc"][-1:]
        name = ".".join(map(str, where[: 2 if {"parameters", "options"} & {*where[:1]} else 1]))
        found[name].append(
            _no_such_key(request) if one["type"] == "extra_forbidden" else one["msg"]
        )
    errors = {
        name: [" or ".join(dict.fromkeys(texts)).replace(" or Input should be", " or") + "."]
        for name, texts in found.items()
    }
    return _invalid(request, Invalid(errors))


def _no_such_key(request: HttpRequest) -> str:
    if "/clusters/" not in request.path_info:
        return _NO_SUCH_KEY
    body = scripts.JobRequest if request.path_info.endswith("/jobs") else will_run.Script
    return f"There is no such key. Use: {', '.join(body.model_fields)}."


def _with_json_405(view: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(view)
    def wrapper(request: HttpRequest, /, **arguments: Any) -> Any:
        if (response := view(request, **arguments)).status_code != 405:
            return response
        problem = _problem(405, f"This route takes only {response['Allow']}.")
        problem["Allow"] = response["Allow"]
        return problem

    return wrapper


def _routes() -> tuple[list[Any], str, str]:
    """Exempts the operations, which check tokens themselves, from the login that pages need."""
    patterns, app, namespace = api.urls
    for one in patterns:
        assert isinstance(one, URLPattern)
        if one.name == "openapi-view":
            one.callback = csp_update({"img-src": ["data:"]})(one.callback)
        elif one.name != "api-root":
            one.callback = login_not_required(_with_json_405(one.callback))
    unknown = re_path(r"^.", login_not_required(csrf_exempt(_missing)), name="unknown")
    return [*patterns, unknown], app, namespace


routes = _routes()
