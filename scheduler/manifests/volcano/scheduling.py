"""Volcano's `scheduling.volcano.sh/v1beta1`: PodGroup, Queue and NamespaceQueue."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from scheduler.manifests.dns import DNS_LABEL, DNS_SUBDOMAIN
from scheduler.manifests.kubernetes.pod import PREFERRED, REQUIRED
from scheduler.manifests.meta import (
    STORED_DEFAULT,
    Condition,
    Count,
    Json,
    LabelSelector,
    Manifest,
    Part,
    Positive,
    ResourceList,
)
from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE

Phase = Literal["Pending", "Inqueue", "Running", "Unknown", "Completed"]
QueueState = Literal["Open", "Closed", "Closing", "Unknown"]

BUILT_IN_SPECS: dict[str, Json] = {
    ROOT_QUEUE: {"weight": 1, "reclaimable": False},
    DEFAULT_QUEUE: {"weight": 1, "reclaimable": True, "parent": ROOT_QUEUE, "allowedNamespaces": ["*"]},
}


def stored_as(**rules: object) -> msgspec.Meta:
    """Rules that the CRD enforces and decoding does not, so that admission can word them and "" can mean unset."""
    return msgspec.Meta(extra_json_schema=rules)


ShortText = Annotated[str, stored_as(maxLength=253)]
ObjectName = Annotated[str, stored_as(maxLength=253, pattern=f"^{DNS_SUBDOMAIN}$")]
QueueName = Annotated[str, STORED_DEFAULT, stored_as(maxLength=253, pattern=f"^(namespace/)?{DNS_SUBDOMAIN}$")]
ParentName = Annotated[str, STORED_DEFAULT, stored_as(maxLength=261, pattern=f"^(cluster/)?{DNS_SUBDOMAIN}$")]
Tier = Annotated[int, msgspec.Meta(ge=0)]


class NetworkTopology(Part, frozen=True):
    mode: Annotated[Literal["hard", "soft"], STORED_DEFAULT] = "hard"
    highest_tier_allowed: Tier | None = None
    highest_tier_name: ShortText = ""


class SubGroupPolicy(Part, frozen=True):
    name: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    sub_group_size: Annotated[Positive, STORED_DEFAULT] = 1
    min_sub_groups: Annotated[Count, STORED_DEFAULT] = 0
    network_topology: NetworkTopology | None = None


class GroupTerm(Part, frozen=True):
    """Picks other PodGroups by their labels, and names a tier. Only a preferred term has a weight."""

    pod_group_selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None
    topology_tier: Tier | None = None
    topology_tier_name: ShortText = ""
    weight: int = 0


class GroupAntiAffinity(Part, frozen=True):
    required: tuple[GroupTerm, ...] = ()
    preferred: tuple[GroupTerm, ...] = ()


class TopologyAffinity(Part, frozen=True):
    pod_group_anti_affinity: GroupAntiAffinity = GroupAntiAffinity()


class PodGroupSpec(Part, frozen=True):
    min_member: Count = 0
    min_task_member: dict[str, int] = {}
    min_resources: ResourceList = {}
    queue: QueueName = "default"
    priority_class_name: ShortText = ""
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()
    topology_affinity: TopologyAffinity | None = None


class PodGroupCondition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    transition_id: str = msgspec.field(default="", name="transitionID")
    last_transition_time: datetime | None = None


class PodGroupStatus(Part, frozen=True):
    phase: Phase | None = None
    conditions: tuple[PodGroupCondition, ...] = ()
    running: Count = 0
    succeeded: Count = 0
    failed: Count = 0


class PodGroup(Manifest, frozen=True):
    """Pods that are scheduled together or not at all."""

    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()


class Guarantee(Part, frozen=True):
    resource: ResourceList = {}


class NodeGroupTerms(Part, frozen=True):
    required: tuple[str, ...] = msgspec.field(default=(), name=REQUIRED)
    preferred: tuple[str, ...] = msgspec.field(default=(), name=PREFERRED)


class QueueAffinity(Part, frozen=True):
    node_group_affinity: NodeGroupTerms | None = None
    node_group_anti_affinity: NodeGroupTerms | None = None


class ExtendCluster(Part, frozen=True):
    name: str = ""
    weight: int = 0
    capacity: ResourceList = {}


class QueueSpec(Part, frozen=True):
    parent: ObjectName = ""
    weight: Annotated[int, msgspec.Meta(ge=1, le=65535), STORED_DEFAULT] = 1
    priority: Count = 0
    reclaimable: bool | None = None
    capability: ResourceList = {}
    deserved: ResourceList = {}
    guarantee: Guarantee = Guarantee()
    allowed_namespaces: tuple[Annotated[str, stored_as(maxLength=63, pattern=rf"^(\*|{DNS_LABEL})$")], ...] = ()
    dequeue_strategy: Annotated[Literal["fifo", "traverse"], STORED_DEFAULT] = "traverse"
    affinity: QueueAffinity | None = None
    extend_clusters: tuple[ExtendCluster, ...] = ()
    type: str = ""


class QueueReservation(Part, frozen=True):
    nodes: tuple[str, ...] = ()
    resource: ResourceList = {}


class QueueStatus(Part, frozen=True):
    state: QueueState | None = None
    pending: Count = 0
    inqueue: Count = 0
    running: Count = 0
    unknown: Count = 0
    completed: Count = 0
    allocated: ResourceList = {}
    reservation: QueueReservation | None = None


class Queue(Manifest, frozen=True):
    """A share of the cluster, with its limits."""

    spec: QueueSpec = QueueSpec()
    status: QueueStatus = QueueStatus()


class NamespaceQueueSpec(Part, frozen=True):
    parent: ParentName = "cluster/default"
    state: Annotated[Literal["Open", "Closed"], STORED_DEFAULT] = "Open"
    priority: Count = 0
    reclaimable: bool | None = None
    capability: ResourceList = {}
    deserved: ResourceList = {}
    guarantee: Guarantee = Guarantee()
    dequeue_strategy: Annotated[Literal["fifo", "traverse"], STORED_DEFAULT] = "traverse"


class ObservedCondition(Condition, frozen=True):
    observed_generation: int = 0


class NamespaceQueueStatus(QueueStatus, frozen=True):
    conditions: tuple[ObservedCondition, ...] = ()


class NamespaceQueue(Manifest, frozen=True):
    """A queue that a namespace keeps for itself, below a cluster Queue."""

    spec: NamespaceQueueSpec = NamespaceQueueSpec()
    status: NamespaceQueueStatus = NamespaceQueueStatus()
