from collections.abc import Sequence
from operator import attrgetter

from scheduler.framework.plugin import Reads
from scheduler.framework.stages import Protection
from scheduler.state.tasks import Task

_IS_CRITICAL = attrgetter("is_critical")


class Conformance(Protection[None]):
    """Pods that the cluster itself needs are never evicted."""

    name = "conformance"
    reads = Reads()

    def may_protect(self, victims: Sequence[Task]) -> bool:
        return any(map(_IS_CRITICAL, victims))

    def protects(self, victims: Sequence[Task], beside: Sequence[Task]) -> bool:
        return self.may_protect(victims)
