"""Keeps statuses, events and publishing behind the binds."""

import time
from collections.abc import Callable

PATIENCE_S = 5.0
SLICE_S = 0.25


class Turn:
    """Whether one background thread may work now: when no bind waits, or for a short slice after a long wait."""

    def __init__(self, binds_waiting: Callable[[], int], clock: Callable[[], float] = time.monotonic) -> None:
        self._binds_waiting, self._clock = binds_waiting, clock
        self._waiting_since: float | None = None
        self._slice_ends = 0.0

    def __call__(self) -> bool:
        if not self._binds_waiting():
            self._waiting_since = None
            return True
        now = self._clock()
        if now < self._slice_ends:
            return True
        if self._waiting_since is None:
            self._waiting_since = now
        if now - self._waiting_since < PATIENCE_S:
            return False
        self._waiting_since, self._slice_ends = None, now + SLICE_S
        return True
