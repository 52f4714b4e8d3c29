"""Runs one duty for as long as its Lease is held."""

import logging
import threading
import time
from collections.abc import Callable

from controlplane.cluster.agenda import backoff
from controlplane.cluster.guard import FencedCluster
from controlplane.cluster.lease import Lease
from controlplane.cluster.port import Cluster, ClusterError

log = logging.getLogger(__name__)

#: Works through the given cluster until the event is set. If it raises, it is started afresh.
Duty = Callable[[Cluster, threading.Event], None]

RENEW_S = 2.0
#: The pause of a standby, and after a failed renewal. A takeover lasts the Lease's duration and up to two of these.
RETRY_S = 0.5
STOP_WAIT_S = 3.0
#: A duty that has run for this long has got over its earlier failures.
RECOVERED_S = 60.0


class Leadership:
    """The Lease is renewed on a thread of its own, so a long session cannot cost it."""

    def __init__(self, cluster: Cluster, lease: Lease, duty: Duty, allowed: Callable[[], bool]) -> None:
        self.lease = lease
        self._cluster, self._duty, self._allowed = cluster, duty, allowed
        self._lease_trouble = ""
        self._failure = ("", float("-inf"))
        self._serving: tuple[int, threading.Event, threading.Thread] | None = None
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._hold, name=f"lease-{lease.name}", daemon=True)

    @property
    def leading(self) -> bool:
        return self.lease.term is not None

    def problems(self) -> list[str]:
        failure, failed_at = self._failure
        recent = failure if time.monotonic() - failed_at < RECOVERED_S else ""
        return [problem for problem in (self._lease_trouble, recent) if problem]

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Asks the duty to end and the Lease to be released. `join` waits for both."""
        self._stopping.set()

    def join(self) -> None:
        if self._thread.is_alive():
            self._thread.join(STOP_WAIT_S + 1)

    def _hold(self) -> None:
        while not self._stopping.is_set():
            self._try(self.lease.renew if self._allowed() else self.lease.release)
            term = self.lease.term
            if self._serving and (self._serving[0] != term or self._serving[1].is_set()):
                log.warning("No longer holding Lease %s: stopped writing", self.lease.name)
                self._end_term()
            if term and not self._serving:
                self._begin_term(term)
            self._stopping.wait(RENEW_S if term and not self._lease_trouble else RETRY_S)
        self._end_term()
        self._try(self.lease.release)

    def _try(self, step: Callable[[], None]) -> None:
        try:
            step()
            self._lease_trouble = ""
        except Exception as error:
            trouble = f"Cannot write Lease {self.lease.namespace}/{self.lease.name}: {error}"
            if trouble != self._lease_trouble:
                log.warning("%s", trouble, exc_info=not isinstance(error, ClusterError))
            self._lease_trouble = trouble

    def _begin_term(self, term: int) -> None:
        log.info("Holding Lease %s as %s", self.lease.name, self.lease.identity)
        over = threading.Event()
        thread = threading.Thread(target=self._serve, args=(term, over), name=self.lease.name, daemon=True)
        self._serving = term, over, thread
        thread.start()

    def _end_term(self) -> None:
        if self._serving:
            _, over, thread = self._serving
            over.set()
            thread.join(STOP_WAIT_S)
            self._serving = None

    def _serve(self, term: int, over: threading.Event) -> None:
        def may_write() -> bool:
            if self.lease.term == term and self._allowed():
                return True
            # The duty counts this write as made, so it must start afresh even if the obstacle passes at once.
            over.set()
            return False

        cluster = FencedCluster(self._cluster, may_write)
        failures = 0
        while not over.is_set():
            began = time.monotonic()
            try:
                self._duty(cluster, over)
            except Exception as error:
                log.exception("%s failed, and starts afresh", self.lease.name)
                now = time.monotonic()
                failures = 1 if now - began > RECOVERED_S else failures + 1
                kind = type(error).__name__
                self._failure = f"{self.lease.name} met an internal error ({kind}) and restarted. See its log.", now
                over.wait(backoff(failures, first=0.2, longest=10.0))
