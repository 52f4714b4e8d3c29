"""Counts that hold no zeros."""

from typing import TypeVar

K = TypeVar("K")


def add_count(counts: dict[K, int], key: K, amount: int) -> None:
    if total := counts.get(key, 0) + amount:
        counts[key] = total
    else:
        counts.pop(key, None)
