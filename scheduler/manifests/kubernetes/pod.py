"""The fields of a Pod that scheduling and the controllers read."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec.structs import replace

from scheduler.manifests.kubernetes.disks import DiskSources
from scheduler.manifests.meta import (
    Condition,
    Json,
    LabelSelector,
    Manifest,
    ObjectMeta,
    Part,
    Requirement,
    ResourceList,
    same_but_for_version,
)


class ResourceRequirements(Part, frozen=True):
    requests: ResourceList = {}
    limits: ResourceList = {}


class ContainerPort(Part, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = msgspec.field(default="", name="hostIP")
    protocol: str = "TCP"


class Container(Part, frozen=True):
    name: str = ""
    image: str = ""
    resources: ResourceRequirements = ResourceRequirements()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        """Of an init container: whether it keeps running beside the others."""
        return self.restart_policy == "Always"


class Toleration(Part, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class NodeSelectorTerm(Part, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()


class NodeSelector(Part, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class PreferredNodeTerm(Part, frozen=True):
    weight: int
    preference: NodeSelectorTerm = NodeSelectorTerm()


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Part, frozen=True):
    required: NodeSelector | None = msgspec.field(default=None, name=REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = msgspec.field(default=(), name=PREFERRED)


class PodAffinityTerm(Part, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPodTerm(Part, frozen=True):
    weight: int
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Part, frozen=True):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(default=(), name=REQUIRED)
    preferred: tuple[PreferredPodTerm, ...] = msgspec.field(default=(), name=PREFERRED)


class Affinity(Part, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Part, frozen=True):
    topology_key: str
    max_skew: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: int | None = None
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class ClaimSource(Part, frozen=True):
    claim_name: str = ""
    read_only: bool = False


class Volume(DiskSources, frozen=True):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Json | None = None
    #: Disks that are named in the pod itself, and that no driver attaches.
    iscsi: Json | None = None
    fc: Json | None = None
    rbd: Json | None = None

    @property
    def is_block_device(self) -> bool:
        return any((self.disk, self.iscsi, self.fc, self.rbd))

    def exclusive_uses(self) -> Iterator[tuple[str, bool]]:
        """The names under which kube-scheduler lets only readers share its disk, and whether it only reads."""
        if disk := self.aws_elastic_block_store:
            yield f"EBS {disk.get('volumeID')}", False
        if disk := self.gce_persistent_disk:
            yield f"GCE {disk.get('pdName')}", bool(disk.get("readOnly"))
        if disk := self.iscsi:
            yield f"iSCSI {disk.get('iqn')}", bool(disk.get("readOnly"))
        if (disk := self.rbd) and isinstance(monitors := disk.get("monitors"), list):
            for monitor in monitors:
                yield f"RBD {disk.get('pool') or 'rbd'}/{disk.get('image')} at {monitor}", bool(disk.get("readOnly"))


class Named(Part, frozen=True):
    name: str = ""


class PodClaim(Part, frozen=True):
    """A ResourceClaim that the pod uses. In its status, the one that was made from the template."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class PodSpec(Part, frozen=True):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    restart_policy: str = "Always"
    active_deadline_seconds: int | None = None
    host_network: bool = False
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    overhead: ResourceList = {}
    resources: ResourceRequirements | None = None
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodClaim, ...] = ()


class ContainerWaiting(Part, frozen=True):
    reason: str = ""
    message: str = ""


class ContainerEnd(Part, frozen=True):
    exit_code: int = 0
    reason: str = ""
    finished_at: datetime | None = None
    message: str = ""


class ContainerState(Part, frozen=True):
    waiting: ContainerWaiting | None = None
    terminated: ContainerEnd | None = None


class GivenResources(Part, frozen=True):
    requests: ResourceList = {}


class ContainerStatus(Part, frozen=True):
    name: str = ""
    ready: bool = False
    restart_count: int = 0
    state: ContainerState = ContainerState()
    #: What the kubelet has set aside for it, and what it runs with. They differ from the spec during a resize.
    allocated_resources: ResourceList = {}
    resources: GivenResources | None = None


class PodStatus(Part, frozen=True):
    phase: str = "Pending"
    #: Why the kubelet has rejected or evicted it, such as OutOfcpu. No container's status tells that.
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodClaim, ...] = ()
    #: As in a container's status, for a pod with resources of its own.
    allocated_resources: ResourceList = {}
    resources: GivenResources | None = None
    #: Before Kubernetes 1.33, in place of the condition PodResizePending.
    resize: str = ""


class Pod(Manifest, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def finished_at(self) -> float:
        """When the last of its containers ended, or 0 if none says so."""
        ends = (
            each.state.terminated for each in (*self.status.init_container_statuses, *self.status.container_statuses)
        )
        return max((end.finished_at.timestamp() for end in ends if end and end.finished_at), default=0.0)

    def condition(self, type: str) -> Condition | None:
        for each in self.status.conditions:
            if each.type == type:
                return each
        return None


class PodTemplate(Part, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: PodSpec = PodSpec()


def only_conditions_differ(old: Manifest | None, new: Manifest | None) -> bool:
    """Whether both are versions of one unbound pod, and at most what it is told of its wait has changed."""
    return (
        isinstance(old, Pod)
        and isinstance(new, Pod)
        and not new.spec.node_name
        and old.spec == new.spec
        and replace(old.status, conditions=new.status.conditions) == new.status
        and same_but_for_version(old.metadata, new.metadata)
    )
