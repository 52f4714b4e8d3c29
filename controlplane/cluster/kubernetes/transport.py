"""Requests over a pool of connections, and which of them may be repeated."""

import threading
from collections import deque

import msgspec

from controlplane.cluster.guard import check_guard
from controlplane.cluster.kubernetes.access import Access
from controlplane.cluster.kubernetes.denials import note_denial
from controlplane.cluster.kubernetes.wire import Head, Wire
from controlplane.cluster.port import ClusterError, Conflict, Gone, NotFound, Refused, Unavailable

JSON = "application/json"

#: A little above the API server's own limit, so that its answer comes first.
CALL_TIMEOUT_S = 65.0
MAX_TRIES = 5
LONGEST_RETRY_AFTER_S = 10.0
_MAX_IDLE_WIRES = 64
_ERRORS = {404: NotFound, 409: Conflict, 410: Gone, 429: Unavailable, 408: Unavailable}


class _Status(msgspec.Struct):
    message: str = ""
    code: int = 0


def error_from(body: bytes | msgspec.Raw, status: int = 0) -> ClusterError:
    """The error for a `Status` object, or for whatever a proxy sent in its place."""
    try:
        answer = msgspec.json.decode(body, type=_Status)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        answer = _Status(" ".join(bytes(body)[:200].decode(errors="replace").split()))
    status = status or answer.code
    message = answer.message or f"The API server answered {status}"
    if status == 401:
        return Refused(status, f"The API server did not accept the credentials: {message}")
    if status == 403:
        note_denial(message)
    # The API server takes a uid in a patch as an attempt to change it, where the port means a precondition.
    if status == 422 and "metadata.uid: Invalid value" in message:
        return Conflict(409, message)
    return _ERRORS.get(status, Refused if 400 <= status < 500 else Unavailable)(status, message)


class Transport:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._host = access.url.netloc.rpartition("@")[2]
        self._prefix = access.url.path.rstrip("/")
        self._idle: deque[Wire] = deque()
        self._closed = threading.Event()

    def call(self, method: str, path: str, body: bytes = b"", content_type: str = JSON) -> bytes:
        wire, head = self._send(method, path, body, content_type, None)
        return self._finish(wire, head)

    def stream(self, path: str, timeout: float) -> tuple[Wire, Head]:
        """A GET on a connection of its own, which the caller reads and closes."""
        return self._send("GET", path, b"", JSON, timeout)

    def unreachable(self, error: OSError) -> Unavailable:
        return Unavailable(0, f"Cannot reach the API server at {self._host}: {error.strerror or error}")

    def close(self) -> None:
        self._closed.set()
        while wire := self._take_idle():
            wire.close()

    def _send(
        self, method: str, path: str, body: bytes, content_type: str, own_timeout: float | None
    ) -> tuple[Wire, Head]:
        """Repeats only what the server is known not to have applied: a read, or anything answered 401 or 429."""
        tries = 0
        while not self._closed.is_set():
            tries += 1
            credentials = self._access.credentials()
            authorization = f"Authorization: {credentials.authorization}\r\n" if credentials.authorization else ""
            request = (
                f"{method} {self._prefix}{path} HTTP/1.1\r\nHost: {self._host}\r\nUser-Agent: pumice\r\n{authorization}"
                f"Accept: {JSON}\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}\r\n\r\n"
            )
            wire = reused = None if own_timeout else self._take_idle()
            try:
                wire = wire or Wire(self._access, credentials, own_timeout or CALL_TIMEOUT_S)
                check_guard()
                head = wire.exchange(request.encode() + body)
            except ClusterError:
                if wire:
                    wire.close()
                raise
            except OSError as error:
                if wire:
                    wire.close()
                if method == "GET" and reused and tries < MAX_TRIES and not isinstance(error, TimeoutError):
                    continue
                raise self.unreachable(error) from None
            if 200 <= head.status < 300:
                return wire, head
            # A connection keeps the client certificate that it was opened with.
            refusal = error_from(self._finish(wire, head, keep=not own_timeout and head.status != 401), head.status)
            if head.status == 401 and tries == 1:
                self._access.renew(credentials)
            elif head.status == 429 and tries < MAX_TRIES:
                asked = head.headers.get(b"retry-after", b"")
                self._closed.wait(min(float(asked) if asked.isdigit() else 1.0, LONGEST_RETRY_AFTER_S))
            else:
                raise refusal
        raise Unavailable(0, "The connection to the cluster is closed")

    def _finish(self, wire: Wire, head: Head, keep: bool = True) -> bytes:
        try:
            return b"".join(wire.body(head))
        except OSError as error:
            raise self.unreachable(error) from None
        finally:
            if keep and wire.idle_since and len(self._idle) < _MAX_IDLE_WIRES and not self._closed.is_set():
                self._idle.append(wire)
            else:
                wire.close()

    def _take_idle(self) -> Wire | None:
        while True:
            try:
                wire = self._idle.pop()
            except IndexError:
                return None
            if wire.is_usable():
                return wire
            wire.close()
