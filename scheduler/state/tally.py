"""Sums and counts that are cheap to keep."""

from typing import TypeVar

from scheduler.manifests.amounts import Amounts, add_to
from scheduler.manifests.gpus import Holding
from scheduler.state.shapes import Shape

K = TypeVar("K")


class Tally:
    """Counts pods by shape, and adds their requests up only when the sum is read. A move and its undoing cancel out."""

    __slots__ = ("_sum", "_unsummed", "_with_unstated")

    def __init__(self, with_unstated: bool = False) -> None:
        self._sum: Amounts = {}
        self._unsummed: dict[Shape | Holding, int] = {}
        self._with_unstated = with_unstated

    def add(self, shape: Shape | Holding, pods: int) -> None:
        self._unsummed[shape] = self._unsummed.get(shape, 0) + pods

    def amounts(self) -> Amounts:
        """The caller must not change them, and must copy them to keep them."""
        while self._unsummed:
            shape, pods = self._unsummed.popitem()
            if pods:
                add_to(
                    self._sum,
                    shape.footprint if self._with_unstated and isinstance(shape, Shape) else shape.request,
                    pods,
                )
        return self._sum


def add_count(counts: dict[K, int], key: K, amount: int) -> None:
    """The counts hold no zeros."""
    if total := counts.get(key, 0) + amount:
        counts[key] = total
    else:
        counts.pop(key, None)
