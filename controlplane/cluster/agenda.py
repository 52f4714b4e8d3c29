"""Work that falls due at set times."""

import heapq
import itertools
import threading
import time
from collections.abc import Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)


class Agenda(Generic[K]):
    """Hands out each item once it is due, oldest first. An item that is added twice keeps the earlier time."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, K]] = []
        self._due: dict[K, float] = {}
        self._order = itertools.count()
        self._changed = threading.Condition(threading.Lock())
        self._closed = False

    def add(self, item: K, delay: float = 0.0) -> None:
        due = time.monotonic() + delay
        with self._changed:
            if item not in self._due or due < self._due[item]:
                self._due[item] = due
                heapq.heappush(self._heap, (due, next(self._order), item))
                self._changed.notify()

    def __len__(self) -> int:
        """How many items it holds, due or not."""
        return len(self._due)

    def poll(self) -> K | None:
        """The next item that is due now, if any."""
        if not self._due:
            return None
        with self._changed:
            return self._pop()

    def take(self) -> K | None:
        """Waits for the next item. None means that the agenda is closed."""
        with self._changed:
            while not self._closed:
                if (item := self._pop()) is not None:
                    return item
                self._changed.wait(self._heap[0][0] - time.monotonic() if self._heap else None)
            return None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _pop(self) -> K | None:
        now = time.monotonic()
        while self._heap and self._heap[0][0] <= now:
            due, _, item = heapq.heappop(self._heap)
            if self._due.get(item) == due:
                del self._due[item]
                return item
        return None


def backoff(failures: int, first: float, longest: float) -> float:
    """Seconds to wait after this many failures in a row."""
    return float(min(first * 2 ** min(failures - 1, 30), longest))
