"""Picking the best nodes, without a pass over all of them for every gang."""

import numpy as np

from scheduler.state.arrays import Floats, Ints
from scheduler.state.nodes.table import NodeTable

#: How many nodes are listed at a time.
LENGTH = 2048


def best_of(candidates: Ints, scores: Floats, rank: Ints, count: int) -> Ints:
    """The best `count` of the candidates, whose scores those are, ties going to the first name. In order of name."""
    if len(candidates) > count:
        lowest = scores.max() if count == 1 else np.partition(scores, -count)[-count]
        above, level = candidates[scores > lowest], candidates[scores == lowest]
        wanted = count - len(above)
        candidates = np.concatenate([above, level[np.argpartition(rank[level], wanted - 1)[:wanted]]])
    return candidates[np.argsort(rank[candidates])]


class Shortlist:
    """For one ranking: every node with a slot that is at least as good as some bar.

    A node that has not changed cannot have passed the bar, so only the changed ones are looked at again.
    """

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._listed: Ints = np.zeros(0, np.int64)
        self._bar = np.inf, 0
        self._as_of = len(nodes.touched)

    def __len__(self) -> int:
        return len(self._listed)

    def candidates(self, slots: Ints, scores: Floats, count: int) -> Ints:
        """Nodes with a slot, among which are the best `count` of all. The arrays are up to date."""
        nodes, rank = self._nodes, self._nodes.rank
        if nodes.size <= LENGTH:
            return np.flatnonzero(slots)
        changed, self._as_of = np.array(nodes.touched[self._as_of :], np.int64), len(nodes.touched)
        listed = self._listed[~nodes.mask_of(changed)[self._listed]]
        changed, (score, place) = np.unique(changed), self._bar
        passes = (scores[changed] > score) | ((scores[changed] == score) & (rank[changed] <= place))
        self._listed = np.concatenate([listed, changed[passes & (slots[changed] > 0)]])
        if len(self._listed) < count and score > -np.inf:
            self._draw_up(np.flatnonzero(slots), scores, max(LENGTH, count))
        return self._listed

    def _draw_up(self, candidates: Ints, scores: Floats, length: int) -> None:
        rank = self._nodes.rank
        if len(candidates) <= length:
            self._listed, self._bar = candidates, (-np.inf, 0)
            return
        self._listed = listed = best_of(candidates, scores[candidates], rank, length)
        lowest = scores[listed].min()
        self._bar = lowest, rank[listed[scores[listed] == lowest]].max()
