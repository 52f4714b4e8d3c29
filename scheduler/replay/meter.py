"""Counts what is allocated and what is fragmented. It is apart from the engine, and the same under any config."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from scheduler.manifests import names
from scheduler.plan.plan import Binding
from scheduler.replay.stage import cards_of
from scheduler.replay.trace import WHOLE, Fleet, Needs, TraceJob

#: Fragmentation is judged by this many of the trace's commonest kinds of GPU pod.
KINDS = 256
_STATES_KEPT = 2**16


class Seat(NamedTuple):
    node: str
    cards: tuple[int, ...]


class Meter:
    """GPUs are in thousandths. A free one is fragmented to the extent that the trace's GPU pods could not use it."""

    def __init__(self, fleet: Fleet, jobs: Sequence[TraceJob]) -> None:
        counts: Counter[Needs] = Counter()
        for job in jobs:
            counts[job.needs] += job.pods * bool(job.gpus)
        kinds = (+counts).most_common(KINDS)
        rows = [(each.cpu, each.memory, each.cards, each.part, pods) for each, pods in kinds]
        self._cpu, self._memory, self._cards, self._part, pods = np.array(rows, float).reshape(-1, 5).T
        self._weights = pods / max(1, pods.sum())
        self._models = {each.name: each.labels.get(names.GPU_MODEL, "") for each in fleet.machines}
        self._allowed = {
            model: np.array([not each.models or model in each.models for each, _ in kinds], bool)
            for model in set(self._models.values())
        }
        self._hosts = {each.name: (each.cpu, each.memory) for each in fleet.machines}
        self._free = {each.name: [WHOLE] * each.gpus for each in fleet.machines}
        # Nodes come into the same few states again and again.
        self._fragmented = lru_cache(_STATES_KEPT)(self._measure)
        self._fragments = {name: self._fragmented_on(name) for name in self._free}
        self.allocated = 0
        self.fragmented = sum(self._fragments.values())

    def take(self, binding: Binding, needs: Needs) -> Seat:
        """The engine does not say which whole GPUs a pod gets, so it has the first that are free."""
        free = self._free[binding.node]
        cards = cards_of(binding) if binding.grants else []
        cards = cards or [i for i, left in enumerate(free) if left == WHOLE][: needs.cards]
        seat = Seat(binding.node, tuple(cards))
        self._count(seat, needs, 1)
        return seat

    def release(self, seat: Seat, needs: Needs) -> None:
        self._count(seat, needs, -1)

    def _count(self, seat: Seat, needs: Needs, sign: int) -> None:
        node, (cpu, memory) = seat.node, self._hosts[seat.node]
        self._hosts[node] = cpu - sign * needs.cpu, memory - sign * needs.memory
        for card in seat.cards:
            self._free[node][card] -= sign * needs.part
        self.allocated += sign * needs.gpus
        before, self._fragments[node] = self._fragments[node], self._fragmented_on(node)
        self.fragmented += self._fragments[node] - before

    def _fragmented_on(self, node: str) -> int:
        return self._fragmented(self._models[node], *self._hosts[node], tuple(sorted(self._free[node])))

    def _measure(self, model: str, cpu: int, memory: int, cards: tuple[int, ...]) -> int:
        free = np.array(cards, int)
        enough = free >= self._part[:, None]
        fits = (enough.sum(axis=1) >= self._cards) & (self._cpu <= cpu) & (self._memory <= memory)
        usable = (enough @ free) * (fits & self._allowed[model])
        return round(float(self._weights @ (free.sum() - usable)))
