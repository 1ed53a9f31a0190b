"""Real sockets, to small servers of the tests' own."""

import contextlib
import socketserver
import ssl
import subprocess
import tempfile
import threading
import time

import pytest

from queues.backends.http_client import HttpClient
from queues.backends.slurm.connect import rest_backend
from queues.backends.slurm.rest import tokens
from queues.scheduler.backend import BackendError, NotConnected, Unreachable
from tests.support.machine import need_program
from tests.support.slurmrestd import jwt

TOKEN = jwt()


@pytest.fixture
def serve():
    """`answer` gets the request's target and headers, and yields the bytes to send."""
    with contextlib.ExitStack() as stack:

        def serving(answer, *, unix=False, tls=None):
            class Handler(socketserver.StreamRequestHandler):
                def handle(self):
                    with contextlib.suppress(OSError):
                        first, *lines = iter(lambda: self.rfile.readline().decode().strip(), "")
                        headers = dict(line.split(": ", 1) for line in lines)
                        for piece in answer(first.split()[1], headers):
                            self.wfile.write(piece)

            if unix:
                path = stack.enter_context(tempfile.TemporaryDirectory()) + "/socket"
                server, address = socketserver.UnixStreamServer(path, Handler), f"unix:{path}"
            else:
                server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
                address = f"http{'s' if tls else ''}://127.0.0.1:{server.server_address[1]}"
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return address

        yield serving


@pytest.fixture
def slurmrestd(replies):
    def answer(target, headers):
        answer.seen.append(headers)
        status, body = replies.get(target, headers, 1)
        yield b"HTTP/1.1 %d X\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)

    answer.seen = []
    return answer


@pytest.fixture
def token_file(tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    return tmp_path / "token"


@pytest.fixture
def connect(token_file):
    return lambda address, **more: rest_backend(rest=address, token_file=str(token_file), **more)


@pytest.mark.parametrize("unix", [False, True])
def test_it_reads_over_tcp_and_a_unix_socket(serve, slurmrestd, connect, unix):
    assert len(connect(serve(slurmrestd, unix=unix)).nodes().records) == 11
    sent = slurmrestd.seen[-1]
    assert (sent["X-SLURM-USER-NAME"], sent["X-SLURM-USER-TOKEN"]) == ("carol", TOKEN)


def test_tls_needs_a_certificate_that_is_trusted(serve, slurmrestd, connect, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    options = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [need_program("openssl"), *options.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    address = serve(slurmrestd, tls=tls)
    with pytest.raises(NotConnected, match="name it in ca_file"):
        connect(address).nodes()
    with pytest.raises(NotConnected, match="holds no certificates"):
        connect(address, ca_file=str(key)).nodes()
    assert slurmrestd.seen == []
    assert len(connect(address, ca_file=str(certificate)).nodes().records) == 11


def test_the_token_follows_neither_a_redirect_nor_a_proxy(serve, slurmrestd, connect, monkeypatch):
    elsewhere = serve(slurmrestd)
    for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, elsewhere)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    moved = f"HTTP/1.1 307 X\r\nLocation: {elsewhere}/\r\nContent-Length: 0\r\n\r\n".encode()
    with pytest.raises(Unreachable, match="redirects"):
        connect(serve(lambda *_: [moved])).nodes()
    assert slurmrestd.seen == []


def test_a_rotated_token_is_used_at_once(serve, slurmrestd, connect, token_file):
    backend, new = connect(serve(slurmrestd)), jwt("bob")
    for text, sent in ((TOKEN, TOKEN), ("", TOKEN), (f"SLURM_JWT={new}\n", new)):
        token_file.write_text(text)
        backend.reservations()
        assert slurmrestd.seen[-1]["X-SLURM-USER-TOKEN"] == sent


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_a_server_that_trickles_is_given_up(serve, start):
    def trickle(*_):
        yield start
        for _ in range(500):
            time.sleep(0.01)
            yield b"x"

    began = time.monotonic()
    with pytest.raises(Unreachable, match=r"did not answer within 0\.2 s"):
        HttpClient(serve(trickle)).get("/", {}, 0.2)
    assert time.monotonic() - began < 4


def test_an_endless_answer_is_refused(serve, monkeypatch):
    monkeypatch.setattr("queues.backends.http_client.MAX_BYTES", 1 << 20)
    address = serve(lambda *_: [b"HTTP/1.1 200 OK\r\n\r\n", *[b"x" * 65536] * 64])
    with pytest.raises(BackendError, match=r"larger than 1 MiB.*over ssh"):
        HttpClient(address).get("/", {}, 10)


@pytest.mark.parametrize("sent", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}"])
def test_an_answer_that_breaks_off_is_an_outage(serve, sent):
    with pytest.raises(Unreachable, match="broke off"):
        HttpClient(serve(lambda *_: [sent])).get("/", {}, 10)


def test_a_socket_that_is_not_there_is_named(tmp_path):
    with pytest.raises(NotConnected, match="cannot be reached at unix:"):
        HttpClient(f"unix:{tmp_path}/none").get("/", {}, 10)


@pytest.mark.parametrize(
    "saved",
    [
        f"{TOKEN}\n".encode(),
        f"\ufeffSLURM_JWT={TOKEN}\r\n".encode(),
        f'export SLURM_JWT="{TOKEN}"\n\n'.encode(),
    ],
    ids=["bare", "windows", "shell"],
)
def test_a_token_is_read_as_people_save_it(saved):
    token = tokens.parse(saved)
    assert (token.secret, token.user, token.has_expired) == (TOKEN, "carol", False)
    assert TOKEN not in repr(token)


@pytest.mark.parametrize("saved", ["", "SLURM_JWT=\n", "two\nsecrets", "scontrol: error: no"])
def test_a_file_without_a_token_is_named_and_not_quoted(token_file, saved):
    token_file.write_text(saved)
    with pytest.raises(NotConnected) as raised:
        tokens.TokenFile(str(token_file)).read()
    assert (
        str(raised.value)
        == f"{token_file} holds no token in UTF-8. Run: scontrol token > {token_file}"
    )
