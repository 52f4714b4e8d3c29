"""Remembers what was worked out for the last few values, since the pods and jobs of a backlog are mostly alike."""

from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

V = TypeVar("V")
R = TypeVar("R")

MOST_KEPT = 16


class Recent(Generic[V, R]):
    """Compares by equality, as structs that hold dicts have no hash. Callers must not change a result."""

    def __init__(self, work: Callable[[V], R]) -> None:
        self._work = work
        self._known: deque[tuple[V, R]] = deque(maxlen=MOST_KEPT)

    def __call__(self, value: V) -> R:
        for known, result in self._known.copy():
            if known == value:
                return result
        result = self._work(value)
        self._known.appendleft((value, result))
        return result
