"""Keys that wait to be reconciled."""

import threading

from controlplane.cluster.agenda import Agenda, backoff

FIRST_RETRY_S = 0.05
LAST_RETRY_S = 10.0


class WorkQueue:
    """An agenda that gives each key to one worker at a time."""

    def __init__(self) -> None:
        self._agenda: Agenda[str] = Agenda()
        #: The keys in hand, and whether each has fallen due again meanwhile.
        self._active: dict[str, bool] = {}
        self._failures: dict[str, int] = {}
        self._lock = threading.Lock()

    def add(self, key: str, delay: float = 0.0) -> None:
        self._agenda.add(key, delay)

    def take(self) -> str | None:
        """Waits for a key that is due; None once closed. Call `done` with it afterwards."""
        while (key := self._agenda.take()) is not None:
            with self._lock:
                in_hand = self._active[key] = key in self._active
            if not in_hand:
                break
        return key

    def done(self, key: str, *, retry: bool = False) -> None:
        """With `retry` the key comes back, after a pause that doubles with each retry in a row."""
        with self._lock:
            failures = self._failures.pop(key, 0) + 1
            if retry:
                self._failures[key] = failures
                self.add(key, backoff(failures, FIRST_RETRY_S, LAST_RETRY_S))
            if self._active.pop(key):
                self.add(key)

    def close(self) -> None:
        self._agenda.close()
