"""One claim: what it has been given, and which pods keep that in use."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.manifests.amounts import Amounts
from scheduler.manifests.kubernetes.resource import Consumer, ResourceClaim
from scheduler.plugins.dra.allocations import Allocation, ClaimGrant
from scheduler.plugins.dra.demands import ClaimDemand
from scheduler.state.tasks import Status, Task


class ClaimUse(NamedTuple):
    """A pod's use of a claim, on its node."""

    status: Status
    grant: ClaimGrant | None
    #: What the claim asks for, unless the pod's own request pays for that.
    unpaid: ClaimDemand | None


@dataclass(slots=True, eq=False)
class ClaimAccount:
    key: str
    #: None while only pods name it.
    claim: ResourceClaim | None = None
    #: What it asks for, or why that cannot be read.
    demand: ClaimDemand | str = ""
    stored: Allocation | None = None
    #: By name, the pods that name it.
    users: dict[str, Task] = field(default_factory=dict)
    holders: dict[Task, ClaimUse] = field(default_factory=dict)
    #: What counts: the stored allocation, or else the one that its holders were granted.
    allocation: Allocation | None = None
    #: Whether that will be freed once the leaving pods have gone.
    ending: bool = False
    #: Whether Pumice is taking the stored allocation back, and the watch does not show that yet.
    releasing: bool = False
    #: By job key, what that job is charged for it.
    charges: dict[str, Amounts] = field(default_factory=dict)

    @property
    def consumers(self) -> tuple[Consumer, ...]:
        return self.claim.status.reserved_for if self.claim else ()

    @property
    def promise(self) -> ClaimGrant | None:
        return next((each.grant for each in self.holders.values() if each.grant), None)

    @property
    def is_abandoned(self) -> bool:
        """Whether it is reserved only for pods that have ended or gone, so that Kubernetes will free it."""
        return bool(self.consumers) and all(_is_pod(each) and not self.task_of(each) for each in self.consumers)

    @property
    def is_only_pipelined(self) -> bool:
        """Then its devices may still be in use by pods that are leaving."""
        is_promised = self.allocation is not None and self.allocation is not self.stored
        return is_promised and all(each.status is Status.PIPELINED for each in self.holders.values())

    def task_of(self, consumer: Consumer) -> Task | None:
        task = self.users.get(consumer.name) if _is_pod(consumer) else None
        is_live = task and task.status <= Status.STUCK and task.pod.metadata.uid in ("", consumer.uid)
        return task if is_live else None

    def ends_without(self, gone: Collection[Task] = ()) -> bool:
        """Whether its devices come free once those pods and the leaving ones have gone."""
        if any(each.status is not Status.LEAVING and task not in gone for task, each in self.holders.items()):
            return False
        if self.allocation is not self.stored:
            return True
        return bool(self.consumers) and all(
            _is_pod(each) and ((task := self.task_of(each)) is None or task in self.holders) for each in self.consumers
        )


def _is_pod(consumer: Consumer) -> bool:
    return (consumer.api_group, consumer.resource) == ("", "pods")
