"""Kube Queue's kinds, and the little that job queueing reads of other projects' kinds."""

from datetime import datetime

import msgspec

from scheduler.manifests.meta import Condition, Count, Json, Manifest, ObjectMeta, Part, ResourceList


class QuotaNode(Part, frozen=True):
    name: str = ""
    min: ResourceList = {}
    max: ResourceList = {}
    attributes: dict[str, str] = {}
    #: A CRD's schema cannot refer to itself, so each child is read when it is reached.
    children: tuple[Json, ...] = ()
    namespaces: tuple[str, ...] = ()


class QuotaTreeSpec(Part, frozen=True):
    root: QuotaNode = QuotaNode()


class ElasticQuotaTree(Manifest, frozen=True):
    """Nested quotas for queued jobs. Only the oldest tree in kube-system counts."""

    spec: QuotaTreeSpec = QuotaTreeSpec()


class ElasticQuotaSpec(Part, frozen=True):
    min: ResourceList = {}
    max: ResourceList = {}


class ElasticQuota(Manifest, frozen=True):
    """A quota for the queued jobs of its namespace."""

    spec: ElasticQuotaSpec = ElasticQuotaSpec()


class UnitQueueSpec(Part, frozen=True):
    queue_policy: str = ""
    priority: int = 0


class UnitQueueStatus(Part, frozen=True):
    #: Its quota and that quota's ancestors, nearest first, as `scheduler.job_queueing.quotas.Quota`.
    quotas: tuple[Json, ...] = ()
    used: ResourceList = {}
    #: The part of `used` that pods outside any unit take of a ResourceQuota.
    used_by_others: ResourceList = {}
    pending: ResourceList = {}
    waiting: Count = 0


class UnitQueue(Manifest, frozen=True):
    """The line in which the jobs of one quota wait."""

    spec: UnitQueueSpec = UnitQueueSpec()
    status: UnitQueueStatus = UnitQueueStatus()


class ConsumerRef(Part, frozen=True):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class QueueUnitSpec(Part, frozen=True):
    consumer_ref: ConsumerRef = ConsumerRef()
    queue: str = ""
    priority: int = 0
    resource: ResourceList = {}


class QueueUnitStatus(Part, frozen=True):
    phase: str = ""
    message: str = ""
    attempts: Count = 0
    #: When the phase began.
    last_update_time: datetime | None = None
    #: When it was first found not to fit, under the Round policy.
    parked_at: datetime | None = None
    #: `Reason.as_data()` of what `message` words.
    reason: Json = {}


class QueueUnit(Manifest, frozen=True):
    """One job's place in a queue."""

    spec: QueueUnitSpec = QueueUnitSpec()
    status: QueueUnitStatus = QueueUnitStatus()


class WrittenMeta(Part, frozen=True):
    annotations: Json = msgspec.field(default={}, name="f:annotations")


class Written(Part, frozen=True):
    metadata: WrittenMeta = msgspec.field(default=WrittenMeta(), name="f:metadata")
    spec: Part | None = msgspec.field(default=None, name="f:spec")


class Writer(Part, frozen=True):
    """The API server's record of who last wrote which fields."""

    manager: str = ""
    subresource: str = ""
    time: datetime | None = None
    wrote: Written = msgspec.field(default=Written(), name="fieldsV1")


class WorkloadMeta(ObjectMeta, frozen=True):
    managed_fields: tuple[Writer, ...] = ()


class Workload(Manifest, frozen=True):
    """A job of any kind."""

    metadata: WorkloadMeta = WorkloadMeta()
    spec: Json = {}
    status: Json = {}


class DefinedNames(Part, frozen=True):
    kind: str = ""
    plural: str = ""


class DefinedVersion(Part, frozen=True):
    name: str = ""
    served: bool = False


class DefinitionSpec(Part, frozen=True):
    group: str = ""
    scope: str = ""
    names: DefinedNames = DefinedNames()
    versions: tuple[DefinedVersion, ...] = ()


class DefinitionStatus(Part, frozen=True):
    conditions: tuple[Condition, ...] = ()


class Definition(Manifest, frozen=True):
    """A CustomResourceDefinition, without its schema."""

    spec: DefinitionSpec = DefinitionSpec()
    status: DefinitionStatus = DefinitionStatus()

    @property
    def established(self) -> bool:
        return any((each.type, each.status) == ("Established", "True") for each in self.status.conditions)
