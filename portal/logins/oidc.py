"""allauth runs the OpenID Connect protocol, and this module decides who the person is."""

import logging
from collections.abc import Mapping
from typing import Any, NoReturn

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect import views as protocol
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from requests import RequestException

from portal.config.site import Login
from portal.logins import people, views
from portal.models import User

logger = logging.getLogger(__name__)

_GOOGLE = "https://accounts.google.com"


def _handling_errors(view: Any) -> Any:
    @login_not_required
    def wrapper(request: HttpRequest, provider_id: str) -> HttpResponse:
        try:
            response: HttpResponse = view(request, provider_id)
        except ImmediateHttpResponse as answer:
            response = answer.response
        except RequestException as error:
            logger.error("The provider of the login %s failed: %s", provider_id, error)
            return views.refuse(request, "The login service cannot be reached. Try again later.")
        return response

    return wrapper


class _Protocol(protocol.OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    def get_access_token_data(
        self, request: HttpRequest, app: Any, client: Any, **options: Any
    ) -> Any:
        """Sends the client's secret the other way if the provider refuses the first.

        A provider may take it only in a header or only in the form, as the client was registered,
        and does not publish which.
        """
        try:
            return super().get_access_token_data(request, app, client, **options)
        except OAuth2Error as error:
            if "invalid_client" not in str(error):
                raise
        client.basic_auth = not client.basic_auth
        return super().get_access_token_data(request, app, client, **options)


def _callback(request: HttpRequest, provider_id: str) -> Any:
    login = settings.SITE.logins.get(provider_id)
    if login is None or login.type != "oidc":
        raise Http404
    return OAuth2CallbackView.adapter_view(_Protocol(request, provider_id))(request)


start, callback = _handling_errors(protocol.login), _handling_errors(_callback)


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def populate_user(self, request: HttpRequest, sociallogin: Any, data: Any) -> Any:
        return sociallogin.user

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> NoReturn:
        account = sociallogin.account
        claims = {
            **account.extra_data.get("userinfo", {}),
            **account.extra_data.get("id_token", {}),
        }
        try:
            if str(claims.get("sub")) != account.uid:
                raise people.Refused("The login service answered for two different people.")
            user = _admit(settings.SITE.logins[account.provider], account.uid, claims)
        except people.Refused as refusal:
            raise ImmediateHttpResponse(
                views.refuse(request, str(refusal), refusal.who or account.uid)
            ) from refusal
        people.log_in(request, user)
        raise ImmediateHttpResponse(redirect(views.safe_next(sociallogin.state.get("next") or "")))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, **details: Any
    ) -> NoReturn:
        logger.warning("A login by %s failed: %r", provider, details.get("exception"))
        message = "The login was cancelled, took too long, or was not accepted. Try again."
        raise ImmediateHttpResponse(views.refuse(request, message))


def _admit(login: Login, subject: str, claims: Mapping[str, Any]) -> User:
    claim = login.options["name_claim"]
    name, groups = claims.get(claim), claims.get(login.options["groups_claim"]) or []
    if not isinstance(name, str):
        raise people.Refused(f"{login.label} did not tell your {claim}.")
    if claim == "email" and not _vouches_for_email(claims):
        raise people.Refused(f"{login.label} has not verified your e-mail address.")
    if login.decides_roles and login.options["groups_claim"] in (claims.get("_claim_names") or ()):
        logger.warning("The login %s left out the groups of %r, as too many.", login.name, name)
    return people.admit(
        login, name, subject, map(str, groups if isinstance(groups, list) else [groups])
    )


def _vouches_for_email(claims: Mapping[str, Any]) -> bool:
    """Google also calls an address elsewhere verified, though it may have changed hands since."""
    is_elsewhere = not (claims.get("hd") or claims["email"].lower().endswith("@gmail.com"))
    if claims.get("iss") == _GOOGLE and is_elsewhere:
        return False
    return claims.get("email_verified") in (True, "true")
