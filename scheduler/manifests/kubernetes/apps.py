"""Kubernetes' own owners of pods, with only the fields that their PodGroups and evictions depend on."""

import re

from scheduler.manifests.meta import Condition, Manifest, Part


class PodOwner(Manifest, frozen=True):
    @property
    def scaled_to_zero(self) -> bool:
        return False

    @property
    def suspended(self) -> bool:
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
    completions: int | None = None
    suspend: bool = False


class BatchJobStatus(Part, frozen=True):
    conditions: tuple[Condition, ...] = ()
    succeeded: int = 0
    failed_indexes: str = ""

    @property
    def given_up(self) -> int:
        """How many indexes get no pod again. They are written as in `1,3-5`."""
        spans = re.findall(r"(\d{1,10})(?:-(\d{1,10}))?", self.failed_indexes)
        return sum(int(last or first) - int(first) + 1 for first, last in spans)


class BatchJob(PodOwner, frozen=True):
    spec: BatchJobSpec = BatchJobSpec()
    status: BatchJobStatus = BatchJobStatus()

    @property
    def scaled_to_zero(self) -> bool:
        return self.spec.parallelism == 0

    @property
    def suspended(self) -> bool:
        return self.spec.suspend and not self.finished

    @property
    def finished(self) -> bool:
        return self.has_condition("Complete", "Failed")

    def has_condition(self, *types: str) -> bool:
        return any(each.type in types and each.status == "True" for each in self.status.conditions)
