"""How fast, and in what order, waiting jobs are told why they wait."""

from collections import OrderedDict
from collections.abc import Iterable

#: Statuses a second. Each comes with an event, which makes 50 requests: the default limit of kube-scheduler.
DEFAULT_RATE = 25
#: After a quiet spell, this many seconds' worth go out at once.
BURST_S = 20.0
#: The allowance comes in lumps: each write wakes watches, controllers and the mirror, which costs less by the batch.
REFILL_S = 3.0


class Backlog:
    """The statuses that jobs are owed, for one thread. A pod's name stands for its own, and `GROUP` for the PodGroup's.

    The oldest job and the newest take turns, so that none starves and one that has just come does not wait for all.
    """

    GROUP = ""

    def __init__(self) -> None:
        self._owed: OrderedDict[str, OrderedDict[str, None]] = OrderedDict()
        self._oldest: tuple[str, OrderedDict[str, None]] = "", OrderedDict()
        self._newest_next = False

    def add(self, job: str, names: Iterable[str]) -> None:
        """What is owed already keeps its place, but the PodGroup goes first."""
        if added := OrderedDict.fromkeys(names):
            if (owed := self._owed.setdefault(job, added)) is not added:
                owed.update(added)
            if self.GROUP in owed:
                owed.move_to_end(self.GROUP, last=False)

    def size(self) -> int:
        """For any thread."""
        return len(self._oldest[1]) + sum(map(len, list(self._owed.values())))

    def take(self) -> tuple[str, str] | None:
        """A job's key and a name."""
        self._newest_next = not self._newest_next
        if self._newest_next and self._owed:
            job, owed = next(reversed(self._owed.items()))
            if len(owed) == 1:
                del self._owed[job]
        else:
            # It is taken out, so that what it is owed from now on cannot keep it at the front.
            if not self._oldest[1] and self._owed:
                self._oldest = self._owed.popitem(last=False)
            job, owed = self._oldest
        return (job, owed.popitem(last=False)[0]) if owed else None
