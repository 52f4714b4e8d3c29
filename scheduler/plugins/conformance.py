from scheduler.framework.plugin import Plugin
from scheduler.state.tasks import Task

CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")


class Conformance(Plugin[None]):
    """Pods that the cluster itself needs are never evicted."""

    name = "conformance"

    def shields(self, task: Task) -> bool:
        return task.pod.metadata.namespace == "kube-system" or task.pod.spec.priority_class_name in CRITICAL_CLASSES
