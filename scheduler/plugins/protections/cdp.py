from collections.abc import Sequence

from scheduler.framework.plugin import Reads
from scheduler.framework.stages import Protection
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.names import COOLDOWN_TIME
from scheduler.state.tasks import Task


class CoolDown(Protection[None]):
    """A pod is not evicted for its `volcano.sh/cooldown-time` after it was scheduled."""

    name = "cdp"
    reads = Reads()
    shield = COOLDOWN_TIME

    def may_protect(self, victims: Sequence[Task]) -> bool:
        return any(map(_cooldown, victims))

    def protects(self, victims: Sequence[Task], beside: Sequence[Task]) -> bool:
        if not self.may_protect(victims):
            return False
        ends = [task.bound_at + seconds for task in victims if (seconds := _cooldown(task)) and not task.fresh]
        if cooling := max(ends, default=0.0) > self.session.now:
            self.session.wake_by(max(ends))
        return cooling


def _cooldown(task: Task) -> float:
    meta = task.pod.metadata
    text = meta.labels.get(COOLDOWN_TIME) or meta.annotations.get(COOLDOWN_TIME)
    try:
        return parse_duration(text) if text else 0.0
    except ValueError:
        return 0.0
