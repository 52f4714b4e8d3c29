"""Kubernetes' own owners of pods, with only the fields that their PodGroups and evictions depend on."""

from scheduler.manifests.meta import Condition, Manifest, Part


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


class BatchJobStatus(Part, frozen=True):
    conditions: tuple[Condition, ...] = ()


class BatchJob(PodOwner, frozen=True):
    spec: BatchJobSpec = BatchJobSpec()
    status: BatchJobStatus = BatchJobStatus()

    @property
    def scaled_to_zero(self) -> bool:
        return self.spec.suspend or self.spec.parallelism == 0

    @property
    def finished(self) -> bool:
        return self.has_condition("Complete", "Failed")

    def has_condition(self, *types: str) -> bool:
        return any(each.type in types and each.status == "True" for each in self.status.conditions)
