"""Work that falls due at set times."""

import heapq
import itertools
import math
import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)

#: A lock refuses a timeout of centuries, and the wall clock may jump.
_LONGEST_WAIT_S = 3600.0


class Agenda(Generic[K]):
    """Hands out each item once it is due, oldest first. An item that is added twice keeps the earlier time."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        #: A time and a ticket each. A ticket that `_items` lacks is void.
        self._heap: list[tuple[float, int]] = []
        self._items: dict[int, K] = {}
        self._due: dict[K, tuple[float, int]] = {}
        self._tickets = itertools.count()
        self._changed = threading.Condition(threading.Lock())
        self._closed = False

    def add(self, item: K, delay: float = 0.0) -> None:
        self.add_at(item, self._clock() + delay)

    def add_at(self, item: K, due: float) -> None:
        with self._changed:
            if (held := self._due.get(item)) and held[0] <= due:
                return
            self._void(item)
            self._due[item] = entry = due, next(self._tickets)
            self._items[entry[1]] = item
            heapq.heappush(self._heap, entry)
            self._changed.notify()

    def discard(self, item: K) -> None:
        with self._changed:
            self._void(item)

    def __len__(self) -> int:
        """How many items it holds, due or not."""
        return len(self._due)

    def next_due(self) -> float:
        """By its clock. Infinite if it is empty."""
        with self._changed:
            return self._next_due()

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
                self._changed.wait(min(self._next_due() - self._clock(), _LONGEST_WAIT_S))
            return None

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _void(self, item: K) -> None:
        if held := self._due.pop(item, None):
            del self._items[held[1]]
            if len(self._heap) > 2 * len(self._due):
                self._heap = sorted(self._due.values())

    def _next_due(self) -> float:
        while self._heap and self._heap[0][1] not in self._items:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else math.inf

    def _pop(self) -> K | None:
        if self._next_due() > self._clock():
            return None
        item = self._items.pop(heapq.heappop(self._heap)[1])
        del self._due[item]
        return item


def backoff(failures: int, first: float, longest: float) -> float:
    """Seconds to wait after this many failures in a row."""
    return float(min(first * 2 ** min(failures - 1, 30), longest))
