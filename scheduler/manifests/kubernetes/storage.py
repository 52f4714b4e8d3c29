"""The fields of Kubernetes' storage kinds that scheduling reads."""

from scheduler.manifests.kubernetes.disks import DiskSources
from scheduler.manifests.kubernetes.pod import NodeSelector, ResourceRequirements
from scheduler.manifests.meta import LabelSelector, Manifest, Part, Quantity, ResourceList


class ClaimSpec(Part, frozen=True):
    access_modes: tuple[str, ...] = ()
    resources: ResourceRequirements = ResourceRequirements()
    selector: LabelSelector | None = None
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class StoragePhase(Part, frozen=True):
    phase: str = ""


class PersistentVolumeClaim(Manifest, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: StoragePhase = StoragePhase()


class ClaimReference(Part, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class VolumeNodeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class CsiSource(Part, frozen=True):
    driver: str = ""


class VolumeSpec(DiskSources, frozen=True):
    access_modes: tuple[str, ...] = ()
    capacity: ResourceList = {}
    claim_ref: ClaimReference | None = None
    csi: CsiSource = CsiSource()
    node_affinity: VolumeNodeAffinity = VolumeNodeAffinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"


class PersistentVolume(Manifest, frozen=True):
    spec: VolumeSpec = VolumeSpec()
    status: StoragePhase = StoragePhase()


class TopologyRequirement(Part, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class TopologyTerm(Part, frozen=True):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Manifest, frozen=True):
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class AttachLimit(Part, frozen=True):
    count: int | None = None


class NodeDriver(Part, frozen=True):
    name: str
    allocatable: AttachLimit = AttachLimit()


class CsiNodeSpec(Part, frozen=True):
    drivers: tuple[NodeDriver, ...] = ()


class CsiNode(Manifest, frozen=True):
    spec: CsiNodeSpec = CsiNodeSpec()


class CsiDriverSpec(Part, frozen=True):
    storage_capacity: bool = False


class CsiDriver(Manifest, frozen=True):
    spec: CsiDriverSpec = CsiDriverSpec()


class CsiStorageCapacity(Manifest, frozen=True):
    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None
