"""A limit on the requests that a worker's roles make of the API server."""

import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from controlplane.cluster.port import Cluster

P = ParamSpec("P")
R = TypeVar("R")

#: After a quiet spell, this many seconds' worth go out at once.
BURST_S = 1.0


class RateLimit:
    """Hands out turns in the order in which threads ask, `rate` a second."""

    def __init__(
        self, rate: float, count: Callable[[float], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        """`count` is given each pause."""
        self._gap, self._count, self._clock = 1 / rate, count, clock
        self._lock = threading.Lock()
        self._last_turn = clock() - BURST_S

    def take_turn(self) -> float:
        """The seconds until it comes."""
        with self._lock:
            now = self._clock()
            self._last_turn = max(self._last_turn, now - BURST_S) + self._gap
            pause = max(0.0, self._last_turn - now)
        self._count(pause)
        return pause


class LimitedCluster:
    """Goes around a fenced cluster, so that the fence is asked after the wait.

    Once the term is `over` nothing waits: a worker that stops has only moments to finish binding a gang.
    """

    def __init__(self, cluster: Cluster, limit: RateLimit, over: threading.Event) -> None:
        def limited(call: Callable[P, R]) -> Callable[P, R]:
            def wait_and_call(*arguments: P.args, **keywords: P.kwargs) -> R:
                if not over.is_set() and (pause := limit.take_turn()):
                    over.wait(pause)
                return call(*arguments, **keywords)

            return wait_and_call

        self.is_sandbox, self.watch, self.close = cluster.is_sandbox, cluster.watch, cluster.close
        self.list, self.get = limited(cluster.list), limited(cluster.get)
        self.create, self.patch, self.delete = limited(cluster.create), limited(cluster.patch), limited(cluster.delete)
        self.bind, self.evict = limited(cluster.bind), limited(cluster.evict)
