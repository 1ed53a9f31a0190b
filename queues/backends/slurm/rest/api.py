"""This module sends requests to slurmrestd, in the newest version that both sides know."""

import math
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from queues.backends.http_client import HttpClient
from queues.backends.slurm.call_log import CallLog
from queues.backends.slurm.rest import replies
from queues.backends.slurm.rest.replies import Failed, NeedsDatabase, NotOffered, Refused, Reply
from queues.backends.slurm.rest.tokens import Token, TokenFile
from queues.scheduler.backend import BackendError, NoAccounting, Unreachable

VERSIONS = range(45, 37, -1)  # v0.0.N
ACCOUNTING_TIMEOUT_S = 20
_MAX_MESSAGE = 500

Query = Mapping[str, Any]


class Api:
    def __init__(self, client: HttpClient, tokens: TokenFile, timeout_s: float) -> None:
        self.tokens, self.calls = tokens, CallLog()
        self._client, self._timeout_s = client, timeout_s
        self._version: int | None = None

    @property
    def version(self) -> int:
        if self._version is None:
            self._version = self._discover()
        return self._version

    def forget_version(self) -> None:
        self._version = None

    def controller(
        self,
        path: str,
        query: Query | None = None,
        *,
        version: int | None = None,
        within_s: float = math.inf,
    ) -> Reply:
        timeout_s = min(self._timeout_s, within_s)
        return self._get("slurm", version or self.version, path, query or {}, timeout_s)

    def accounting(
        self,
        path: str,
        query: Query | None = None,
        *,
        version: int | None = None,
        within_s: float = ACCOUNTING_TIMEOUT_S,
    ) -> Reply:
        version, timeout_s = version or self.version, min(self._timeout_s, within_s)
        try:
            return self._get("slurmdb", version, path, query or {}, timeout_s)
        except BackendError as error:
            raise NoAccounting(f"Slurm's accounting database does not answer: {error}") from error

    def silence(self, of: str = "controller") -> Unreachable:
        """Returns the error to raise for a failed ping, which does not say why it failed."""
        if (token := self.tokens.read()).has_expired:
            return self._expiry(token)
        return Unreachable(
            f"Slurm's {of} does not answer slurmrestd, or refuses the token in {self.tokens.path}."
        )

    def _expiry(self, token: Token) -> Refused:
        when = f"{token.expires_at:%Y-%m-%d %H:%M} UTC"
        return Refused(f"The token expired at {when}. Run: scontrol token > {self.tokens.path}")

    def _discover(self) -> int:
        """Finds the version by pings, since the OpenAPI document is huge and can be turned off."""
        needs_database = False
        for version in VERSIONS:
            try:
                self._get("slurm", version, "ping", {}, self._timeout_s)
            except NotOffered:
                continue
            except NeedsDatabase:
                needs_database = True
                continue
            except Failed as error:  # up to 23.02, the ping itself fails
                raise self.silence() from error
            return version
        if needs_database:
            raise self.silence("accounting database")
        raise Unreachable(
            f"slurmrestd offers none of the versions v0.0.{VERSIONS[-1]} to v0.0.{VERSIONS[0]}. "
            "Check the address in rest, which ends before /slurm/."
        )

    def _get(self, part: str, version: int, path: str, query: Query, timeout_s: float) -> Reply:
        token = self.tokens.read()
        headers = {"Accept": "application/json", "X-SLURM-USER-TOKEN": token.secret}
        if token.user:  # 22.05 insists
            headers["X-SLURM-USER-NAME"] = token.user
        target = f"/{part}/v0.0.{version}/{path}?{urlencode(query, doseq=True)}".rstrip("?")
        at, began, failed = datetime.now(UTC), time.monotonic(), True
        try:
            reply = replies.checked(*self._client.get(target, headers, timeout_s))
            failed = False
            return reply
        except NotOffered:
            failed = False  # it is how we learn what there is
            raise NotOffered(f"slurmrestd does not offer /{part}/v0.0.{version}/{path}.") from None
        except BackendError as error:
            raise self._explained(error, token) from None
        finally:
            self.calls.note(f"GET /{part}/{path.partition('/')[0]}", at, began, failed=failed)

    def _explained(self, error: BackendError, token: Token) -> BackendError:
        """Most versions do not say that the token is at fault."""
        if token.has_expired and isinstance(error, Refused | Failed):
            return self._expiry(token)
        said = token.redact(str(error))[:_MAX_MESSAGE]
        if isinstance(error, Refused):
            said += f". Put a valid one in {self.tokens.path}."
        error.args = (said,)
        error.__context__ = None
        return error
