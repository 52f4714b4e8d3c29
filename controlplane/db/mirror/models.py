"""The mirror's tables.

Amounts are JSON in the units of `quantity`, since they can exceed 64 bits. The `gpus` columns repeat them
for sorting and summing, and stop at `LARGEST_COUNT`.
"""

from datetime import timedelta
from urllib.parse import urlencode

from django.db import models
from django.utils import timezone

from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.names import DEFAULT_QUEUE
from scheduler.queues.references import IN_CLUSTER, IN_NAMESPACE

#: The states of a queue that takes no new work.
SHUT_STATES = ("Closing", "Closed")
#: Before the name of a `JobQueue` in a job's `queue`, since a Volcano Queue may have the same name.
QUOTA_PREFIX = "quota:"
#: Small enough that a sum over millions of rows fits in 64 bits.
LARGEST_COUNT = 10**12
#: A scheduler that has not reported for this long is taken to be down.
HEALTH_LIFETIME = timedelta(seconds=30)


class Mirrored(models.Model):
    key = models.TextField(primary_key=True)
    name = models.TextField(db_index=True)
    uid = models.TextField(blank=True)
    #: The `resourceVersion`, or 0 if the row has no object of its own.
    version = models.BigIntegerField(default=0)
    created_at = models.DateTimeField("created", null=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.key

    @property
    def resource_version(self) -> str:
        return str(self.version)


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
    capability = models.JSONField(default=dict)
    deserved = models.JSONField(default=dict)
    guarantee = models.JSONField(default=dict)
    #: These five are the scheduler's account; see `scheduler.plan.reports.QueueReport`.
    allocated = models.JSONField(default=dict)
    inqueue = models.JSONField(default=dict)
    pending = models.JSONField(default=dict)
    limit = models.JSONField(default=dict)
    effective_deserved = models.JSONField(default=dict)
    spec = models.JSONField(default=dict)
    #: The first version seen with this spec. Later ones differ only in status or metadata.
    spec_version = models.BigIntegerField(default=0)

    @property
    def kind(self) -> str:
        return "NamespaceQueue" if self.namespace else "Queue"

    @property
    def ceilings(self) -> dict[str, int]:
        """Its capability without 0 CPUs or memory, which mean no limit."""
        return {name: most for name, most in self.capability.items() if most or name not in (CPU, MEMORY)}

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
    def jobs_query(self) -> str:
        """Quotas of different namespaces may share a name."""
        only = {"namespace": self.namespaces[0]} if len(self.namespaces) == 1 else {}
        return urlencode({"queue": self.reference} | only)

    @property
    def uses(self) -> list[tuple[str, int, int]]:
        """Each limited resource, how much of it is used, and its limit."""
        return [(name, self.used.get(name, 0), limit) for name, limit in sorted(self.limit.items())]


class JobState(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    RESTARTING = "restarting"
    SUSPENDED = "suspended"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TERMINATED = "terminated"


ENDED_STATES = (JobState.SUCCEEDED, JobState.FAILED, JobState.TERMINATED)


class JobKind(models.TextChoices):
    JOB = "Job", "Job"
    POD_GROUP = "PodGroup", "PodGroup"
    #: A GPU pod that another scheduler places in a tenant's namespace.
    POD = "Pod", "Pod"
    #: A job of any kind that waits for a quota, or was released by one.
    QUEUE_UNIT = "QueueUnit", "QueueUnit"


class Job(Mirrored):
    """A Volcano Job with its PodGroup, a bare PodGroup, or pods whose group is missing (with no uid or manifest).

    In a tenant's namespaces, each GPU pod of another scheduler is one too. The key is `kind/namespace/name`, since
    objects of different kinds may share a name.
    """

    namespace = models.TextField(db_index=True)
    #: The name of its namespace's tenant, or "".
    tenant = models.TextField(blank=True, default="", db_index=True)
    kind = models.TextField(choices=JobKind)
    #: The name of the other scheduler that places it, or "".
    other_scheduler = models.TextField(blank=True, default="")
    #: The name of its PodGroup, which its pods carry.
    group = models.TextField()
    #: What made it, as `Kind/name`, or "".
    owner = models.TextField(blank=True)
    #: The name of its owner, if its own is only a generated `podgroup-<uid>`.
    known_as = models.TextField(blank=True, default="")
    #: A queue's key.
    queue = models.TextField(blank=True)
    state = models.TextField(choices=JobState)
    #: The phase of the Job, or of a bare PodGroup, as `kubectl` shows it.
    phase = models.TextField(blank=True)
    priority = models.BigIntegerField(default=0)
    ready = models.BigIntegerField(default=0)
    min_member = models.BigIntegerField("minimum", default=0)
    gpus = models.BigIntegerField("GPUs asked", default=0)
    gpus_held = models.BigIntegerField("GPUs held", default=0)
    gpus_pending = models.BigIntegerField("GPUs pending", default=0)
    #: A Volcano Job fails when its restarts reach `max_retry`.
    retries = models.BigIntegerField(default=0)
    max_retry = models.BigIntegerField(default=0)
    #: A Volcano Job's tasks: `{"name", "replicas", "minimum", "depends_on": names, "pods": counts by phase}`.
    tasks = models.JSONField(default=list)
    started_at = models.DateTimeField("started", null=True)
    ended_at = models.DateTimeField("ended", null=True)
    #: From its creation to its first start. Null until then.
    waited = models.DurationField(null=True)
    reason_code = models.TextField(blank=True)
    reason_title = models.TextField(blank=True)
    reason_summary = models.TextField("reason", blank=True)
    #: The Job's status message.
    message = models.TextField(blank=True)
    requested = models.JSONField(default=dict)
    allocated = models.JSONField(default=dict)
    pending = models.JSONField(default=dict)
    #: `Reason.as_data()` of each, the leading one first.
    reasons = models.JSONField(default=list)
    #: `NodeRules` of the pods that lack room, if a reason says that some do.
    node_rules = models.JSONField(default=dict)
    #: The latest changes, oldest first: `{"at": ISO time, "state": JobState, "note": the reason's title or ""}`.
    timeline = models.JSONField(default=list)
    #: `{"ended": seconds by the leading reason's title, "reason": the title now or "", "since": ISO time or null}`.
    waits = models.JSONField(default=dict)
    #: A hero's `DrainReport` while it waits or has a drain under way, and that report's state. Otherwise empty.
    drain = models.JSONField(default=dict)
    drain_state = models.TextField(blank=True, default="", db_index=True)
    manifest = models.JSONField(default=dict)

    class Meta:
        indexes = [
            models.Index(fields=["created_at"], name="job_by_age"),
            models.Index(fields=["state", "created_at"], name="job_by_state"),
            models.Index(fields=["queue", "state"], name="job_by_queue"),
            models.Index(fields=["kind"], name="job_by_kind"),
            models.Index(fields=["namespace", "name"], name="job_by_name"),
        ]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def title(self) -> str:
        """What its user calls it."""
        return self.known_as or self.name

    @property
    def owner_kind(self) -> str:
        return self.owner.partition("/")[0]

    @property
    def wait(self) -> timedelta | None:
        """How long it waited to start, or has waited so far. None if it ended and no start is known."""
        if self.waited is not None or self.ended_at:
            return self.waited
        return max(timedelta(), timezone.now() - self.created_at) if self.created_at else None


class Pod(Mirrored):
    """Only pods that name a PodGroup, or are a job by themselves, are mirrored."""

    namespace = models.TextField()
    group = models.TextField()
    task = models.TextField(blank=True)
    node = models.TextField(blank=True)
    #: The pod's phase, or Terminating or Unreadable.
    phase = models.TextField()
    gpus = models.BigIntegerField("GPUs", default=0)

    class Meta:
        indexes = [models.Index(fields=["namespace", "group", "name"], name="pod_by_group")]


class NodeState(models.TextChoices):
    READY = "ready"
    CORDONED = "cordoned"
    NOT_READY = "not-ready"
    UNREADABLE = "unreadable"


class Node(Mirrored):
    state = models.TextField(choices=NodeState)
    gpu_model = models.TextField("GPU model", blank=True)
    gpus = models.BigIntegerField("GPUs", default=0)
    gpus_allocated = models.BigIntegerField("GPUs allocated", default=0)
    #: Unallocated GPUs are free on a ready node, and unavailable on any other.
    gpus_free = models.BigIntegerField("GPUs free", default=0)
    #: Those of the free ones that only a pod with a toleration can have.
    gpus_tainted = models.BigIntegerField("GPUs free behind a taint", default=0)
    gpus_unavailable = models.BigIntegerField("GPUs unavailable", default=0)
    #: Why the node cannot be read, or "".
    problem = models.TextField(blank=True)
    allocatable = models.JSONField(default=dict)
    allocated = models.JSONField(default=dict)
    taints = models.JSONField(default=list)
    labels = models.JSONField(default=dict)
    #: `[job's key, queue's key, tenant, GPUs]`, which add up to `gpus_allocated`. What is not known is "".
    holders = models.JSONField(default=list)
    #: Whether it has the taint of a drain, and the `namespace/name` of the hero's PodGroup.
    draining = models.BooleanField(default=False)
    drained_for = models.TextField(blank=True, default="")
    #: Its shared devices, as `DeviceReport`s, and the families of those whose list cannot be read.
    devices = models.JSONField(default=list)
    unreadable_devices = models.TextField(blank=True, default="")


class HyperNode(Mirrored):
    """A network domain. One that is set aside has a `fault`, and neither a parent nor nodes."""

    tier = models.BigIntegerField()
    tier_name = models.TextField(blank=True)
    parent = models.TextField(blank=True)
    #: The discovery source that owns it, or "".
    source = models.TextField(blank=True)
    #: A `Fault`'s reason and message.
    fault = models.TextField(blank=True)
    problem = models.TextField(blank=True)
    #: The names of the nodes that exist, its descendants' included, in order.
    nodes = models.JSONField(default=list)
    node_count = models.IntegerField("nodes", default=0)
    #: As in its spec.
    members = models.JSONField(default=list)

    class Meta:
        verbose_name = "HyperNode"


class SchedulerHealth(models.Model):
    """What one scheduling worker last said of itself."""

    identity = models.TextField(primary_key=True)
    reported_at = models.DateTimeField()
    leading = models.BooleanField(default=False)
    sandbox = models.BooleanField(default=False)
    last_session_at = models.DateTimeField(null=True)
    last_session_seconds = models.FloatField(null=True)
    sessions = models.BigIntegerField(default=0)
    binds_waiting = models.BigIntegerField(default=0)
    #: Sentences.
    problems = models.JSONField(default=list)

    class Meta:
        verbose_name_plural = "scheduler health"

    def __str__(self) -> str:
        return self.identity

    @property
    def stale(self) -> bool:
        return timezone.now() - self.reported_at > HEALTH_LIFETIME


class TrendSample(models.Model):
    """The cluster in one minute. A minute in which no scheduler reported has no sample."""

    at = models.DateTimeField(primary_key=True)
    gpus = models.BigIntegerField("GPUs")
    gpus_allocated = models.BigIntegerField("GPUs allocated")
    gpus_pending = models.BigIntegerField("GPUs pending")
    jobs_running = models.BigIntegerField()
    jobs_waiting = models.BigIntegerField()

    def __str__(self) -> str:
        return f"{self.at:%Y-%m-%d %H:%M}"


class Revision(models.Model):
    """One row, whose number rises with every change to the mirror or the trend."""

    id = models.IntegerField(primary_key=True)
    number = models.BigIntegerField()

    def __str__(self) -> str:
        return str(self.number)
