"""This module sends requests to the API, and retries them while the server is unavailable."""

import ssl
import time
from collections.abc import Callable, Iterator
from typing import Any

import httpx

from portal.client import ClientError

RETRY_FOR_S = 300
_UNAVAILABLE = (500, 502, 503, 504)


class Session:
    def __init__(self, url: str, token: str, warn: Callable[[str], None]) -> None:
        self._url, self._warn, self._has_answered = url, warn, False
        try:
            base = httpx.URL(f"{url}/api/v1")
        except httpx.InvalidURL as error:
            raise ClientError(f"{url} cannot be used: {error}.") from error
        self._web = httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {token}"},
            timeout=60,
            # A server may close an idle connection just as it is used again, which looks like an
            # outage. Gunicorn does so after 2 s, and proxies have times of their own.
            limits=httpx.Limits(max_keepalive_connections=0),
            verify=ssl.create_default_context(),
            trust_env=url.startswith("https:"),  # a proxy would see the token of plain HTTP
        )

    def close(self) -> None:
        self._web.close()

    def request(self, method: str, path: str, **more: Any) -> Any:
        """Sends a request that is safe to repeat. If the server has never answered, it fails."""
        began, pause_s = time.monotonic(), 1
        while True:
            try:
                response = self._web.request(method, path, **more)
                if response.status_code not in _UNAVAILABLE:
                    return self._read(response)
                problem = f"it answers with status {response.status_code}"
            except httpx.RequestError as error:
                problem = str(error) or type(error).__name__
            if not self._has_answered or time.monotonic() - began > RETRY_FOR_S:
                raise ClientError(f"{self._url} cannot be reached: {problem}")
            if pause_s == 1:
                self._warn(f"{self._url} cannot be reached ({problem}). Trying again.")
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, 30)

    def items(self, path: str, **filters: object) -> Iterator[Any]:
        page = {"items": [], "next": "first"}
        number = 0
        while page["next"]:
            number += 1
            page = self.request("GET", path, params={**filters, "page": number, "per_page": 1000})
            yield from page["items"]

    def _read(self, response: httpx.Response) -> Any:
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if not isinstance(answer, dict) or not (response.is_success or "detail" in answer):
            raise ClientError(
                f"{self._url} answered with status {response.status_code}, and not as Nodeglass "
                "does. Check the address, and that a proxy lets /api/ through without a login."
            )
        if not response.is_success:
            raise ClientError(answer["detail"])
        self._has_answered = True
        return answer
