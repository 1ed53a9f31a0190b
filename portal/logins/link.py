"""A personal instance is entered by a secret link, since all users of a machine share loopback."""

from django.conf import settings
from django.db import transaction
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from portal.logins import revoking
from portal.models import User
from portal.models.users import LINK
from queues.models import Role


def url(port: int) -> str:
    return f"http://127.0.0.1:{port}{reverse('login')}?token={settings.LOGIN_TOKEN}"


def owner() -> User:
    """Returns the one user of a personal instance.

    A new link ends the sessions and the API tokens that whoever had the old one could have made.
    """
    # This field says which link it was. The leading ! means that no password matches it.
    password = "!" + salted_hmac("login-token", settings.LOGIN_TOKEN).hexdigest()
    wanted = {"password": password, "role": Role.ADMIN}
    user, _ = User.objects.get_or_create(username=f"{LINK}:owner", defaults=wanted)
    if (user.password, user.role) != (password, Role.ADMIN):
        with transaction.atomic():
            if user.password != password:
                revoking.end_access(user, "new login link")
            user.password, user.role = password, Role.ADMIN
            user.save()
    return user


def is_right(typed: str) -> bool:
    """Checks a token. People paste the whole link, and terminals break it across lines."""
    token = "".join(typed.split()).rpartition("token=")[2]
    return constant_time_compare(token, settings.LOGIN_TOKEN)
