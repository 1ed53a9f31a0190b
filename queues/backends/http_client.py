"""This module sends one GET, bounded in size and in time.

It uses httpx's bare transport, which knows no redirects, proxies or cookies, so the token goes
only where the configuration says.
"""

import contextlib
import io
import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from queues.scheduler.backend import BackendError, NotConnected, Unreachable

MAX_BYTES = 256 << 20


class HttpClient:
    def __init__(
        self, address: str, ca_file: str | None = None, server: str = "slurmrestd"
    ) -> None:
        """The address is http://..., https://... or unix:/path. Messages call it `server`."""
        self._address, self._ca_file, self._server = address, ca_file, server
        self._socket = address.removeprefix("unix:") if address.startswith("unix:") else None
        self._base = "http://localhost" if self._socket else address.rstrip("/")

    def get(self, target: str, headers: Mapping[str, str], timeout_s: float) -> tuple[int, bytes]:
        """Returns the status and the whole body."""
        import httpx  # it takes longer to load than most commands can spare

        verify = self._trust if self._base.startswith("https:") else False
        deadline = _Deadline(timeout_s)
        extensions = {"timeout": httpx.Timeout(timeout_s).as_dict(), "trace": deadline.watch}
        try:
            with (
                deadline.running(),
                httpx.HTTPTransport(verify=verify, uds=self._socket, trust_env=False) as transport,
            ):
                url = self._base + target
                request = httpx.Request("GET", url, headers=headers, extensions=extensions)
                with contextlib.closing(transport.handle_request(request)) as response:
                    body = _whole(response.iter_raw(), self._server)
        except (httpx.ConnectError, httpx.InvalidURL) as error:
            raise NotConnected(self._no_way_in(error)) from None
        except (httpx.HTTPError, OSError) as error:
            if not (deadline.has_passed or isinstance(error, httpx.TimeoutException)):
                raise Unreachable(f"{self._server} broke off its answer: {error}") from None
        else:
            if not deadline.has_passed:  # or a body that has no length would look whole
                return response.status_code, body
        raise Unreachable(f"{self._server} did not answer within {timeout_s:g} s.")

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self._ca_file)
        except OSError as error:
            raise NotConnected(f"{self._ca_file} holds no certificates: {error}") from error

    def _no_way_in(self, error: Exception) -> str:
        said = f"{self._server} cannot be reached at {self._address}: {error}."
        if "CERTIFICATE_VERIFY_FAILED" in said:
            said += " If the site has an authority of its own, name it in ca_file."
        return said


def _whole(chunks: Iterator[bytes], server: str) -> bytes:
    body = io.BytesIO()
    for chunk in chunks:
        if body.tell() + len(chunk) > MAX_BYTES:
            said = f"{server}'s answer is larger than {MAX_BYTES >> 20} MiB."
            fix = " Read a cluster of this size by its commands, locally or over ssh."
            raise BackendError(said + fix if server == "slurmrestd" else said)
        body.write(chunk)
    return body.getvalue()


class _Deadline:
    """httpx times each read alone, so a server that trickles could hold it for ever."""

    def __init__(self, seconds: float) -> None:
        self.has_passed = False
        self._timer = threading.Timer(seconds, self._cut)
        self._socket: socket.socket | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._timer.start()
        try:
            yield
        finally:
            self._timer.cancel()
            self._timer.join()
            if self._socket:
                self._socket.close()

    def watch(self, event: str, details: Mapping[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "connect_unix_socket.complete")):
            # A copy, since TLS takes the original over.
            self._socket = details["return_value"].get_extra_info("socket").dup()
            if self.has_passed:
                self._cut()

    def _cut(self) -> None:
        self.has_passed = True
        if self._socket:
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
