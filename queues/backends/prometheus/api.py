"""This module sends one query to Prometheus, and turns its failure into a message."""

import base64
from pathlib import Path
from urllib.parse import urlencode

import msgspec

from queues import text_files
from queues.backends.http_client import HttpClient
from queues.scheduler.backend import BackendError


class Result(msgspec.Struct, gc=False):
    metric: dict[str, str] = {}
    value: tuple[float, str] | None = None  # of an instant query
    values: list[tuple[float, str]] = []  # of a range query


class _Data(msgspec.Struct):
    result: list[Result] = []


class _Reply(msgspec.Struct):
    status: str
    data: _Data | None = None
    error: str = ""
    warnings: list[str] = []


class Api:
    def __init__(
        self, address: str, token_file: str | None, user: str, ca_file: str | None
    ) -> None:
        self._client = HttpClient(address, ca_file, "Prometheus")
        self._address, self._token_file, self._user = address, token_file, user

    def send(self, path: str, timeout_s: float, **parameters: object) -> tuple[int, bytes]:
        """Returns the status and the body. It never raises Unreachable, which means Slurm."""
        target = f"/api/v1/{path}?{urlencode({**parameters, 'timeout': f'{timeout_s:.3f}'})}"
        try:
            return self._client.get(target, self._headers(self._secret()), timeout_s)
        except BackendError as error:
            raise BackendError(str(error)) from None

    def results(self, status: int, body: bytes) -> tuple[list[Result], str]:
        """Returns an answer's series, and any warning."""
        secret = self._secret()
        if status in (401, 403):
            fix = "Check token_file." if secret else "If it needs a token, name it in token_file."
            raise BackendError(f"Prometheus refused the request with status {status}. {fix}")
        try:
            reply = msgspec.json.decode(body, type=_Reply)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            raise BackendError(
                f"The answer of {self._address} (status {status}) is not one of Prometheus's API. "
                "Give the address that comes before /api/v1."
            ) from None
        said = " ".join((reply.error or " ".join(reply.warnings)).replace("\0", "").split())
        said = (said.replace(secret, "[token]") if secret else said)[:300]
        if reply.status != "success" or reply.data is None:
            raise BackendError(f"Prometheus could not answer: {said or f'status {status}'}")
        return reply.data.result, said

    def _secret(self) -> str:
        """The file is read each time, so that a new token takes effect at once."""
        if not self._token_file:
            return ""
        try:
            secret = text_files.decode(Path(self._token_file).read_bytes()).strip()
        except (OSError, UnicodeDecodeError) as error:
            raise BackendError(f"{self._token_file} cannot be read: {error}.") from None
        if not (secret and secret.isprintable() and (self._user or secret.isascii())):
            raise BackendError(f"{self._token_file} must hold the token alone, on one line.")
        return secret if self._user else secret.removeprefix("Bearer ")

    def _headers(self, secret: str) -> dict[str, str]:
        if self._user:
            pair = base64.b64encode(f"{self._user}:{secret}".encode()).decode()
            return {"Authorization": f"Basic {pair}"}
        return {"Authorization": f"Bearer {secret}"} if secret else {}
