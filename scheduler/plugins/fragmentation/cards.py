"""What is free on every shared NVIDIA card, as arrays with a row for each node."""

import numpy as np

from scheduler.plugins.deviceshare.cards import ALL_CORES
from scheduler.plugins.deviceshare.survey import DeviceCensus
from scheduler.plugins.deviceshare.wants import Ask
from scheduler.state.arrays import Floats


def part_of_card(ask: Ask, memory: Floats | float) -> Floats:
    """How much of a card with that much memory the ask takes: by memory or by cores, whichever is more."""
    by_memory = np.full_like(memory, ask.percent / 100, float) if ask.percent else ask.memory / np.maximum(memory, 1)
    return np.maximum(by_memory, ask.cores / ALL_CORES)


class FreeCards:
    """Only the nodes that have changed are looked at again. Rows are padded with cards that have no memory."""

    def __init__(self, nodes: int) -> None:
        self.memory: Floats = np.zeros((nodes, 1))
        #: The part of each card that is free, from 0 to 1.
        self.free: Floats = np.zeros((nodes, 1))
        #: By node, the sum of those parts, and how many cards are wholly free.
        self.total: Floats = np.zeros(nodes)
        self.empty: Floats = np.zeros(nodes)
        #: By node, the memory of its largest card, and the distinct values of that.
        self.largest: Floats = np.zeros(nodes)
        self.sizes: list[float] = []
        self._seen = np.zeros(nodes, np.int64)
        self._epoch = -1

    def refresh(self, census: DeviceCensus) -> None:
        book = census.book
        if not (changed := np.flatnonzero(self._seen != book.versions).tolist()):
            return
        census.refresh()
        for column in changed:
            cards = book.cards(book.state.nodes.names[column], census.family) or ()
            if (lacking := len(cards) - self.free.shape[1]) > 0:
                self.memory, self.free = (np.pad(each, ((0, 0), (0, lacking))) for each in (self.memory, self.free))
            free = [
                max(0, min((card.memory - use.memory) / card.memory, (ALL_CORES - use.cores) / ALL_CORES))
                if card.healthy and card.memory and use.slots < card.slots
                else 0
                for card, use in zip(cards, census.held[column][1], strict=True)
            ]
            memory, padding = [card.memory for card in cards], [0] * (self.free.shape[1] - len(cards))
            self.memory[column], self.free[column] = memory + padding, free + padding
            self.total[column], self.empty[column] = sum(free), free.count(1)
            self.largest[column] = max(memory, default=0)
        self._seen[:] = book.versions
        if self._epoch != book.epoch:
            self._epoch, self.sizes = book.epoch, np.unique(self.largest[self.largest > 0]).tolist()
