"""The token bucket, and the limit on the requests that a worker's roles make of the API server."""

import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from controlplane.cluster.port import Cluster

P = ParamSpec("P")
R = TypeVar("R")

#: After a quiet spell, this many seconds' worth go out at once.
BURST_S = 1.0


class TokenBucket:
    """It starts full, and holds `burst_s` seconds' worth at most. It may be overdrawn. For one thread at a time."""

    def __init__(self, rate: float, burst_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._clock = rate, clock
        self.left = self._most = rate * burst_s
        self._counted_at = clock()

    def refill(self, *, every: float = 0.0) -> None:
        """Adds what has accrued, if that is at least `every` seconds' worth."""
        now = self._clock()
        if (passed := now - self._counted_at) >= every:
            self.left, self._counted_at = min(self._most, self.left + passed * self._rate), now

    def spend(self, tokens: float = 1) -> None:
        self.left -= tokens

    def seconds_until(self, tokens: float) -> float:
        """From the last refill until it holds that many, or is full."""
        return max(0.0, (min(tokens, self._most) - self.left) / self._rate)


class RateLimit:
    """Hands out turns in the order in which threads ask, `rate` a second."""

    def __init__(
        self, rate: float, count: Callable[[float], None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        """`count` is given each pause."""
        self._bucket, self._count = TokenBucket(rate, BURST_S, clock), count
        self._lock = threading.Lock()

    def take_turn(self) -> float:
        """The seconds until it comes."""
        with self._lock:
            self._bucket.refill()
            self._bucket.spend()
            pause = self._bucket.seconds_until(0)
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
        self.list, self.get, self.log = limited(cluster.list), limited(cluster.get), limited(cluster.log)
        self.create, self.patch, self.delete = limited(cluster.create), limited(cluster.patch), limited(cluster.delete)
        self.bind, self.evict = limited(cluster.bind), limited(cluster.evict)
