"""This module decodes slurmrestd's replies. An error can come with any HTTP status."""

import json
from collections.abc import Iterator
from typing import Any

import msgspec

from queues.backends.slurm.rest import fields
from queues.scheduler.backend import BackendError, Denied, NotConnected, Unreachable

_DENIED = 2002
_NO_DATABASE = 7000
_NOTHING_FOUND = 9003  # up to 22.05 an empty list is an error
_NOT_AUTHENTICATED = (1007, 6000, 6007)
_NO_CONTROLLER = (*range(1001, 1005), *range(1800, 1804), 5004, 5005)

_PARTS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])


class NotOffered(BackendError):
    """There is no such path: not in this version, or its plugin is not loaded."""


class Refused(NotConnected):
    """slurmrestd does not accept the token."""


class Failed(BackendError):
    """The request failed for a cause that the reply does not make plain."""


class Forbidden(Failed, Denied):
    """Slurm denied the request, as it does for private nodes."""


class NeedsDatabase(Failed):
    """In 23.02 and 23.11, only v0.0.38 answers anything without slurmdbd."""


class Reply:
    """A long list is decoded an item at a time: all at once, it takes many times its size."""

    def __init__(self, body: bytes) -> None:
        self._parts: dict[str, Any]
        try:
            self._parts = _PARTS.decode(body)
        except (ValueError, RecursionError):  # Slurm's JSON is not always strictly JSON
            self._parts = whole if isinstance(whole := _load(body), dict) else {}

    def part(self, key: str) -> Any:
        value = self._parts.get(key)
        return _load(bytes(value)) if isinstance(value, msgspec.Raw) else value

    def items(self, key: str) -> Iterator[Any]:
        value = self._parts.get(key, self._parts.get(key.upper()))  # v0.0.38 has QOS
        if isinstance(value, msgspec.Raw) and memoryview(value)[0] == ord("["):
            return (_load(bytes(raw)) for raw in _ITEMS.decode(value))
        if isinstance(value, list):
            return iter(value)
        raise BackendError(f"slurmrestd's answer has no list of {key}.")

    @property
    def release(self) -> str:
        return fields.text(self.part("meta"), "slurm.release", "Slurm.release")

    @property
    def cluster(self) -> str:
        return fields.text(self.part("meta"), "slurm.cluster")


def _load(data: bytes) -> Any:
    try:
        return json.loads(data.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        raise BackendError("slurmrestd's answer was cut short, or is not JSON.") from None


def checked(status: int, body: bytes) -> Reply:
    if 300 <= status < 400 and status != 304:
        raise Unreachable(f"slurmrestd's address redirects ({status}). Set rest to where it leads.")
    if body[:100].lstrip()[:1] != b"{":
        raise _of_plain_text(status, " ".join(body[:100_000].decode(errors="replace").split()))
    reply = Reply(body)
    errors = fields.each({"errors": reply.part("errors")}, "errors")
    # Without slurmdbd, partitions come whole, but with an error about a list that they do not use.
    if (
        errors
        and all(fields.text(one, "source") == "slurmdb_tres_get" for one in errors)
        and reply.part("partitions")
    ):
        return reply
    numbers = tuple(fields.at(one, "error_number", "errno") for one in errors)
    if set(map(str, numbers)) == {str(_NOTHING_FOUND)} or (status == 200 and not errors):
        return reply
    said = "; ".join(dict.fromkeys(filter(None, map(_words, errors)))) or f"status {status}"
    if status in (401, 511) or any(number in _NOT_AUTHENTICATED for number in numbers):
        raise Refused(f"slurmrestd refuses the token: {said}")
    if status == 502 or any(number in _NO_CONTROLLER for number in numbers):
        raise Unreachable(f"slurmrestd gets no answer: {said}")
    if _DENIED in numbers:
        raise Forbidden(f"slurmrestd says: {said}")
    raise (NeedsDatabase if _NO_DATABASE in numbers else Failed)(f"slurmrestd says: {said}")


def _words(error: object) -> str:
    return ": ".join(filter(None, (fields.text(error, "description"), fields.text(error, "error"))))


def _of_plain_text(status: int, text: str) -> BackendError:
    said = f"{fields.text({'text': text}, 'text') or 'nothing'} (status {status})"
    if status == 404:
        return NotOffered("slurmrestd does not offer that.")
    if status in (401, 403, 511) or text.startswith("Authentication"):
        return Refused(f"slurmrestd refuses the token: {said}")
    if status in (502, 503, 504):
        return Unreachable(f"slurmrestd does not answer its proxy: {said}")
    return Failed(f"In place of JSON, slurmrestd says: {said}")
