"""The engine frees a victim's quota when it decides. Nobody may be given that quota until the eviction has landed."""

import time
from collections.abc import Callable, Iterable

#: Sessions wait no longer than this for one plan's evictions.
PATIENCE_S = 15.0
#: Nor at all for a pod whose eviction has failed this often, so that one such pod cannot stop all scheduling.
MOST_FAILURES = 3


class EvictionsInDoubt:
    """`expect` and `remain` are for whoever holds the session lock, and `settle` for any thread."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._uids: set[str] = set()
        self._until = 0.0

    def expect(self, uids: Iterable[str], failures: dict[str, int]) -> None:
        self._uids = {uid for uid in uids if failures.get(uid, 0) < MOST_FAILURES}
        self._until = self._clock() + PATIENCE_S

    def settle(self, uid: str) -> bool:
        """It has landed, was refused, or is forgotten by the engine. Returns whether it was the last."""
        was_in_doubt = uid in self._uids
        self._uids.discard(uid)
        return was_in_doubt and not self._uids

    @property
    def remain(self) -> bool:
        return bool(self._uids) and self._clock() < self._until
