"""cheroot, with limits on what a client may send and on how long it may keep a thread waiting."""

import select
import socket
import time
from collections.abc import Callable
from typing import Any
from wsgiref.types import WSGIApplication

from cheroot import wsgi
from cheroot.server import HTTPConnection

from controlplane.http.bodies import limit_bodies

BACKLOG = 128
MOST_HEADER_BYTES = 64 * 1024
#: How long a client may keep a thread waiting for one request, and again for taking its answer.
CLIENT_S = 10.0
#: Each this many bytes earn it a second more, so that a large body fits through a thin line.
BYTES_PER_S = 64 * 1024
#: How long the requests in hand may take once the server is told to stop. The chart's grace period allows for it.
DRAIN_S = 20


class _PacedSocket:
    """One direction of a socket. The socket's own timeout starts afresh with each byte, so a trickle never meets it."""

    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self.left = CLIENT_S

    def __getattr__(self, name: str) -> Any:
        return getattr(self._socket, name)

    def recv_into(self, buffer: memoryview) -> int:
        return self._paced(self._socket.recv_into, buffer)

    def send(self, data: memoryview) -> int:
        return self._paced(self._socket.send, data)

    def _paced(self, move: Callable[[memoryview], int], data: memoryview) -> int:
        began, moved = time.monotonic(), 0
        try:
            if self.left > 0:
                self._socket.settimeout(min(self.left, CLIENT_S))
                moved = move(data)
                return moved
        except TimeoutError:
            pass
        finally:
            self.left += moved / BYTES_PER_S - (time.monotonic() - began)
        # cheroot knows a timeout by these words, which TLS does not use.
        raise TimeoutError("timed out")


class Connection(HTTPConnection):
    def __init__(self, server: wsgi.Server, sock: socket.socket, makefile: Callable[..., Any]) -> None:
        self._directions = {"rb": _PacedSocket(sock), "wb": _PacedSocket(sock)}
        super().__init__(server, sock, lambda _, mode, size: makefile(self._directions[mode], mode, size))

    def communicate(self) -> bool:
        for direction in self._directions.values():
            direction.left = CLIENT_S
        return bool(super().communicate())  # type: ignore[no-untyped-call]


class Server(wsgi.Server):
    """`stop` takes no more connections, and waits for the requests in hand."""

    ConnectionClass = Connection

    def __init__(self, address: tuple[str, int], app: WSGIApplication, *, threads: int, body_mib: int) -> None:
        super().__init__(address, app, numthreads=threads, server_name="Pumice", request_queue_size=BACKLOG)
        self.timeout, self.shutdown_timeout, self.expiration_interval = CLIENT_S, DRAIN_S, 0.1
        self.max_request_header_size = MOST_HEADER_BYTES
        limit_bodies(self, body_mib)

    def process_conn(self, conn: Any) -> None:
        """A new connection gets a thread only once it has something to say."""
        if conn.last_used is None and not _has_spoken(conn.socket):
            self.put_conn(conn)
        else:
            super().process_conn(conn)


def _has_spoken(sock: socket.socket) -> bool:
    poll = select.poll()
    poll.register(sock, select.POLLIN)
    return bool(poll.poll(0))
