"""Weighted max-min fairness."""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple


class Demand(NamedTuple):
    most: int
    weight: int = 1
    #: It gets this much even if it wants less.
    least: int = 0


def fill(total: int, demands: Mapping[str, Demand]) -> dict[str, int]:
    """Raises everyone's amount per weight together, each between its bounds, until the total is spent. Rounds down."""
    # Each demand grows from the level at which it passes its least to the one at which it has its most.
    turns = sorted(
        (Fraction(bound, each.weight), sign * each.weight)
        for each in demands.values()
        if each.most > each.least
        for bound, sign in ((each.least, 1), (each.most, -1))
    )
    left, level, growing = Fraction(total - sum(each.least for each in demands.values())), Fraction(0), 0
    for turn, change in turns if left > 0 else ():
        if growing and (turn - level) * growing >= left:
            level += left / growing
            break
        left, level, growing = left - (turn - level) * growing, turn, growing + change
    return {key: max(each.least, min(each.most, int(level * each.weight))) for key, each in demands.items()}
