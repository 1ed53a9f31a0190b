"""LDAP and Active Directory: find the person, then bind as them."""

import logging
import ssl
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import ldap3
from ldap3.core.exceptions import LDAPException, LDAPInvalidCredentialsResult, LDAPSASLPrepError
from ldap3.utils.conv import escape_filter_chars

from portal.config.site import LOOPBACK, Login
from portal.logins.people import Refused

logger = logging.getLogger(__name__)

_TIMEOUT_S = 10


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    subject: str
    groups: list[str]


def check(login: Login, name: str, password: str) -> Entry | None:
    """None for a wrong name or password."""
    try:
        with _bound(login, login.options["bind_dn"], login.secret) as service:
            found = _find(service, login, name)
        if found is None:
            return None
        try:
            _bound(login, found[0], password).unbind()
        except (LDAPInvalidCredentialsResult, LDAPSASLPrepError):
            return None
    except LDAPException as error:
        logger.error("The directory of the login %s failed: %s", login.name, error)
        raise Refused(f"{login.label} cannot be reached just now. Try again later.") from error
    return found[1]


def _bound(login: Login, dn: str, password: str) -> Any:
    parts, ca_file = urlsplit(login.options["url"]), login.options["ca_file"] or None
    tls = ldap3.Tls(validate=ssl.CERT_REQUIRED, ca_certs_file=ca_file)
    server = ldap3.Server(
        parts.hostname,
        parts.port,
        use_ssl=parts.scheme == "ldaps",
        tls=tls,
        get_info=ldap3.NONE,
        connect_timeout=_TIMEOUT_S,
    )
    needs_start_tls = parts.scheme == "ldap" and (parts.hostname not in LOOPBACK or ca_file)
    return ldap3.Connection(
        server,
        dn or None,
        password.encode() or None,
        auto_bind=ldap3.AUTO_BIND_TLS_BEFORE_BIND if needs_start_tls else ldap3.AUTO_BIND_NO_TLS,
        auto_referrals=False,  # which would send the password to another server
        raise_exceptions=True,
        read_only=True,
        receive_timeout=_TIMEOUT_S,
    )


def _search(connection: Any, base: str, query: str, attributes: list[str]) -> list[Any]:
    connection.search(base, query, attributes=attributes)
    return [row for row in connection.response if row["type"] == "searchResEntry"]


def _find(connection: Any, login: Login, name: str) -> tuple[str, Entry] | None:
    options = login.options
    attribute = options["name_attribute"]
    query = f"(&{options['filter']}({attribute}={escape_filter_chars(name)}))"
    wanted = [attribute, "memberOf", "entryUUID", "objectGUID"]
    rows = _search(connection, options["base"], query, wanted)
    if len(rows) != 1:
        return None
    dn, values = rows[0]["dn"], rows[0]["raw_attributes"]
    if name not in (value.decode().lower() for value in values.get(attribute, ())):
        return None
    groups = [value.decode() for value in values.get("memberOf", ())]
    if options["group_base"]:
        member = escape_filter_chars(dn)
        query = (
            f"(|(member={member})(uniqueMember={member})(memberUid={escape_filter_chars(name)}))"
        )
        groups += (row["dn"] for row in _search(connection, options["group_base"], query, []))
    ids = values.get("entryUUID") or values.get("objectGUID") or [dn.lower().encode()]
    return dn, Entry(name, ids[0].hex(), groups)
