from django.conf import settings
from django.contrib.auth.base_user import BaseUserManager
from django.db import models
from django.utils.crypto import salted_hmac

from queues.models import Person

LINK = "link"  # the one way to log in to a personal instance


class User(Person):
    """A user can log in. `queues.access.identities` decides who they are on a cluster."""

    USERNAME_FIELD = "username"

    # This is LOGIN:NAME, so the same name under two logins is two people.
    username = models.CharField("login", max_length=300, unique=True)
    subject = models.CharField(
        "provider id",
        max_length=500,
        blank=True,
        help_text="Clear it if the provider has renamed them, or given their name to another. "
        "That ends their sessions and tokens.",
    )
    is_active = models.BooleanField(
        "may log in",
        default=True,
        help_text="Disabling it ends their sessions and tokens for good, and pauses their sweeps.",
    )
    session_salt = models.TextField(blank=True, editable=False)  # a new one ends all sessions

    objects = BaseUserManager["User"]()

    @property
    def login(self) -> str:
        return self.username.partition(":")[0]

    @property
    def name(self) -> str:
        return self.username.partition(":")[2]

    @property
    def login_type(self) -> str:
        """Returns the type of a site's login, such as ldap. It is blank in personal mode."""
        login = settings.SITE.logins.get(self.login)
        return login.type if login else ""

    @property
    def has_login_method(self) -> bool:
        """Says whether the configuration still has the login that they came by."""
        return self.login in ((LINK,) if settings.PERSONAL else settings.SITE.logins)

    def get_session_auth_hash(self) -> str:
        """Adds the session salt to Django's own hash, which depends on the password alone."""
        purpose = "django.contrib.auth.models.AbstractBaseUser.get_session_auth_hash"
        return salted_hmac(
            purpose, self.password + self.session_salt, algorithm="sha256"
        ).hexdigest()

    # Django's admin needs the following.

    @property
    def is_staff(self) -> bool:
        return self.may_administer

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.may_administer

    def has_module_perms(self, app_label: str) -> bool:
        return self.may_administer
