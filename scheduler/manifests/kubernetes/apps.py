"""Kubernetes' own owners of pods, with only the fields that their PodGroups and evictions depend on."""

from scheduler.manifests.meta import Condition, Manifest, Part
from scheduler.manifests.names import SUSPENDED_TO_EVICT


class PodOwner(Manifest, frozen=True):
    @property
    def scaled_to_zero(self) -> bool:
        return False

    @property
    def finished(self) -> bool:
        return False


class Scale(Part, frozen=True):
    replicas: int = 1


class Replicated(PodOwner, frozen=True):
    spec: Scale = Scale()

    @property
    def scaled_to_zero(self) -> bool:
        return self.spec.replicas == 0


class ReplicaSet(Replicated, frozen=True):
    pass


class StatefulSet(Replicated, frozen=True):
    pass


class DaemonSet(PodOwner, frozen=True):
    pass


class BatchJobSpec(Part, frozen=True):
    parallelism: int = 1
    suspend: bool = False
    completions: int | None = None
    managed_by: str = ""


class BatchJobStatus(Part, frozen=True):
    conditions: tuple[Condition, ...] = ()
    active: int = 0
    succeeded: int = 0


class BatchJob(PodOwner, frozen=True):
    spec: BatchJobSpec = BatchJobSpec()
    status: BatchJobStatus = BatchJobStatus()

    @property
    def scaled_to_zero(self) -> bool:
        """One that is suspended for an eviction will be back, and keeps its place in line."""
        return (self.spec.suspend and SUSPENDED_TO_EVICT not in self.metadata.annotations) or self.spec.parallelism == 0

    @property
    def finished(self) -> bool:
        return self.has_condition("Complete", "Failed")

    def has_condition(self, *types: str) -> bool:
        return any(each.type in types and each.status == "True" for each in self.status.conditions)
