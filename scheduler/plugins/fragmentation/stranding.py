"""How many GPUs would stay unused, if pods like those of the mix kept coming."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scheduler.plugins.deviceshare.wants import Ask
from scheduler.plugins.fragmentation.mix import AskTotals
from scheduler.state.arrays import Floats

#: A card is reckoned in this many steps.
STEPS = 100
#: How many pods are taken to be offered to a gap on a card before it is given up.
OFFERS = 40
#: GPUs that are lost to pods of several GPUs still serve smaller ones, so they count for this much.
LOST_TO_LARGE = 0.25
#: Only so many of the sizes of such pods are looked at, those with the most GPUs first.
MAX_LARGE = 6
#: Counts are rounded to a power of this, so that most pods leave the table of gaps as it is.
COARSENESS = 1.25


class Large(NamedTuple):
    """The mean pod of those that want this many whole GPUs."""

    gpus: float
    cpu: float
    memory: float
    #: Their share of all GPUs that are asked for.
    share: float


class Stranding:
    def __init__(self, demands: Mapping[Ask, AskTotals], card_memory: float) -> None:
        """`card_memory` is that of a usual card, which turns an ask for memory into a part of a GPU."""
        self._demands = sorted(demands.items())
        self._gaps: dict[float, Floats] = {}
        gpus = sum(each.pods * ask.devices * _part(ask, card_memory) for ask, each in self._demands) or 1
        self._cpu = max(1, sum(each.cpu for _, each in self._demands) / gpus)
        self._memory = max(1, sum(each.memory for _, each in self._demands) / gpus)
        large = (
            Large(float(ask.devices), max(1, cpu / pods), max(1, memory / pods), pods * ask.devices / gpus)
            for ask, (pods, cpu, memory) in self._demands
            if ask.devices > 1 and _part(ask, card_memory) == 1
        )
        self._large = sorted(large, key=lambda each: -each.share)[:MAX_LARGE]

    def starved(self, gpus: Floats, cpu: Floats, memory: Floats) -> Floats:
        """Of the free GPUs of each node, those for which its free CPUs or memory would not last."""
        return np.maximum(gpus - np.minimum(cpu / self._cpu, memory / self._memory), 0)

    def lost_to_large(self, gpus: Floats, empty: Floats, cpu: Floats, memory: Floats) -> Floats | float:
        """Of the free GPUs of each node, those that pods of several GPUs could not fill. `empty` are wholly free."""
        lost: Floats | float = 0.0
        for each in self._large:
            pods = np.floor(np.minimum(empty / each.gpus, np.minimum(cpu / each.cpu, memory / each.memory)))
            lost = lost + (LOST_TO_LARGE * each.share) * (gpus - each.gpus * pods)
        return lost

    def gaps(self, card_memory: float) -> Floats:
        """By the free steps of such a card, the part of it that is expected to stay unused in the end."""
        if card_memory not in self._gaps:
            counts: Counter[int] = Counter()
            for ask, each in self._demands:
                counts[max(1, round(STEPS * _part(ask, card_memory)))] += each.pods * min(ask.devices, STEPS)
            powers = ((size, round(math.log(count, COARSENESS))) for size, count in counts.items())
            self._gaps[card_memory] = _gaps(tuple(sorted(powers)))
        return self._gaps[card_memory]


def _part(ask: Ask, card_memory: float) -> float:
    by_memory = ask.percent / 100 if ask.percent else ask.memory / max(card_memory, 1)
    return min(1, max(by_memory, ask.cores / 100))


@lru_cache(maxsize=64)
def _gaps(powers: tuple[tuple[int, int], ...]) -> Floats:
    """A gap stays if none of the pods offered fits it. Otherwise one that fits takes it, and leaves a smaller gap."""
    whole = sum(COARSENESS**power for _, power in powers)
    shares = [(size, COARSENESS**power / whole) for size, power in powers]
    unused: list[float] = []
    for free in range(STEPS + 1):
        fitting = [(size, share) for size, share in shares if size <= free]
        chance = sum(share for _, share in fitting)
        stays = math.exp(-OFFERS * chance)
        after = sum(share * unused[free - size] for size, share in fitting) / (chance or 1)
        unused.append(stays * free / STEPS + (1 - stays) * after)
    return np.array(unused)
