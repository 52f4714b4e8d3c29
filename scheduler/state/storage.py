"""Claims, volumes and their classes, and which nodes use them."""

from collections import Counter
from typing import Any

from scheduler.manifests import kinds
from scheduler.manifests.amounts import parse_amounts
from scheduler.manifests.kubernetes import storage
from scheduler.manifests.kubernetes.disks import Disk, driver_for
from scheduler.manifests.kubernetes.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from scheduler.manifests.meta import Manifest, object_key
from scheduler.plan.plan import ClaimBinding
from scheduler.state.tally import add_count
from scheduler.state.tasks import Status, Task

KINDS = (
    kinds.PERSISTENT_VOLUME_CLAIM,
    kinds.PERSISTENT_VOLUME,
    kinds.STORAGE_CLASS,
    kinds.CSI_NODE,
    kinds.CSI_DRIVER,
    kinds.CSI_STORAGE_CAPACITY,
)


def size_of(obj: Manifest) -> int:
    """The bytes that a claim asks for, a volume has or a driver can make. Raises ManifestError."""
    match obj:
        case PersistentVolumeClaim():
            return parse_amounts(obj.spec.resources.requests, "spec.resources.requests").get("storage", 0)
        case PersistentVolume():
            return parse_amounts(obj.spec.capacity, "spec.capacity").get("storage", 0)
        case storage.CsiStorageCapacity():
            largest = obj.capacity if obj.maximum_volume_size is None else obj.maximum_volume_size
            return parse_amounts({"storage": largest or 0}, "capacity")["storage"]
    return 0


class Storage:
    def __init__(self) -> None:
        self.claims: dict[str, PersistentVolumeClaim] = {}
        self.volumes: dict[str, PersistentVolume] = {}
        self.classes: dict[str, StorageClass] = {}
        self.csi_nodes: dict[str, storage.CsiNode] = {}
        self.drivers: dict[str, storage.CsiDriver] = {}
        self.capacities: dict[str, storage.CsiStorageCapacity] = {}
        #: Rise when any of those objects changes, and when a CSINode does.
        self.epoch = self.limits_epoch = 0
        #: By claim or inline disk, how many pods on each node use it, and how many of all those are leaving.
        self.users: dict[str | Disk, Counter[int]] = {}
        self.leaving_users: Counter[str | Disk] = Counter()
        #: By driver, how many of its volumes each node has attached.
        self.attached: dict[str, Counter[int]] = {}
        #: By claim, what it has been promised for pods that are placed but not yet bound.
        self.promised: dict[str, ClaimBinding] = {}
        self._promises: Counter[str] = Counter()
        self._counted_under: dict[str | Disk, str] = {}
        self._by_kind: dict[kinds.Kind, dict[str, Any]] = dict(
            zip(
                KINDS,
                (self.claims, self.volumes, self.classes, self.csi_nodes, self.drivers, self.capacities),
                strict=True,
            )
        )

    def put(self, obj: Manifest) -> None:
        """Raises ManifestError."""
        size_of(obj)
        self._by_kind[kinds.kind_of(obj)][obj.key] = obj
        self._changed(obj)

    def drop(self, obj: Manifest) -> None:
        if old := self._by_kind[kinds.kind_of(obj)].pop(obj.key, None):
            self._changed(old)

    def driver_of(self, key: str | Disk) -> str:
        """The CSI driver that attaches the claim's volume or the disk, or "" if none is known."""
        if isinstance(key, Disk):
            return key.driver
        claim = self.claims.get(key)
        if not claim:
            return ""
        if volume := self.volumes.get(claim.spec.volume_name):
            return (volume.spec.disk or volume.spec.csi).driver
        storage_class = self.classes.get(claim.spec.storage_class_name)
        return driver_for(storage_class.provisioner) if storage_class else ""

    def count_task(self, task: Task, index: int, sign: int) -> None:
        """The task comes to that node (1), or leaves it (-1)."""
        for key in task.shape.volumes:
            if key not in self.users:
                self.users[key], self._counted_under[key] = Counter(), self.driver_of(key)
            users = self.users[key]
            was_attached = index in users
            add_count(users, index, sign)
            self._attach(key, index, (index in users) - was_attached)
            add_count(self.leaving_users, key, sign * (task.status is Status.LEAVING))
            if not users:
                del self.users[key], self._counted_under[key]
        for binding in (each for each in task.grants if isinstance(each, ClaimBinding)):
            add_count(self._promises, binding.claim, sign)
            if self._promises[binding.claim]:
                self.promised[binding.claim] = binding
            else:
                del self.promised[binding.claim]

    def _attach(self, key: str | Disk, index: int, sign: int) -> None:
        add_count(self.attached.setdefault(self._counted_under[key], Counter()), index, sign)

    def _changed(self, obj: Manifest) -> None:
        self.epoch += 1
        concerned: list[str | Disk] = []
        match obj:
            case PersistentVolumeClaim():
                concerned = [obj.key]
            case PersistentVolume() if owner := obj.spec.claim_ref:
                concerned = [object_key(owner.namespace, owner.name)]
            case PersistentVolume() | StorageClass():
                concerned = list(self.users)
            case storage.CsiNode():
                self.limits_epoch += 1
        for key in concerned:
            if key in self.users and (driver := self.driver_of(key)) != self._counted_under[key]:
                for index in self.users[key]:
                    self._attach(key, index, -1)
                self._counted_under[key] = driver
                for index in self.users[key]:
                    self._attach(key, index, 1)
