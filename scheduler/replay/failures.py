"""Nodes that die during a replay, and come back."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.manifests.health import UNREACHABLE_S, is_widespread
from scheduler.replay.trace import Fleet, ReplayError, TraceJob

#: From a node's death until its pods are gone, with Kubernetes' default grace period.
RECOVERY_S = UNREACHABLE_S + 30
MAX_FAILURES = 100_000
DAY = 86400


class Failure(NamedTuple):
    """Times are in seconds, on the trace's clock."""

    node: str
    at: float
    duration: float


def at_rate(jobs: Sequence[TraceJob], fleet: Fleet, per_day: float, duration: float, seed: int) -> list[Failure]:
    """At random, among the nodes with GPUs, for as long as the trace would last if no job waited."""
    first, last = min(job.submitted for job in jobs), max(job.submitted + job.duration for job in jobs)
    if (expected := per_day * (last - first) / DAY) > MAX_FAILURES:
        raise ReplayError(f"that rate comes to more than {MAX_FAILURES:,} failures, which is the limit")
    draw = np.random.default_rng(seed)
    hosts = [each.name for each in fleet.machines if each.gpus] or [each.name for each in fleet.machines]
    times = np.sort(draw.uniform(first, last, draw.poisson(expected)))
    return [Failure(hosts[draw.integers(len(hosts))], float(at), duration) for at in times]


class Outages:
    def __init__(self, failures: Iterable[Failure], nodes: int) -> None:
        changes = (((each.at, 1, each.node), (each.at + each.duration, -1, each.node)) for each in failures)
        # A node dies before it comes back, even in no time.
        self._changes = deque(sorted((each for pair in changes for each in pair), key=lambda each: (each[0], -each[1])))
        self._nodes = nodes
        self.down: Counter[str] = Counter()

    @property
    def next_at(self) -> float:
        return self._changes[0][0] if self._changes else math.inf

    @property
    def are_widespread(self) -> bool:
        return is_widespread(len(self.down), self._nodes)

    def until(self, now: float) -> Iterator[str]:
        """The nodes that die or come back by then, each as it does."""
        while self.next_at <= now:
            _, change, node = self._changes.popleft()
            self.down[node] += change
            if not self.down[node]:
                del self.down[node]
            yield node
