"""This module reads the [notifications] section."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from portal.config.site import LOOPBACK
from portal.config.tables import Table

_PORTS = {"smtp": 25, "smtp+starttls": 587, "smtps": 465}
_ADDRESS = r"[\w.+=%'-]+@[\w-]+(\.[\w-]+)*"
_SENDER = re.compile(rf'{_ADDRESS}|("[^"\\]*" *|[^<>@,:;"\\\[\]]*)<{_ADDRESS}>')


@dataclass(frozen=True)
class Mail:
    scheme: str
    host: str
    port: int
    sender: str
    user: str = ""
    password: str = field(default="", repr=False)


@dataclass(frozen=True)
class Webhook:
    label: str
    url: str = field(repr=False)  # whoever has it can post
    is_for_admins: bool = False


@dataclass(frozen=True)
class Channels:
    mail: Mail | None = None
    webhooks: Mapping[str, Webhook] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.mail or self.webhooks)


def parse(root: Table) -> Channels:
    table = root.table("notifications")
    table.allow(("smtp", "sender", "password_file", "webhooks"))
    hooks = table.tables("webhooks", "chat")
    return Channels(_mail(table), {name: _webhook(name, one) for name, one in hooks.items()})


def _parts(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url)
        is_whole = (parts.hostname or "").encode("idna") and parts.port != 0
        return parts if is_whole and url.isprintable() and " " not in url else None
    except ValueError:  # a bad host or port
        return None


def _mail(table: Table) -> Mail | None:
    if not (url := table.text("smtp")):
        for key in filter(table.has, ("sender", "password_file")):
            table.fail(key, 'has no use without a server. Add smtp = "smtp://localhost".')
        return None
    parts = _parts(url)
    if not parts or not parts.hostname or parts.scheme not in _PORTS:
        table.fail("smtp", "must be a URL that starts with smtp://, smtp+starttls:// or smtps://.")
    if parts.password:
        table.fail("smtp", "holds a password. Put that in a file, and name it as password_file.")
    password = table.secret("password_file")
    if bool(password) != bool(parts.username):
        table.fail("password_file", "goes with a user in the URL, like smtps://user@host.")
    if not (password + unquote(parts.username or "")).isascii():
        table.fail("password_file", "and the user may hold only ASCII, for SMTP's login.")
    if password and parts.scheme == "smtp" and parts.hostname not in LOOPBACK:
        table.fail("smtp", "would send the password unencrypted. Use smtp+starttls or smtps.")
    sender = table.text("sender") or ""
    if not _SENDER.fullmatch(sender):
        like = '"hpc@example.org" or "Nodeglass <hpc@example.org>"'
        table.fail("sender", f"must be the one address that mail comes from, like {like}.")
    port = parts.port or _PORTS[parts.scheme]
    return Mail(parts.scheme, parts.hostname, port, sender, unquote(parts.username or ""), password)


def _webhook(name: str, table: Table) -> Webhook:
    table.allow(("url", "url_file", "label", "admins_only"))
    if table.has("url") == table.has("url_file"):
        table.fail("url", "or else url_file is needed. Set one of the two.")
    url = table.text("url") or table.secret("url_file")
    parts, key = _parts(url), "url" if table.has("url") else "url_file"
    if not parts or parts.scheme not in ("https", "http"):
        table.fail(key, "must give a URL like https://chat.example.org/hooks/....")
    if parts.scheme == "http" and parts.hostname not in LOOPBACK:
        table.fail(key, "would send messages unencrypted. Use https.")
    return Webhook(table.text("label") or name, url, table.flag("admins_only"))
