"""The fields of a Node that scheduling reads."""

from datetime import datetime

from scheduler.manifests.meta import Manifest, Part, ResourceList


class Taint(Part, frozen=True, order=True):
    key: str
    value: str = ""
    effect: str = ""

    @property
    def is_hard(self) -> bool:
        """Whether it keeps off every pod that does not tolerate it."""
        return self.effect in ("NoSchedule", "NoExecute")


class NodeSpec(Part, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeCondition(Part, frozen=True):
    """Without the time of its heartbeat, which would read as a change."""

    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


class NodeImage(Part, frozen=True):
    names: tuple[str, ...] = ()
    size_bytes: int = 0


class NodeStatus(Part, frozen=True):
    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    conditions: tuple[NodeCondition, ...] = ()
    images: tuple[NodeImage, ...] = ()


class Node(Manifest, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def ready(self) -> bool:
        """A node that reports no Ready condition counts as ready, as in Volcano."""
        conditions = self.status.conditions
        return not conditions or all(each.status == "True" for each in conditions if each.type == "Ready")
