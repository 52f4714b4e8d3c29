"""Weighted max-min fairness."""

import math
from collections.abc import Mapping
from typing import NamedTuple


class Claimant(NamedTuple):
    most: int
    weight: int = 1
    #: It gets this much even if it wants less.
    least: int = 0


def fill(total: int, demands: Mapping[str, Claimant]) -> dict[str, int]:
    """Raises everyone's amount per weight together, each between its bounds, until the total is spent. Rounds down."""
    # Each demand grows from the level at which it passes its least to the one at which it has its most.
    # Levels are counted in parts of `scale`, which makes them whole numbers.
    scale = math.lcm(*{each.weight for each in demands.values() if each.most > each.least})
    turns = sorted(
        (bound * (scale // each.weight), sign * each.weight)
        for each in demands.values()
        if each.most > each.least
        for bound, sign in ((each.least, 1), (each.most, -1))
    )
    left, level, growing = (total - sum(each.least for each in demands.values())) * scale, 0, 0
    for turn, change in turns if left > 0 else ():
        if growing and (turn - level) * growing >= left:
            level, scale = level * growing + left, scale * growing
            break
        left, level, growing = left - (turn - level) * growing, turn, growing + change
    return {key: max(each.least, min(each.most, level * each.weight // scale)) for key, each in demands.items()}
