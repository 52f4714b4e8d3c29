"""Volcano's queues, and those of job queueing."""

from urllib.parse import urlencode

from django.db import models

from controlplane.db.mirror.models.base import Mirrored, as_gpus
from scheduler.job_queueing.quotas import UnitQuota
from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.codec import convert
from scheduler.manifests.meta import Json
from scheduler.manifests.names import DEFAULT_QUEUE, USER_CAPABILITY
from scheduler.manifests.time.limits import QUEUE_ANNOTATIONS, TimePolicy
from scheduler.queues.references import IN_CLUSTER, IN_NAMESPACE

#: The states of a queue that takes no new work.
SHUT_STATES = ("Closing", "Closed")
#: Before the name of a `JobQueue` in a job's `queue`, since a Volcano Queue may have the same name.
QUOTA_PREFIX = "quota:"
#: The settings that are durations, and the annotation of each.
TIME_SETTINGS = dict(zip(TimePolicy._fields, QUEUE_ANNOTATIONS, strict=True))


class Queue(Mirrored):
    """A cluster Queue, whose key is its name, or a NamespaceQueue, whose key is `namespace/name`."""

    #: "" for a cluster Queue.
    namespace = models.TextField(blank=True, default="", db_index=True)
    #: The name of the tenant that it belongs to, or "".
    tenant = models.TextField(blank=True, default="", db_index=True)
    #: A key. "" for root, and for a cluster Queue that names no parent.
    parent = models.TextField(blank=True)
    #: A NamespaceQueue's conditions, null until its controller has judged it. Null for a cluster Queue.
    ready = models.BooleanField(null=True)
    ready_reason = models.TextField(blank=True, default="")
    ready_message = models.TextField(blank=True, default="")
    authorized = models.BooleanField(null=True)
    authorized_message = models.TextField(blank=True, default="")
    allowed_namespaces = models.JSONField(default=list, blank=True)
    #: Open, Closed, Closing or Unknown.
    state = models.TextField()
    weight = models.IntegerField(default=1)
    priority = models.IntegerField(default=0)
    reclaimable = models.BooleanField(default=True)
    #: Why the queue cannot be read, or "".
    problem = models.TextField(blank=True)
    #: What it sets that has no effect, each with the likely fix.
    warnings = models.JSONField(default=list, db_default=[])
    capability = models.JSONField(default=dict)
    deserved = models.JSONField(default=dict)
    guarantee = models.JSONField(default=dict)
    #: These seven are the scheduler's account; see `scheduler.plan.reports.QueueReport`.
    allocated = models.JSONField(default=dict)
    inqueue = models.JSONField(default=dict)
    pending = models.JSONField(default=dict)
    limit = models.JSONField(default=dict)
    effective_deserved = models.JSONField(default=dict)
    by_model = models.JSONField(default=dict, db_default={})
    exactly = models.JSONField(default=dict, db_default={})
    #: What each user may hold. Empty also if its annotation is malformed.
    user_capability = models.JSONField(default=dict, db_default={})
    spec = models.JSONField(default=dict)
    #: Its `labels` and `annotations`, for a backup.
    marks = models.JSONField(default=dict)
    #: The first version seen with these settings. Later ones differ only in status or other metadata.
    spec_version = models.BigIntegerField(default=0)

    @property
    def kind(self) -> str:
        return "NamespaceQueue" if self.namespace else "Queue"

    @property
    def exact_gpus_held(self) -> float:
        return as_gpus(sum(self.by_model.values()))

    @property
    def ceilings(self) -> dict[str, int]:
        """Its capability without 0 CPUs or memory, which mean no limit."""
        return {name: most for name, most in self.capability.items() if most or name not in (CPU, MEMORY)}

    @property
    def malformed_user_limit(self) -> str:
        """The text of its limit for each user, if that cannot be read."""
        text = str((self.marks.get("annotations") or {}).get(USER_CAPABILITY, ""))
        return "" if self.user_capability or "".join(text.split()) in ("", "{}") else text

    @property
    def times(self) -> dict[str, str]:
        return times_of(self.marks)

    @property
    def named(self) -> set[str]:
        """The resources for which it sets any amount."""
        return {*self.capability, *self.deserved, *self.guarantee, *self.user_capability}

    @property
    def reference(self) -> str:
        """What a job writes as its `queue`."""
        return f"{IN_NAMESPACE}{self.name}" if self.namespace else self.name

    @property
    def as_parent(self) -> str:
        """What a NamespaceQueue below it writes as its `parent`."""
        return self.name if self.namespace else f"{IN_CLUSTER}{self.name}"

    @property
    def named_parent(self) -> str:
        """Its `parent` as its manifest has it."""
        return str(self.spec.get("parent", f"{IN_CLUSTER}{DEFAULT_QUEUE}")) if self.namespace else self.parent

    @property
    def is_shut(self) -> bool:
        """A NamespaceQueue is so as soon as its spec says so."""
        return self.spec.get("state") == "Closed" if self.namespace else self.state in SHUT_STATES


class JobQueue(Mirrored):
    """A Queue of job queueing, with its quota."""

    namespace = models.TextField()
    #: `Kind/name` of the object that defines the quota.
    source = models.TextField()
    namespaces = models.JSONField(default=list)
    policy = models.TextField()
    priority = models.BigIntegerField(default=0)
    min = models.JSONField(default=dict)
    max = models.JSONField(default=dict)
    limit = models.JSONField(default=dict)
    used = models.JSONField(default=dict)
    used_by_others = models.JSONField(default=dict)
    pending = models.JSONField(default=dict)
    waiting = models.BigIntegerField(default=0)
    #: Its `Quota` and that one's ancestors.
    quotas = models.JSONField(default=list)

    @property
    def reference(self) -> str:
        return QUOTA_PREFIX + self.name

    @property
    def own_name(self) -> str:
        """Without the quotas above it, as a tenant and its units know it."""
        return convert(self.quotas[0], UnitQuota).own_name if self.quotas else self.name

    @property
    def jobs_query(self) -> str:
        """Quotas of different namespaces may share a name."""
        only = {"namespace": self.namespaces[0]} if len(self.namespaces) == 1 else {}
        return urlencode({"queue": self.reference} | only)

    @property
    def uses(self) -> list[tuple[str, int, int]]:
        """Each limited resource, how much of it is used, and its limit."""
        return [(name, self.used.get(name, 0), limit) for name, limit in sorted(self.limit.items())]


def quantities_of(spec: Json) -> dict[str, Json]:
    """The guarantee, deserved and capability of a queue's spec, as its author spelt them."""
    guarantee = (spec.get("guarantee") or {}).get("resource") or {}
    return {"guarantee": guarantee} | {field: spec.get(field) or {} for field in ("deserved", "capability")}


def times_of(metadata: Json) -> dict[str, str]:
    """By setting, a queue's own durations as they are written, with "" for none."""
    annotations = metadata.get("annotations") or {}
    return {setting: str(annotations.get(key, "")) for setting, key in TIME_SETTINGS.items()}
