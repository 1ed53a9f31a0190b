"""The secret link. Loopback alone is no protection: on a login node it is open to all its users."""

from django.conf import settings
from django.urls import reverse
from django.utils.crypto import constant_time_compare, salted_hmac

from portal.models import User
from portal.models.users import LINK
from queues.models import Role


def url(port: int) -> str:
    return f"http://127.0.0.1:{port}{reverse('login')}?token={settings.LOGIN_TOKEN}"


def owner() -> User:
    """The one user of a personal instance. A new token ends the sessions that the old one began."""
    # Sessions are tied to this field, and the leading ! means that no password matches it.
    password = "!" + salted_hmac("login-token", settings.LOGIN_TOKEN).hexdigest()
    user, _ = User.objects.update_or_create(
        username=f"{LINK}:owner", defaults={"password": password, "role": Role.ADMIN}
    )
    return user


def is_right(typed: str) -> bool:
    """People paste the whole link, and terminals break it across lines."""
    token = "".join(typed.split()).rpartition("token=")[2]
    return constant_time_compare(token, settings.LOGIN_TOKEN)
