"""The JWT is read from its file for each request, so that a new one takes effect at once."""

import base64
import json
import os
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from queues import text_files
from queues.scheduler.backend import NotConnected

MAX_BYTES = 64 << 10

_LINE = re.compile(r"""(?:(?:export +)?SLURM_JWT=)?(["']?)([\w.~+/-]+=*)\1""", re.ASCII)
_USER = re.compile(r"\w[\w.@$-]{0,127}", re.ASCII)


@dataclass(frozen=True, slots=True)
class Token:
    secret: str = field(repr=False)
    user: str = ""  # this and the next are blank where the token does not say
    expires_at: datetime | None = None

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)

    def redact(self, text: str) -> str:
        """Removes the token and its signature from a message, since servers quote requests."""
        for secret in filter(None, (self.secret, self.secret.rpartition(".")[2])):
            text = text.replace(secret, "[token]")
        return text


class TokenFile:
    def __init__(self, path: str) -> None:
        self.path = path
        self._last: Token | None = None

    def read(self) -> Token:
        try:
            # Without O_NONBLOCK, a pipe would wait for its writer for ever.
            with os.fdopen(os.open(self.path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                data = file.read(MAX_BYTES + 1) or b""
        except OSError as error:
            raise NotConnected(f"{self.path} cannot be read: {error.strerror}.") from error
        if token := parse(data):
            self._last = token
        elif data.strip() or not self._last:  # `scontrol token > file` empties it first
            raise NotConnected(
                f"{self.path} holds no token in UTF-8. Run: scontrol token > {self.path}"
            )
        return self._last


def parse(data: bytes) -> Token | None:
    """Reads a bare token, or the line that scontrol prints."""
    line = text_files.decode(data, errors="replace").strip()
    found = _LINE.fullmatch(line)
    if len(data) > MAX_BYTES or not found or line.endswith("SLURM_JWT="):
        return None
    claims = _claims(found[2])
    user, expiry = claims.get("sun") or claims.get("username"), claims.get("exp")
    if not (isinstance(expiry, int | float) and 0 < expiry < 2**35):
        expiry = None
    return Token(
        found[2],
        user if isinstance(user, str) and _USER.fullmatch(user) else "",
        datetime.fromtimestamp(expiry, UTC) if expiry else None,
    )


def _claims(secret: str) -> dict[str, Any]:
    """Decodes the claims without verifying them, which is for Slurm to do."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(secret.split(".")[1] + "=="))
    except (IndexError, ValueError, RecursionError):
        return {}
    return claims if isinstance(claims, dict) else {}
