"""A real mail server and a webhook, on loopback."""

import contextlib
import email
import email.policy
import json
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult


class Inbox(list):
    answer = "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if not self.answer.startswith(("4", "5")):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        if not self.answer:  # it has the message, and the line drops before it can say so
            server.transport.abort()
        return self.answer


@contextlib.contextmanager
def mail_server(**options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    inbox = Inbox()
    inbox.port = port
    server = Controller(inbox, "127.0.0.1", port, server_hostname="localhost", **options)
    server.start()
    try:
        yield inbox
    finally:
        server.stop()


def secure_mail_server(scheme, files, password):
    """Returns a server that takes mail only over TLS, and after a login with this password."""

    def check(*given):
        return AuthResult(success=given[-1].password == password.encode(), handled=False)

    return mail_server(
        **{"ssl_context" if scheme == "smtps" else "tls_context": _tls(files)},
        auth_required=True,
        auth_require_tls=scheme != "smtps",  # aiosmtpd counts only STARTTLS as TLS.
        authenticator=check,
    )


def _tls(files):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*files)
    return context


class Channel(list):
    status = 200


@contextlib.contextmanager
def webhook(files=()):
    """With the files of a certificate and its key, it listens for HTTPS."""
    channel = Channel()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            channel.extend([message["text"]] if channel.status == 200 else [])
            self.send_response(channel.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        if files:
            server.socket = _tls(files).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        origin = "https://localhost" if files else "http://127.0.0.1"
        channel.url = f"{origin}:{server.server_port}/hooks/t0ps3cret"
        yield channel
        server.shutdown()
