"""The fields of `kueue.x-k8s.io/v1beta2` that drains read. Its kinds are Kueue's to install."""

from collections.abc import Iterator

from scheduler.manifests.kinds import Kind
from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.kubernetes.pod import PodTemplate, Toleration
from scheduler.manifests.meta import Condition, Manifest, Part, Quantity, ResourceList
from scheduler.manifests.names import DRAIN_PREFIX, HOSTNAME

#: Kueue's annotation and label on a pod, which name its Workload and its pod set.
POD_WORKLOAD, POD_SET = "kueue.x-k8s.io/workload", "kueue.x-k8s.io/podset"
QUOTA_RESERVED, EVICTED, FINISHED = "QuotaReserved", "Evicted", "Finished"
#: A drained node's taint and owner. They are not the scheduler's, so neither janitor lifts the other's.
TAINT, OWNER = "pumice.dev/kueue-drain", "pumice.dev/kueue-drain-owner"
#: On a node for a moment, to have Kueue try its waiting Workloads again.
REMINDER = "pumice.dev/kueue-reminder"
#: The type of the condition that tells a hero of its drain.
NOTE = "pumice.dev/HeroDrain"


class TopologyRequest(Part, frozen=True):
    required: str = ""
    pod_set_slice_required_topology: str = ""
    pod_set_slice_size: int = 0
    podset_slice_required_topology_constraints: tuple[Part, ...] = ()


class PodSet(Part, frozen=True):
    name: str = "main"
    count: int = 1
    template: PodTemplate = PodTemplate()
    topology_request: TopologyRequest = TopologyRequest()


class ClassReference(Part, frozen=True):
    kind: str = ""
    name: str = ""


class WorkloadSpec(Part, frozen=True):
    pod_sets: tuple[PodSet, ...] = ()
    queue_name: str = ""
    priority_class_ref: ClassReference = ClassReference()
    priority: int = 0
    active: bool = True


class Affixed(Part, frozen=True):
    prefix: str = ""
    suffix: str = ""
    roots: tuple[str, ...] = ()


class LevelValues(Part, frozen=True):
    universal: str = ""
    individual: Affixed | None = None


class PodCounts(Part, frozen=True):
    universal: int = 0
    individual: tuple[int, ...] = ()


class AssignmentSlice(Part, frozen=True):
    values_per_level: tuple[LevelValues, ...] = ()
    pod_counts: PodCounts = PodCounts()


class TopologyAssignment(Part, frozen=True):
    levels: tuple[str, ...] = ()
    slices: tuple[AssignmentSlice, ...] = ()

    def hosts(self) -> Iterator[tuple[str, int]]:
        """Each host name with its number of pods. None if Kueue has left the choice of nodes to kube-scheduler."""
        for each in self.slices if self.levels[-1:] == (HOSTNAME,) else ():
            for values in each.values_per_level[-1:]:
                own, counts = values.individual, each.pod_counts
                hosts = [own.prefix + root + own.suffix for root in own.roots] if own else [values.universal]
                yield from zip(hosts, counts.individual or [counts.universal] * len(hosts), strict=False)


class PodSetAssignment(Part, frozen=True):
    name: str = "main"
    flavors: dict[str, str] = {}
    resource_usage: ResourceList = {}
    count: int | None = None
    topology_assignment: TopologyAssignment = TopologyAssignment()


class WorkloadAdmission(Part, frozen=True):
    cluster_queue: str = ""
    pod_set_assignments: tuple[PodSetAssignment, ...] = ()


class ReclaimablePods(Part, frozen=True):
    name: str = "main"
    count: int = 0


class WorkloadStatus(Part, frozen=True):
    conditions: tuple[Condition, ...] = ()
    admission: WorkloadAdmission | None = None
    reclaimable_pods: tuple[ReclaimablePods, ...] = ()


class Workload(Manifest, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()

    def condition(self, type: str) -> Condition:
        return next((each for each in self.status.conditions if each.type == type), Condition())

    @property
    def is_over(self) -> bool:
        return self.condition(FINISHED).status == "True" or self.metadata.deletion_timestamp is not None

    @property
    def admission(self) -> WorkloadAdmission | None:
        """None unless it holds its room, and is to keep it."""
        is_leaving = self.is_over or not self.spec.active or self.condition(EVICTED).status == "True"
        return None if is_leaving else self.status.admission

    @property
    def drain_record(self) -> dict[str, str]:
        """What a PodGroup keeps in annotations. Here it is in the status, which users may not write."""
        return {each.type: each.message for each in self.status.conditions if each.type.startswith(DRAIN_PREFIX)}


class ResourceQuota(Part, frozen=True):
    name: str = ""
    nominal_quota: Quantity = 0
    borrowing_limit: Quantity | None = None


class FlavorQuotas(Part, frozen=True):
    name: str = ""
    resources: tuple[ResourceQuota, ...] = ()


class ResourceGroup(Part, frozen=True):
    flavors: tuple[FlavorQuotas, ...] = ()


class ClusterQueueSpec(Part, frozen=True):
    cohort_name: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()


class ClusterQueue(Manifest, frozen=True):
    spec: ClusterQueueSpec = ClusterQueueSpec()

    @property
    def flavors(self) -> list[FlavorQuotas]:
        return [each for group in self.spec.resource_groups for each in group.flavors]


class LocalQueueSpec(Part, frozen=True):
    cluster_queue: str = ""


class LocalQueue(Manifest, frozen=True):
    spec: LocalQueueSpec = LocalQueueSpec()


class FlavorSpec(Part, frozen=True):
    node_labels: dict[str, str] = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class ResourceFlavor(Manifest, frozen=True):
    spec: FlavorSpec = FlavorSpec()


class Level(Part, frozen=True):
    node_label: str = ""


class TopologySpec(Part, frozen=True):
    #: The widest first.
    levels: tuple[Level, ...] = ()


class Topology(Manifest, frozen=True):
    spec: TopologySpec = TopologySpec()


class WorkloadPriorityClass(Manifest, frozen=True):
    value: int = 0


API = "kueue.x-k8s.io/v1beta2"
WORKLOAD = Kind(API, "Workload", "workloads", Workload, has_status=True)
CLUSTER_QUEUE = Kind(API, "ClusterQueue", "clusterqueues", ClusterQueue, namespaced=False, has_status=True)
LOCAL_QUEUE = Kind(API, "LocalQueue", "localqueues", LocalQueue, has_status=True)
RESOURCE_FLAVOR = Kind(API, "ResourceFlavor", "resourceflavors", ResourceFlavor, namespaced=False)
TOPOLOGY = Kind(API, "Topology", "topologies", Topology, namespaced=False)
WORKLOAD_PRIORITY_CLASS = Kind(
    API, "WorkloadPriorityClass", "workloadpriorityclasses", WorkloadPriorityClass, namespaced=False
)
KUEUE_KINDS = (WORKLOAD, CLUSTER_QUEUE, LOCAL_QUEUE, RESOURCE_FLAVOR, TOPOLOGY, WORKLOAD_PRIORITY_CLASS)
