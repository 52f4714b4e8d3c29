"""Keys that wait to be reconciled."""

import heapq
import math
import threading
import time

FIRST_RETRY_S = 0.05
LAST_RETRY_S = 10.0


class WorkQueue:
    """Holds each key once, at the earliest time asked for, and gives it to one worker at a time."""

    def __init__(self) -> None:
        self._due: dict[str, float] = {}
        #: May hold entries that `_due` has since replaced.
        self._heap: list[tuple[float, str]] = []
        self._active: set[str] = set()
        self._pauses: dict[str, float] = {}
        self._closed = False
        self._changed = threading.Condition()

    def add(self, key: str, delay: float = 0.0) -> None:
        when = time.monotonic() + delay
        with self._changed:
            if when < self._due.get(key, math.inf):
                self._due[key] = when
                if key not in self._active:
                    self._push(key)

    def take(self) -> str | None:
        """Waits for a key that is due; None once closed. Call `done` with it afterwards."""
        with self._changed:
            while not self._closed:
                if not self._heap:
                    self._changed.wait()
                    continue
                when, key = self._heap[0]
                if self._due.get(key) != when or key in self._active:
                    heapq.heappop(self._heap)
                elif (wait := when - time.monotonic()) > 0:
                    self._changed.wait(wait)
                else:
                    heapq.heappop(self._heap)
                    del self._due[key]
                    self._active.add(key)
                    if self._heap:
                        self._changed.notify()
                    return key
            return None

    def done(self, key: str, *, retry: bool = False) -> None:
        """With `retry` the key comes back, after a pause that doubles with each retry in a row."""
        with self._changed:
            if retry:
                self._pauses[key] = min(self._pauses.get(key, FIRST_RETRY_S / 2) * 2, LAST_RETRY_S)
                self.add(key, self._pauses[key])
            else:
                self._pauses.pop(key, None)
            self._active.remove(key)
            if key in self._due:
                self._push(key)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _push(self, key: str) -> None:
        heapq.heappush(self._heap, (self._due[key], key))
        self._changed.notify()
