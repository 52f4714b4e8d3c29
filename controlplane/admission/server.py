"""Serves admission over TLS, and keeps it registered with the API server."""

import logging
import socket
import ssl
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from cheroot.ssl.builtin import BuiltinSSLAdapter

from controlplane.admission.registration import in_force, register
from controlplane.admission.review import Admission
from controlplane.admission.tls.callers import Callers
from controlplane.admission.tls.certificates import Authorities, serving_pem
from controlplane.admission.tls.vaults import FolderVault, SecretVault
from controlplane.admission.webhooks import MAX_BODY_BYTES, Webhooks
from controlplane.cluster.lease import DEFAULT_NAMESPACE
from controlplane.cluster.port import Cluster, ClusterError
from controlplane.http.probes import Probes
from controlplane.http.server import Connection, Server

log = logging.getLogger(__name__)

THREADS = 16
FIRST_RETRY_S = 0.05
#: How often the authorities and the webhook configurations are looked at.
CHECK_EVERY_S = 2.0
#: The API server takes a moment to notice new webhooks, so the first failures are no news.
PATIENCE_S = 5.0


def _now() -> datetime:
    return datetime.now(UTC)


class _LateHandshake(BuiltinSSLAdapter):
    """cheroot shakes hands in its one accepting thread, where a silent client would hold up every review."""

    def wrap(self, sock: socket.socket) -> tuple[ssl.SSLSocket, dict[str, str]]:
        return self.context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False), {}


class _Connection(Connection):
    def communicate(self) -> bool:
        try:
            self.socket.do_handshake()  # Returns at once on a connection that is being reused.
        except OSError as error:
            log.debug("A TLS handshake failed: %s", error)
            return False
        return super().communicate()


class _Server(Server):
    ConnectionClass = _Connection

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        log.log(level if traceback else logging.DEBUG, "%s", msg, exc_info=traceback)


class AdmissionServer:
    def __init__(
        self,
        cluster: Cluster,
        admission: Admission,
        *,
        url: str,
        data_dir: Path | None = None,
        namespace: str = DEFAULT_NAMESPACE,
        listen: tuple[str, int] | None = None,
        clock: Callable[[], datetime] = _now,
    ) -> None:
        """`url` is the https address at which the API server reaches this server.

        The authorities are kept in `data_dir` if it is given, and else in a Secret in `namespace`.
        """
        parts = urlsplit(url)
        assert parts.hostname
        #: Set once the API server is known to call both webhooks.
        self.ready = threading.Event()
        self._cluster, self._url, self._host, self._clock = cluster, url, parts.hostname, clock
        self._trust = admission.stamps.trust
        self._authorities = Authorities(FolderVault(data_dir) if data_dir else SecretVault(cluster, namespace))
        self._callers = Callers(self._authorities.url_secrets)
        site = Webhooks(admission, self._callers)
        self._signed_by: object = None
        self._trouble = "it is starting"
        self._registered, self._stopping = threading.Event(), threading.Event()
        self._server = _Server(
            listen or (parts.hostname, parts.port or 443),
            # The API server cannot call a pod that its Service does not list, so the Service waits for less.
            Probes(self._unready, metrics=None, site=site, stages={"registered": self._unregistered}),
            threads=THREADS,
            body_mib=MAX_BODY_BYTES // 2**20,
        )

    def start(self) -> None:
        """Returns once the port is open, and registers in the background. Raises OSError or ClusterError."""
        self._renew()
        listening: Future[None] = Future()
        threading.Thread(target=self._serve, args=(listening,), name="admission", daemon=True).start()
        listening.result()
        threading.Thread(target=self._keep_in_force, name="admission-registration", daemon=True).start()

    def stop(self) -> None:
        """Finishes the reviews in hand. The webhooks stay registered, and are ignored while nothing answers."""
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

    def _unready(self) -> list[str]:
        return [] if self.ready.is_set() else [f"Admission is not in force yet: {self._trouble}."]

    def _unregistered(self) -> list[str]:
        return [] if self._registered.is_set() else [f"The webhooks are not registered yet: {self._trouble}."]

    def _renew(self) -> None:
        now = self._clock()
        self._authorities.refresh(now)
        signer = self._authorities.signer(now)
        if signer[1] != self._signed_by:
            # The ssl module reads keys only from files. Open connections carry on under the old certificate.
            with tempfile.NamedTemporaryFile(suffix=".pem") as file:
                file.write(serving_pem(signer, self._host, now))
                file.flush()
                self._server.ssl_adapter = _LateHandshake(file.name, file.name)
            self._signed_by = signer[1]

    def _keep_in_force(self) -> None:
        said, pause, well_at = "", FIRST_RETRY_S, time.monotonic()
        while not self._stopping.is_set():
            try:
                self._renew()
                bundle, secret = self._authorities.bundle, self._callers.secret
                if register(self._cluster, self._url, bundle, secret, self._trust) and self.ready.is_set():
                    log.info("The webhook configurations were missing, changed or out of date, and are written again")
                self._registered.set()
                if self.ready.is_set() or in_force(self._cluster):
                    if said:
                        log.info("Admission is in force")
                    self.ready.set()
                    said, pause, well_at = "", CHECK_EVERY_S, time.monotonic()
                else:
                    self._trouble = f"the API server does not reach {self._url}"
            except (ClusterError, OSError) as error:
                self._trouble = str(error).replace(self._callers.secret, "SECRET")
            if self._trouble != said and time.monotonic() - well_at > PATIENCE_S and not self._stopping.is_set():
                log.warning("Admission may not be in force: %s", self._trouble)
                said = self._trouble
            self._stopping.wait(pause)
            pause = min(pause * 1.3, CHECK_EVERY_S)
