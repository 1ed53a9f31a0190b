"""This module reads the [site] and [logins.NAME] sections."""

import importlib.util
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from portal.config.tables import Table, split_url
from queues.scheduler.records import PRIVATE_KINDS

LOOPBACK = ("localhost", "127.0.0.1", "::1")

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_COMMON = ("type", "label", "admin_groups", "support_groups")
# Each type of login has keys that it needs, and optional ones with their defaults.
_KEYS: dict[str, tuple[tuple[str, ...], dict[str, str]]] = {
    "local": ((), {}),
    "header": (("header",), {"groups_header": "", "secret_file": ""}),
    "oidc": (
        ("issuer", "client_id", "secret_file", "name_claim"),
        {"groups_claim": "groups", "scopes": "openid profile email"},
    ),
    "ldap": (
        ("url", "base"),
        {"name_attribute": "uid", "filter": "(objectClass=*)", "group_base": ""}
        | {"bind_dn": "", "secret_file": "", "ca_file": ""},
    ),
}


@dataclass(frozen=True)
class Login:
    """A login is one configured way to log in, such as a directory or local accounts."""

    name: str
    type: str
    label: str
    options: Mapping[str, str] = field(default_factory=dict)
    secret: str = field(default="", repr=False)
    admin_groups: tuple[str, ...] = ()
    support_groups: tuple[str, ...] = ()

    @property
    def decides_roles(self) -> bool:
        return bool(self.admin_groups or self.support_groups)


@dataclass(frozen=True)
class Site:
    origin: str = ""  # the scheme, host and port of its public address
    prefix: str = ""  # the path that it is served under, with no slash at the end
    trusted_proxies: tuple[Network, ...] = ()
    private_data: tuple[str, ...] = ()
    min_uid: int = 1000
    logins: Mapping[str, Login] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return self.origin + self.prefix


def parse(root: Table, *, personal: bool) -> Site:
    table, sections = root.table("site"), root.tables("logins", "campus")
    if personal:
        for key in ("site", "logins"):
            if root.has(key):
                root.fail(key, 'has no use in personal mode. Add mode = "site" at the top.')
        return Site()
    table.allow(("url", "trusted_proxies", "private_data", "min_uid"))
    logins = {name: _login(root, name, section) for name, section in sections.items()}
    proxies, (origin, prefix) = _networks(table), _url(table)
    if not proxies and (
        origin.startswith("https") or any(one.type == "header" for one in logins.values())
    ):
        table.fail("trusted_proxies", 'must name your reverse proxy, like ["127.0.0.1"].')
    for kind in ("local", "header"):
        if sum(one.type == kind for one in logins.values()) > 1:
            root.fail("logins", f'has two sections of type "{kind}". Remove one.')
    return Site(
        origin=origin,
        prefix=prefix,
        trusted_proxies=proxies,
        private_data=table.choices("private_data", PRIVATE_KINDS),
        min_uid=table.whole_number("min_uid", least=1) or Site.min_uid,
        logins=logins or {"local": Login("local", "local", "Local account")},
    )


def _address(table: Table, key: str, secure: str, plain: str) -> str:
    text = table.text(key) or ""
    parts = split_url(text)
    if not parts or not parts.hostname or parts.scheme not in (secure, plain):
        table.fail(key, f"must be a URL like {secure}://name.example.org.")
    if parts.scheme == "http" and parts.hostname not in LOOPBACK:
        table.fail(key, "would send logins unencrypted. Use https.")
    return text


def _url(table: Table) -> tuple[str, str]:
    if not table.has("url"):
        return "", ""
    parts = urlsplit(_address(table, "url", "https", "http"))
    prefix = parts.path.rstrip("/")
    if not re.fullmatch(r"(/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)*", prefix):
        table.fail("url", "may have only letters, digits, - . _ and ~ in its path.")
    if parts.query or parts.fragment or parts.username:
        table.fail("url", "must end after the host, the port and the path.")
    return f"{parts.scheme}://{parts.netloc.lower()}", prefix


def _networks(table: Table) -> tuple[Network, ...]:
    try:
        networks = tuple(
            ipaddress.ip_network(text, False) for text in table.texts("trusted_proxies")
        )
    except ValueError as error:
        table.fail("trusted_proxies", f"must hold addresses or networks: {error}.")
    if any(not network.prefixlen for network in networks):
        table.fail("trusted_proxies", "would trust everyone. Name your reverse proxy alone.")
    return networks


def _login(root: Table, name: str, table: Table) -> Login:
    if not re.fullmatch(r"[a-z0-9_-]{1,30}", name) or name == "link":
        root.fail(f"logins.{name}", "needs another name: up to 30 small letters, digits, - or _.")
    kind = table.choice("type", _KEYS) or table.fail(
        "type", f"is missing. Use one of: {', '.join(_KEYS)}."
    )
    needed, defaults = _KEYS[kind]
    table.allow((*(_COMMON[:2] if kind == "local" else _COMMON), *needed, *defaults))
    options = {key: table.text(key) or default for key, default in defaults.items()}
    options |= {key: table.text(key) or table.fail(key, f"is needed for {kind}.") for key in needed}
    if kind == "oidc":
        options["issuer"] = _address(table, "issuer", "https", "http").rstrip("/")
    if kind == "ldap":
        _check_ldap(table, options)
    for key in ("header", "groups_header"):
        if "_" in options.get(key, ""):
            table.fail(key, "has a _, and the web server drops such headers. Name it like X-User.")
    return Login(
        name,
        kind,
        table.text("label") or ("Local account" if kind == "local" else name.capitalize()),
        options,
        table.secret("secret_file"),
        table.texts("admin_groups"),
        table.texts("support_groups"),
    )


def _check_ldap(table: Table, options: dict[str, str]) -> None:
    if not importlib.util.find_spec("ldap3"):
        table.fail("type", "needs the LDAP library: pip install '.[ldap]'")
    _address(table, "url", "ldaps", "ldap")
    if bool(options["bind_dn"]) != bool(options["secret_file"]):
        table.fail("bind_dn", "and secret_file go together. Set both, or neither.")
    if not re.fullmatch(r"\(.*\)", options["filter"]):
        table.fail("filter", "must stand in parentheses, like (objectClass=person).")
    options["ca_file"] = table.local_path("ca_file") or ""
