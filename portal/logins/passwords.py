"""This backend checks the passwords of local accounts and LDAP. django-axes throttles both."""

from typing import Any

from django.conf import settings
from django.contrib.auth.backends import BaseBackend
from django.contrib.auth.hashers import make_password
from django.http import HttpRequest

from portal.logins import people
from portal.models import User


class PasswordBackend(BaseBackend):
    def authenticate(
        self, request: HttpRequest | None, username: str = "", password: str = "", **_: Any
    ) -> User | None:
        way, _colon, name = username.partition(":")
        login = settings.SITE.logins.get(way)
        # To a directory, an empty password is an anonymous login, which succeeds.
        if login is None or not password:
            return None
        if login.type == "ldap":
            from portal.logins import ldap  # Its library is optional.

            entry = ldap.check(login, name, password)
            return people.admit(login, entry.name, entry.subject, entry.groups) if entry else None
        user = User.objects.filter(username=username).first()
        if login.type != "local" or user is None:
            make_password(password)  # so that the time taken does not tell who exists
            return None
        if not user.check_password(password):
            return None
        if not user.is_active:
            raise people.Refused(people.DISABLED, user.username)
        return user

    def get_user(self, user_id: Any) -> User | None:
        return User.objects.filter(pk=user_id, is_active=True).first()
