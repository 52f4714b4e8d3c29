"""One kept-alive HTTP/1.1 connection.

`http.client` parses headers with the e-mail package and sends a body apart from its head, which is most of what a bind
would cost this process.
"""

import io
import select
import socket
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote

from controlplane.cluster.kubernetes.access import Access, Credentials

CONNECT_TIMEOUT_S = 10.0
#: A load balancer may drop an idle connection and tell neither end.
MAX_IDLE_S = 50.0

_BUFFER = 256 * 1024
_MAX_LINE = 64 * 1024
_MAX_HEADERS = 200
# With these, the kernel finds a dead peer in a minute even on a watch that has nothing to say.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}


@dataclass(slots=True)
class Head:
    status: int
    #: Names are in lower case.
    headers: dict[bytes, bytes]


class Wire:
    """Every method raises OSError, also for an answer that is not HTTP."""

    def __init__(self, access: Access, credentials: Credentials, timeout: float) -> None:
        self._socket = _connect(access, credentials)
        self._socket.settimeout(timeout)
        self._reader = io.BufferedReader(self._socket.makefile("rb", 0), _BUFFER)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        #: When the last answer ended, or None if the connection cannot carry another.
        self.idle_since: float | None = None

    def is_usable(self) -> bool:
        """An idle connection has something to read only if the peer has closed it."""
        return (
            self.idle_since is not None and time.monotonic() - self.idle_since < MAX_IDLE_S and not self._poll.poll(0)
        )

    def exchange(self, request: bytes) -> Head:
        self.idle_since = None
        self._socket.sendall(request)
        line = self._line()
        if not (line.startswith(b"HTTP/1.") and line[9:12].isdigit()):
            raise ConnectionError("the answer is not HTTP")
        headers: dict[bytes, bytes] = {}
        for _ in range(_MAX_HEADERS):
            name, colon, value = self._line().partition(b":")
            if not colon:
                return Head(int(line[9:12]), headers)
            headers[name.lower()] = value.strip()
        raise ConnectionError("the answer has too many headers")

    def body(self, head: Head) -> Iterator[bytes]:
        """Each piece as it arrives."""
        if b"transfer-encoding" in head.headers:
            while size := _number(self._line().partition(b";")[0], 16):
                yield self._exactly(size)
                self._line()
            while self._line().strip():
                pass
        elif b"content-length" in head.headers:
            yield self._exactly(_number(head.headers[b"content-length"], 10))
        else:
            yield from iter(lambda: self._reader.read1(_BUFFER), b"")
            return
        if head.headers.get(b"connection", b"").lower() != b"close":
            self.idle_since = time.monotonic()

    def interrupt(self) -> None:
        """Wakes a thread that is reading. It leaves TLS alone, whose state that thread is using."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        self._reader.close()
        self._socket.close()

    def _line(self) -> bytes:
        line = self._reader.readline(_MAX_LINE)
        if not line.endswith(b"\n"):
            raise ConnectionError("the connection was closed")
        return line

    def _exactly(self, size: int) -> bytes:
        data = self._reader.read(size)
        if len(data) < size:
            raise ConnectionError("the connection was closed in the middle of an answer")
        return data


def _number(text: bytes, base: int) -> int:
    with suppress(ValueError):
        if 0 <= (number := int(text, base)) < 2**32:
            return number
    raise ConnectionError("the answer has a bad length")


def _connect(access: Access, credentials: Credentials) -> socket.socket:
    if access.proxy:
        connection = _tunnel(access.proxy, access.url)
    else:
        connection = socket.create_connection(_address(access.url), CONNECT_TIMEOUT_S)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in _KEEPALIVE.items():
        if hasattr(socket, option):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)
    if access.url.scheme == "https":
        return credentials.tls.wrap_socket(connection, server_hostname=access.server_name)
    return connection


def _tunnel(proxy: SplitResult, server: SplitResult) -> socket.socket:
    import http.client  # Only a proxy needs it, and it is slow to import.

    login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    headers = {"Proxy-Authorization": f"Basic {b64encode(login).decode()}"} if proxy.username else {}
    client = http.client.HTTPConnection(*_address(proxy), timeout=CONNECT_TIMEOUT_S)
    client.set_tunnel(*_address(server), headers=headers)
    try:
        client.connect()
    except http.client.HTTPException:
        client.close()
        raise ConnectionError("the proxy's answer is not HTTP") from None
    connection: socket.socket = client.sock
    return connection


def _address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
