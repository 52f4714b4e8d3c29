"""What many selectors need to know, such as who reads, is looked up once in a request that changes nothing."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

_known: ContextVar[dict[Hashable, Any] | None] = ContextVar("known", default=None)


@contextmanager
def only_reading() -> Iterator[None]:
    token = _known.set({})
    try:
        yield
    finally:
        _known.reset(token)


def once_a_reading(look_up: Callable[P, T]) -> Callable[P, T]:
    """Outside `only_reading`, every call looks it up. What it returns must not be changed."""

    @wraps(look_up)
    def remembered(*args: P.args, **kwargs: P.kwargs) -> T:
        if (known := _known.get()) is None:
            return look_up(*args, **kwargs)
        if (key := (look_up, args, *kwargs.items())) not in known:
            known[key] = look_up(*args, **kwargs)
        return cast("T", known[key])

    return remembered
