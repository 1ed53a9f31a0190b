"""This module checks a password in LDAP or Active Directory, by finding and binding as a person."""

import contextlib
import logging
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import ldap3
from ldap3.core import results
from ldap3.core.exceptions import LDAPBindError, LDAPException, LDAPOperationResult
from ldap3.utils.conv import escape_filter_chars

from portal.config.site import LOOPBACK, Login
from portal.logins.people import Refused

logger = logging.getLogger(__name__)

_TIMEOUT_S = 10
# 389 Directory Server has the last three for an account with no password, locked or disabled.
_BIND_REFUSED = (
    results.RESULT_INVALID_CREDENTIALS,
    results.RESULT_INAPPROPRIATE_AUTHENTICATION,
    results.RESULT_CONSTRAINT_VIOLATION,
    results.RESULT_UNWILLING_TO_PERFORM,
)


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    subject: str
    groups: list[str]


def check(login: Login, name: str, password: str) -> Entry | None:
    """Returns the person's entry, or None for a wrong name or password."""
    try:
        with _bind(login, login.options["bind_dn"], login.secret) as service:
            found = _find(service, login, name)
        if found is None or not _accepts_password(login, found[0], password):
            return None
    except LDAPException as error:
        logger.error("The directory of the login %s failed: %s", login.name, error)
        raise Refused(f"{login.label} cannot be reached just now. Try again later.") from error
    return found[1]


def _accepts_password(login: Login, dn: str, password: str) -> bool:
    try:
        with _bind(login, dn, password):
            return True
    except LDAPOperationResult as error:
        if error.type == "bindResponse" and error.result in _BIND_REFUSED:
            return False
        raise


@contextlib.contextmanager
def _bind(login: Login, dn: str, password: str) -> Iterator[Any]:
    """Yields a bound connection and closes it, which ldap3 does not do even if binding fails."""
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
    connection = ldap3.Connection(
        server,
        dn or None,
        password.encode() or None,
        auto_referrals=False,  # which would send the password to another server
        raise_exceptions=True,
        read_only=True,
        receive_timeout=_TIMEOUT_S,
    )
    try:
        connection.open()
        if (needs_start_tls and not connection.start_tls()) or not connection.bind():
            raise LDAPBindError(connection.last_error)
        yield connection
    finally:
        with contextlib.suppress(LDAPException):
            connection.unbind()


def _search(connection: Any, base: str, query: str, attributes: list[str]) -> list[Any]:
    connection.search(base, query, attributes=attributes)
    return [row for row in connection.response if row["type"] == "searchResEntry"]


def _why_incomplete(connection: Any) -> str:
    """Names a referral or a limit that ended a search, for which ldap3 raises nothing."""
    return str(connection.result["description"]) if connection.result["result"] else ""


def _find(connection: Any, login: Login, name: str) -> tuple[str, Entry] | None:
    options = login.options
    attribute = options["name_attribute"]
    query = f"(&{options['filter']}({attribute}={escape_filter_chars(name)}))"
    wanted = [attribute, "memberOf", "entryUUID", "objectGUID"]
    rows = _search(connection, options["base"], query, wanted)
    if why := _why_incomplete(connection):
        raise LDAPException(f"The search of {options['base']} ended with {why}.")
    if len(rows) != 1:
        return None
    dn, values = rows[0]["dn"], rows[0]["raw_attributes"]
    spellings = {value.decode().lower(): value.decode() for value in values.get(attribute, ())}
    if name not in spellings:
        return None
    groups = [value.decode() for value in values.get("memberOf", ())]
    if options["group_base"]:
        groups += _groups(connection, options["group_base"], dn, spellings[name])
    ids = values.get("entryUUID") or values.get("objectGUID") or [dn.lower().encode()]
    return dn, Entry(name, ids[0].hex(), groups)


def _groups(connection: Any, base: str, dn: str, name: str) -> list[str]:
    """Finds a person's groups. `name` must have its stored letter case, which memberUid needs."""
    member, uid = escape_filter_chars(dn), escape_filter_chars(name)
    query = f"(|(member={member})(uniqueMember={member})(memberUid={uid}))"
    rows = _search(connection, base, query, [])
    if why := _why_incomplete(connection):
        logger.warning("Groups of %s may be missing: the search ended with %s.", dn, why)
    return [row["dn"] for row in rows]
