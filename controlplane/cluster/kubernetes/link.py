"""One kept-alive connection to the API server, by urllib3."""

import select
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPException
from urllib.parse import SplitResult, unquote

from urllib3 import HTTPResponse
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError

from controlplane.cluster.kubernetes.access import Access, Credentials
from controlplane.http.outbound import basic_auth

CONNECT_TIMEOUT_S = 10.0
#: A load balancer may drop an idle connection and tell neither end.
MAX_IDLE_S = 50.0
BUFFER = 256 * 1024

# With these, the kernel finds a dead peer in a minute even on a watch that has nothing to say.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_SOCKET_OPTIONS: list[tuple[int, int, int | bytes]] = [
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    *((socket.IPPROTO_TCP, getattr(socket, name), n) for name, n in _KEEPALIVE.items() if hasattr(socket, name)),
]


@dataclass(slots=True)
class Head:
    status: int
    retry_after: str
    #: Whether it has an `Audit-Id`, which the API server puts on each answer of its own.
    audited: bool


class Link:
    """Every method raises OSError, also for an answer that is not HTTP."""

    def __init__(self, access: Access, credentials: Credentials, timeout: float) -> None:
        self._http = _connect(access, credentials, min(timeout, CONNECT_TIMEOUT_S))
        self._socket: socket.socket = self._http.sock
        self.set_timeout(timeout)
        #: When the peer was last known to be there.
        self.heard_at = time.monotonic()
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._response: HTTPResponse | None = None
        #: When the last answer ended, or None if the connection cannot carry another.
        self.idle_since: float | None = None

    def set_timeout(self, seconds: float) -> None:
        if seconds != self._socket.gettimeout():
            self._socket.settimeout(seconds)
        self._http.timeout = seconds

    def is_usable(self) -> bool:
        """An idle connection has something to read only if the peer has closed it."""
        return (
            self.idle_since is not None and time.monotonic() - self.idle_since < MAX_IDLE_S and not self._poll.poll(0)
        )

    def exchange(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Head:
        self.idle_since = None
        with _as_os_errors():
            self._http.request(method, target, body or None, headers, preload_content=False, decode_content=False)
            self._response = response = self._http.getresponse()
        return Head(response.status, response.headers.get("retry-after", ""), "audit-id" in response.headers)

    def body(self) -> Iterator[bytes]:
        """Of the last exchange, each piece as it arrives."""
        response = self._response
        assert response is not None
        with _as_os_errors():
            for piece in response.read_chunked() if response.chunked else iter(lambda: response.read1(BUFFER), b""):
                self.heard_at = time.monotonic()
                yield piece
        response.close()
        if not self._http.is_closed:
            self.idle_since = time.monotonic()

    def interrupt(self) -> None:
        """Wakes a thread that is reading. It leaves TLS alone, whose state that thread is using."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def close(self) -> None:
        if self._response is not None:
            self._response.close()
        self._http.close()


def _connect(access: Access, credentials: Credentials, timeout: float) -> HTTPConnection:
    host, port = _address(access.proxy or access.url)
    if access.url.scheme == "https":
        http: HTTPConnection = HTTPSConnection(
            host, port, ssl_context=credentials.tls, server_hostname=access.server_name
        )
    else:
        http = HTTPConnection(host, port)
    http.timeout, http.socket_options = timeout, _SOCKET_OPTIONS
    if proxy := access.proxy:
        login = unquote(f"{proxy.username}:{proxy.password or ''}")
        headers = {"Proxy-Authorization": basic_auth(login)["Authorization"]} if proxy.username else {}
        http.set_tunnel(*_address(access.url), headers=headers)
    try:
        with _as_os_errors():
            http.connect()
    except OSError:
        http.close()
        raise
    return http


def _address(url: SplitResult) -> tuple[str, int]:
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except (HTTPError, HTTPException) as error:
        if isinstance(error.__cause__, OSError):
            raise error.__cause__ from None
        raise ConnectionError("the answer is not HTTP, or broke off") from None
