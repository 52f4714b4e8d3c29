"""Kubernetes' smaller kinds."""

from scheduler.manifests.meta import Manifest


class Namespace(Manifest, frozen=True):
    pass


class PriorityClass(Manifest, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"
