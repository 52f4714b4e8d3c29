"""Requests over a pool of connections, and which of them may be repeated."""

import threading
import time
import weakref
from collections import deque

import msgspec

from controlplane.cluster.guard import check_guard
from controlplane.cluster.kubernetes.access import Access, Credentials
from controlplane.cluster.kubernetes.denials import note_denial
from controlplane.cluster.kubernetes.link import Link
from controlplane.cluster.kubernetes.wire import Wire
from controlplane.cluster.port import ClusterError, Conflict, Gone, NotFound, Refused, Unavailable

JSON = "application/json"

#: A little above the API server's own limit, so that its answer comes first.
CALL_TIMEOUT_S = 65.0
MAX_TRIES = 5
LONGEST_RETRY_AFTER_S = 10.0
_MAX_IDLE_LINKS = 64
_ERRORS = {404: NotFound, 409: Conflict, 410: Gone, 429: Unavailable, 408: Unavailable}


class _Status(msgspec.Struct):
    kind: str = ""
    message: str = ""
    code: int = 0


def error_from(body: bytes | msgspec.Raw, status: int = 0, *, audited: bool = False) -> ClusterError:
    """The error for a `Status` object, or for whatever a proxy sent in its place."""
    try:
        answer = msgspec.json.decode(body, type=_Status)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        answer = _Status(message=" ".join(bytes(body)[:200].decode(errors="replace").split()))
    status = status or answer.code
    message = answer.message or f"The API server answered {status}"
    # The API server's answer for an unknown group is no Status, and reads just like that of a gateway with no backend.
    if status == 404 and not (audited or answer.kind == "Status"):
        return Unavailable(status, f"Something in front of the API server answered 404: {message}")
    if status == 401:
        return Refused(status, f"The API server did not accept the credentials: {message}")
    if status == 403:
        note_denial(message)
    # The API server takes a uid in a patch as an attempt to change it, where the port means a precondition.
    if status == 422 and "metadata.uid: Invalid value" in message:
        return Conflict(409, message)
    return _ERRORS.get(status, Refused if 400 <= status < 500 else Unavailable)(status, message)


class Transport:
    """Writes come by the thousand and have short answers, so they go by the lean client. Reads go by urllib3."""

    def __init__(self, access: Access, *, reads: type[Link] = Link, writes: type[Link] = Wire) -> None:
        self._access, self._reads, self._writes = access, reads, writes
        self._host = access.url.netloc.rpartition("@")[2]
        self._prefix = access.url.path.rstrip("/")
        self._idle: dict[type[Link], deque[Link]] = {reads: deque(), writes: deque()}
        self._links: weakref.WeakSet[Link] = weakref.WeakSet()
        self._links_lock = threading.Lock()
        self._closed = threading.Event()

    def call(
        self, method: str, path: str, body: bytes = b"", content_type: str = JSON, *, timeout: float = CALL_TIMEOUT_S
    ) -> bytes:
        return self._finish(self._send(method, path, body, content_type, timeout, pooled=True))

    def stream(self, path: str, timeout: float) -> Link:
        """A GET on a connection of its own, whose body the caller reads before closing it."""
        return self._send("GET", path, b"", JSON, timeout, pooled=False)

    def unreachable(self, error: OSError) -> Unavailable:
        return Unavailable(0, f"Cannot reach the API server at {self._host}: {error.strerror or error}")

    def close(self) -> None:
        self._closed.set()
        for client in self._idle:
            while link := self._take_idle(client):
                link.close()

    def _send(self, method: str, path: str, body: bytes, content_type: str, timeout: float, *, pooled: bool) -> Link:
        """Repeats only what the server is known not to have applied: a read, or anything answered 401 or 429."""
        client, tries = self._reads if method == "GET" else self._writes, 0
        while not self._closed.is_set():
            tries += 1
            credentials = self._access.credentials()
            headers = {
                "Host": self._host,
                "User-Agent": "pumice",
                "Accept": JSON,
                "Content-Type": content_type,
                "Content-Length": str(len(body)),
            }
            if credentials.authorization:
                headers["Authorization"] = credentials.authorization
            link = reused = self._take_idle(client) if pooled else None
            asked_at = time.monotonic()
            try:
                link = link or self._open(client, credentials, timeout)
                link.set_timeout(timeout)
                check_guard()
                head = link.exchange(method, self._prefix + path, headers, body)
            except ClusterError:
                if link:
                    link.close()
                raise
            except OSError as error:
                if link:
                    link.close()
                if reused and isinstance(error, TimeoutError):
                    self._cut_links_silent_since(asked_at)
                if method == "GET" and reused and tries < MAX_TRIES and not isinstance(error, TimeoutError):
                    continue
                raise self.unreachable(error) from None
            if 200 <= head.status < 300:
                return link
            # A connection keeps the client certificate that it was opened with.
            answer = self._finish(link, keep=pooled and head.status != 401)
            refusal = error_from(answer, head.status, audited=head.audited)
            if head.status == 401 and tries == 1:
                self._access.renew(credentials)
            elif head.status == 429 and tries < MAX_TRIES:
                asked = head.retry_after
                self._closed.wait(min(float(asked) if asked.isdecimal() else 1.0, LONGEST_RETRY_AFTER_S))
            else:
                raise refusal
        raise Unavailable(0, "The connection to the cluster is closed")

    def _open(self, client: type[Link], credentials: Credentials, timeout: float) -> Link:
        link = client(self._access, credentials, timeout)
        with self._links_lock:
            self._links.add(link)
        return link

    def _cut_links_silent_since(self, moment: float) -> None:
        """A balancer or a control-plane node that goes without a reset takes all its connections, the watches too.

        Each would otherwise find that out by a timeout of its own. A watch that was only quiet resumes where it was.
        """
        with self._links_lock:
            for link in self._links:
                if link.heard_at < moment:
                    link.interrupt()

    def _finish(self, link: Link, keep: bool = True) -> bytes:
        try:
            return b"".join(link.body())
        except OSError as error:
            raise self.unreachable(error) from None
        finally:
            idle = self._idle[type(link)]
            if keep and link.idle_since and len(idle) < _MAX_IDLE_LINKS and not self._closed.is_set():
                idle.append(link)
            else:
                link.close()

    def _take_idle(self, client: type[Link]) -> Link | None:
        while True:
            try:
                link = self._idle[client].pop()
            except IndexError:
                return None
            if link.is_usable():
                return link
            link.close()
