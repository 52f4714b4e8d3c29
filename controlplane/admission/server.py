"""Serves admission over TLS, and registers it with the API server."""

import logging
import socket
import ssl
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from urllib.parse import urlsplit

from cheroot import wsgi
from cheroot.server import HTTPConnection
from cheroot.ssl.builtin import BuiltinSSLAdapter

from controlplane.admission.certificates import issue_certificates
from controlplane.admission.registration import in_force, register
from controlplane.admission.review import Admission
from controlplane.admission.webhooks import MAX_BODY_BYTES, Webhooks
from controlplane.cluster.port import Cluster, ClusterError

log = logging.getLogger(__name__)

THREADS = 16
MAX_HEADER_BYTES = 2**16
FIRST_RETRY_S = 0.05
LAST_RETRY_S = 2.0
#: The API server takes a moment to notice new webhooks, so the first failures are no news.
PATIENCE_S = 5.0


class _LateHandshake(BuiltinSSLAdapter):
    """cheroot shakes hands in its one accepting thread, where a silent client would hold up every review."""

    def wrap(self, sock: socket.socket) -> tuple[ssl.SSLSocket, dict[str, str]]:
        return self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False), {}


class _Connection(HTTPConnection):
    def communicate(self) -> bool:
        try:
            self.socket.do_handshake()  # Returns at once on a connection that is being reused.
        except OSError as error:
            log.debug("A TLS handshake failed: %s", error)
            return False
        return bool(super().communicate())  # type: ignore[no-untyped-call]


class _Server(wsgi.Server):
    ConnectionClass = _Connection

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        log.log(level if traceback else logging.DEBUG, "%s", msg, exc_info=traceback)


class AdmissionServer:
    def __init__(
        self, cluster: Cluster, admission: Admission, *, url: str, data_dir: Path, listen: tuple[str, int] | None = None
    ) -> None:
        """`url` is where the API server reaches this server. Raises ValueError if it could not use that."""
        parts = urlsplit(url)
        if parts.scheme != "https" or not parts.hostname or parts.query or parts.fragment or parts.username:
            raise ValueError(f"The webhook URL {url!r} cannot be used; write it like https://HOST:PORT")
        #: Set once the API server is known to call both webhooks.
        self.ready = threading.Event()
        self._cluster, self._url, self._host, self._data_dir = cluster, url, parts.hostname, data_dir
        self._stopping = threading.Event()
        self._server = _Server(
            listen or (parts.hostname, parts.port or 443),
            Webhooks(admission),
            numthreads=THREADS,
            request_queue_size=128,
            shutdown_timeout=1,
        )
        self._server.max_request_body_size = MAX_BODY_BYTES
        self._server.max_request_header_size = MAX_HEADER_BYTES

    def start(self) -> None:
        """Returns once the port is open, and registers in the background. Raises OSError if it cannot listen."""
        certificates = issue_certificates(self._data_dir, self._host)
        self._server.ssl_adapter = _LateHandshake(str(certificates.serving_file), str(certificates.serving_file))
        listening: Future[None] = Future()
        threading.Thread(target=self._serve, args=(listening,), name="admission", daemon=True).start()
        listening.result()
        threading.Thread(
            target=self._register, args=(certificates.authority_pem,), name="admission-registration", daemon=True
        ).start()

    def stop(self) -> None:
        """The webhooks stay registered. The API server ignores them while nothing answers."""
        self._stopping.set()
        self.ready.clear()
        self._server.stop()

    def _serve(self, listening: Future[None]) -> None:
        # Prepared here so that cheroot's workers are daemons too, and never hold up the exit.
        try:
            self._server.prepare()
        except Exception as error:
            listening.set_exception(OSError(f"Admission cannot listen on {self._server.bind_addr}: {error}"))
            return
        listening.set_result(None)
        self._server.serve()

    def _register(self, authority_pem: bytes) -> None:
        registered, said, pause, started = False, "", FIRST_RETRY_S, time.monotonic()
        while not self._stopping.is_set():
            try:
                if not registered:
                    register(self._cluster, self._url, authority_pem)
                    registered = True
                if in_force(self._cluster):
                    self.ready.set()
                    return
                trouble = f"the API server does not reach {self._url}"
            except ClusterError as error:
                trouble = str(error)
            if trouble != said and time.monotonic() - started > PATIENCE_S:
                log.warning("Admission is not in force yet: %s", trouble)
                said = trouble
            self._stopping.wait(pause)
            pause = min(pause * 1.3, LAST_RETRY_S)
