"""Feeds the mirror from a thread of its own, so that a slow or absent database delays no bind."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol

from controlplane.cluster.agenda import backoff
from controlplane.runtime.health import Health
from scheduler.plan.reports import Changes

log = logging.getLogger(__name__)

FLUSH_S = 0.5
#: A publisher notes every change that it has yet to write, and a standby's never writes any.
STANDBY_RENEWAL_S = 600.0


class Publisher(Protocol):
    def offer(self, changes: Changes) -> None: ...

    def flush(self, health: Health, keep_going: Callable[[], bool]) -> None: ...

    def close(self) -> None: ...


class Publishing:
    """Keeps reports from the first session on, and writes them once `start` has given it a way to."""

    def __init__(self, health: Callable[[], Health], turn: Callable[[], bool]) -> None:
        self._health, self._turn = health, turn
        self._lock = threading.Lock()
        self._pending: Changes | None = None
        self._afresh = False
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._publisher: Publisher | None = None
        self._idle_since = 0.0
        self._fed = False
        #: How many rounds in a row have failed, and when the last good one ended. None until it is started.
        self.failures = 0
        self.flushed_at: float | None = None

    def offer(self, changes: Changes) -> None:
        with self._lock:
            if self._pending is None:
                self._pending = Changes()
            self._pending.update(changes)

    def begin_afresh(self) -> None:
        """A new engine does not know what went before it, so it needs a new publisher, which checks every row."""
        with self._lock:
            self._pending, self._afresh = None, True

    def start(self, make: Callable[[], Publisher]) -> None:
        self.flushed_at = time.monotonic()
        self._thread = threading.Thread(target=self._run, args=(make,), name="publisher", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join(1.0)

    def _keep_going(self) -> bool:
        return not self._stopping.is_set() and self._turn()

    def _run(self, make: Callable[[], Publisher]) -> None:
        while not self._stopping.is_set():
            try:
                if self._turn():
                    self._flush(make)
                    if self.failures:
                        log.info("Publishing to the database again")
                    self.failures, self.flushed_at = 0, time.monotonic()
            except Exception as error:
                if not self.failures:
                    log.warning("Cannot publish to the database; scheduling goes on: %s", " ".join(str(error).split()))
                    log.debug("The publisher failed", exc_info=True)
                self.failures += 1
            self._stopping.wait(backoff(self.failures + 1, first=FLUSH_S, longest=5.0))
        if self._publisher:
            self._publisher.close()

    def _flush(self, make: Callable[[], Publisher]) -> None:
        health = self._health()
        with self._lock:
            changes, afresh, self._pending, self._afresh = self._pending, self._afresh, None, False
        if health.leading:
            self._idle_since = time.monotonic()
        idle_too_long = time.monotonic() - self._idle_since > STANDBY_RENEWAL_S
        if self._publisher and (afresh or idle_too_long):
            self._publisher.close()
            self._publisher = None
        if not self._publisher:
            self._publisher, self._idle_since, self._fed = make(), time.monotonic(), False
        if changes is not None:
            self._publisher.offer(changes)
            self._fed = True
        # Rows written without reports would wipe out the leader's, so anyone else writes only its health.
        self._publisher.flush(health, self._keep_going if self._fed and health.leading else lambda: False)
