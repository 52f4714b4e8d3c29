"""Lets a caller stop a write at the last moment, however long the adapter has waited or how often it has tried."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_guard: ContextVar[Callable[[], None] | None] = ContextVar("guard", default=None)


@contextmanager
def guarded(guard: Callable[[], None]) -> Iterator[None]:
    """Calls `guard` now, and again before each request that this thread writes with. It raises a ClusterError."""
    guard()
    token = _guard.set(guard)
    try:
        yield
    finally:
        _guard.reset(token)


def check_guard() -> None:
    if guard := _guard.get():
        guard()
