from collections.abc import Sequence

from scheduler.framework.plugin import Reads
from scheduler.framework.stages import Protection
from scheduler.state.tasks import Task

CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


class Conformance(Protection[None]):
    """Pods that the cluster itself needs are never evicted."""

    name = "conformance"
    reads = Reads()

    def protects(self, victims: Sequence[Task], beside: Sequence[Task]) -> bool:
        return any(map(is_critical, victims))


def is_critical(task: Task) -> bool:
    return task.pod.metadata.namespace == "kube-system" or task.pod.spec.priority_class_name in CRITICAL_CLASSES
