"""New pods and PodGroups that no session has decided on yet."""

import threading
import time
from collections import deque

from controlplane.cluster.scope import current_scope
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest
from scheduler.manifests.volcano.scheduling import PodGroup

#: So many arrivals within so long are a burst, which is cheaper to decide in a few large sessions.
BURST, BURST_WITHIN_S = 12, 0.5


class Arrivals:
    """The watches' threads `notice`. The loop calls `take` before it empties the inbox, and `decided` afterwards."""

    def __init__(self) -> None:
        self.wait = False
        #: Set while some wait that are no burst.
        self.has_few = threading.Event()
        self._few_in_hand = False
        self._times: deque[float] = deque(maxlen=BURST)

    @property
    def are_few(self) -> bool:
        """Whether a few wait, or are being decided."""
        return self._few_in_hand or self.has_few.is_set()

    def notice(self, old: Manifest | None, new: Manifest | None) -> None:
        if old is None and (isinstance(new, PodGroup) or _is_ours_to_place(new)):
            self._times.append(now := time.monotonic())
            self.wait = True
            is_burst = len(self._times) == BURST and now - self._times[0] < BURST_WITHIN_S
            (self.has_few.clear if is_burst else self.has_few.set)()

    def take(self) -> None:
        self._few_in_hand, self.wait = self.has_few.is_set(), False
        self.has_few.clear()

    def decided(self) -> None:
        self._few_in_hand = False


def _is_ours_to_place(obj: Manifest | None) -> bool:
    return (
        isinstance(obj, Pod) and not obj.spec.node_name and obj.spec.scheduler_name in current_scope().scheduler_names
    )
