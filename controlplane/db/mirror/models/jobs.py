"""Jobs and their pods."""

from datetime import datetime, timedelta

from django.db import models
from django.utils import timezone

from controlplane.db.mirror.models.base import Mirrored, as_gpus
from scheduler.job_queueing.built_in import BUILT_IN
from scheduler.manifests.kinds import JOB, LEADER_WORKER_SET
from scheduler.reasons.gang import PodsBeingMade
from scheduler.reasons.health import GangBroken, NodeNotReady

_OPERATED = {LEADER_WORKER_SET.name, *(kind.name for kind in BUILT_IN)}
#: The code of the reason that is a step of starting, not a cause of waiting.
STARTING = PodsBeingMade.__name__
#: The codes of the reasons that say that a job has lost pods, or is about to.
BROKEN = (NodeNotReady.__name__, GangBroken.__name__)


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
    #: One of Kueue's heroes, while it waits.
    WORKLOAD = "Workload", "Workload"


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
    #: Who submitted it, or "" for the one user that all unstamped work shares.
    user = models.TextField(blank=True, default="", db_default="", db_index=True)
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
    #: What it holds, and that by model, with "" for nodes that name none.
    thousandths = models.BigIntegerField(default=0, db_default=0)
    by_model = models.JSONField(default=dict, db_default={})
    #: A Volcano Job fails when its restarts reach `max_retry`.
    retries = models.BigIntegerField(default=0)
    max_retry = models.BigIntegerField(default=0)
    #: A Volcano Job's tasks: `{"name", "replicas", "minimum", "depends_on": names, "pods": counts by phase}`.
    tasks = models.JSONField(default=list)
    started_at = models.DateTimeField("started", null=True)
    ended_at = models.DateTimeField("ended", null=True)
    #: From its creation to its first start. Null until then.
    waited = models.DurationField(null=True)
    #: Null unless it has started before, and waits again.
    waiting_since = models.DateTimeField(null=True)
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
    #: The latest changes, oldest first: `{"at": ISO time, "state": JobState, "note": the reason's title or ""}`.
    timeline = models.JSONField(default=list)
    #: `{"ended": seconds by the leading reason's title, "reason": the title now or "", "since": ISO time or null}`.
    waits = models.JSONField(default=dict)
    #: A hero's `DrainReport` while it waits or has a drain under way, and that report's state. Otherwise empty.
    drain = models.JSONField(default=dict)
    drain_state = models.TextField(blank=True, default="", db_index=True)
    #: A `Timing`.
    timing = models.JSONField(default=dict, db_default={})
    #: While it waits: its `Forecast`, and that one's start if it has one.
    forecast = models.JSONField(default=dict, db_default={})
    expected_start = models.DateTimeField(null=True)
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
    def exact_gpus_held(self) -> float:
        return as_gpus(self.thousandths)

    @property
    def size(self) -> float:
        """Its GPUs: exactly those that it holds once it has them all, and else those that it asks for."""
        return self.exact_gpus_held if self.gpus_held == self.gpus else self.gpus

    @property
    def owner_kind(self) -> str:
        return self.owner.partition("/")[0]

    @property
    def owner_name(self) -> str:
        return self.owner.partition("/")[2]

    @property
    def is_operated(self) -> bool:
        """Whether it stands for a batch Job or an operator's job that Pumice knows, or for a replica of one."""
        # A deleted Volcano Job's PodGroup has a row of its own for a moment.
        is_left_over = self.owner_kind == JOB.name and not self.known_as
        return (
            self.kind in (JobKind.POD_GROUP, JobKind.QUEUE_UNIT) and self.owner_kind in _OPERATED and not is_left_over
        )

    @property
    def is_replica(self) -> bool:
        return self.is_operated and self.owner_kind == LEADER_WORKER_SET.name

    @property
    def is_cancellable(self) -> bool:
        return (self.kind == JobKind.JOB or self.is_operated) and not self.ended_at

    @property
    def label(self) -> str:
        """What suspending or cancelling it acts on, such as `JobSet train`."""
        return f"{self.owner_kind} {self.owner_name}" if self.is_operated else f"Job {self.name}"

    @property
    def wait_began(self) -> datetime | None:
        """None unless it waits now."""
        return self.waiting_since or (self.created_at if self.waited is None and not self.ended_at else None)

    @property
    def wait(self) -> timedelta | None:
        """Its present wait so far, or else its first. None if it ended and no start is known."""
        return max(timedelta(), timezone.now() - began) if (began := self.wait_began) else self.waited


class Pod(Mirrored):
    """Only pods that name a PodGroup, or are a job by themselves, are mirrored."""

    namespace = models.TextField()
    group = models.TextField()
    task = models.TextField(blank=True)
    node = models.TextField(blank=True)
    #: The pod's phase, or Terminating or Unreadable.
    phase = models.TextField()
    #: Why the kubelet has rejected or evicted it, such as OutOfcpu.
    reason = models.TextField(blank=True, db_default="")
    #: Until the scheduler has measured it on a node, the whole GPUs that it asks for.
    gpus = models.BigIntegerField("GPUs", default=0)
    thousandths = models.BigIntegerField(default=0, db_default=0)
    gpu_model = models.TextField("GPU model", blank=True, default="", db_default="")

    class Meta:
        indexes = [
            models.Index(fields=["namespace", "group", "name"], name="pod_by_group"),
            models.Index(fields=["node"], name="pod_by_node"),
        ]

    @property
    def exact_gpus(self) -> float:
        return as_gpus(self.thousandths)
