"""The wire between ssh and the lab's sshd."""

import contextlib
import select
import socket
import socketserver
import threading


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, far_port):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.far_port, self.port = far_port, self.server_address[1]
        self.to_cut, self.was_cut = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def cut_the_next_long_reply(self):
        self.was_cut.clear()
        self.to_cut.set()


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        relay, near, passed = self.server, self.request, 0
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", relay.far_port)) as far,
        ):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                is_past_the_login = (passed := passed + len(data)) > 20_000
                if source is far and relay.to_cut.is_set() and is_past_the_login and data[3000:]:
                    relay.to_cut.clear()
                    near.sendall(data[: len(data) // 2])
                    relay.was_cut.set()
                    return
                (near if source is far else far).sendall(data)
