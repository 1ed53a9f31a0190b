"""Personal tokens let programs use the API and read the metrics."""

import hashlib
import re
import secrets
from datetime import timedelta

from django import forms
from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from portal.logins import link, people, unix_users
from portal.models import Token, User
from queues.access import audit, keys

MAX_DAYS, MAX_TOKENS = 366, 50


class TokenForm(forms.Form):
    name = forms.CharField(label="What it is for", max_length=100)
    scope = forms.ChoiceField(label="Scope", initial=Token.Scope.READ)
    days = forms.IntegerField(label="Days it lasts", min_value=1, max_value=MAX_DAYS, initial=90)
    # It is new each time that the form is shown, which tells a reload from a second request.
    key = forms.CharField(widget=forms.HiddenInput, required=False, initial=secrets.token_hex)

    def __init__(self, owner: User, typed: dict[str, object] | None) -> None:
        super().__init__(typed, label_suffix="")
        self._owner = owner
        allowed = {"read": True, "write": owner.may_change, "metrics": owner.sees_all}
        scope: forms.ChoiceField = self.fields["scope"]  # type: ignore[assignment]
        scope.choices = [pair for pair in Token.Scope.choices if allowed[pair[0]]]
        scope.error_messages["invalid_choice"] = f"The role {owner.role} cannot have that scope."

    def clean_name(self) -> str:
        if self._owner.tokens.count() >= MAX_TOKENS:
            raise forms.ValidationError(f"There are {MAX_TOKENS} tokens already. Revoke one.")
        return " ".join(self.cleaned_data["name"].split())

    def save_once(self, request: HttpRequest) -> str:
        """Returns "" if this very form has made its token already."""
        try:
            with transaction.atomic():
                return self.save(self._owner, request, _digest(repr(self.cleaned_data)))
        except IntegrityError:
            return ""

    def save(
        self, actor: User | str, request: HttpRequest | None = None, form_key: str = ""
    ) -> str:
        """Returns the secret, which nothing keeps."""
        secret, read = f"nodeglass_{secrets.token_urlsafe(32)}", self.cleaned_data
        self._owner.tokens.create(
            name=read["name"],
            scope=read["scope"],
            digest=_digest(secret),
            form_key=form_key,
            expires_at=timezone.now() + timedelta(days=read["days"]),
        )
        detail = f"{read['name']}: {read['scope']}, {read['days']} days"
        audit.note(actor, "make token", self._owner, detail, request=request)
        return secret


def _digest(secret: str) -> str:
    """Hashes a secret without stretching, which 256 random bits do not need."""
    return hashlib.sha256(secret.encode()).hexdigest()


def find_by_id(tokens: QuerySet[Token], typed: str) -> Token | None:
    is_a_number = re.fullmatch("[0-9]{1,18}", typed.strip())
    return tokens.filter(pk=int(typed)).first() if is_a_number else None


def wants_token_auth(request: HttpRequest) -> bool:
    """Says whether to ask for a token. A browser may send its proxy's password as Basic."""
    scheme = request.headers.get("Authorization", "").strip().partition(" ")[0]
    return scheme.lower() not in ("", "basic", "negotiate") or not request.user.is_authenticated


def from_request(request: HttpRequest) -> Token:
    """Returns the valid token of the request's Authorization header, or raises Refused."""
    scheme, _, secret = request.headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() != "bearer" or not (secret := secret.strip()):
        raise people.Refused("Send a token from your profile page: Authorization: Bearer TOKEN")
    if settings.PERSONAL and constant_time_compare(secret, settings.LOGIN_TOKEN):
        return Token(owner=link.owner(), scope=Token.Scope.WRITE)
    token = Token.objects.select_related("owner").filter(digest=_digest(secret)).first()
    if token is None:
        raise people.Refused("This token is not known. It may have been revoked.")
    if token.has_expired:
        raise people.Refused(f"This token expired on {token.expires_at:%Y-%m-%d}. Make a new one.")
    if not token.owner.is_active or not token.owner.has_login_method:
        raise people.Refused("The login that this token belongs to has been disabled.")
    now = timezone.now()
    if token.used_at is None or now - token.used_at > timedelta(minutes=1):
        Token.objects.filter(pk=token.pk).update(used_at=now)
        unix_users.link(token.owner)  # They may never have logged in.
    if request.method == "POST":
        keys.allow_retry(token.owner)
    return token
