"""Nodes and network domains."""

from django.db import models

from controlplane.db.mirror.models.base import Mirrored, as_gpus

GPU_STATES = ("allocated", "free", "tainted", "unavailable")


class NodeState(models.TextChoices):
    READY = "ready"
    CORDONED = "cordoned"
    SICK = "sick"
    QUARANTINED = "quarantined"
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
    thousandths = models.BigIntegerField(default=0, db_default=0)
    thousandths_allocated = models.BigIntegerField(default=0, db_default=0)
    thousandths_free = models.BigIntegerField(default=0, db_default=0)
    thousandths_tainted = models.BigIntegerField(default=0, db_default=0)
    thousandths_unavailable = models.BigIntegerField(default=0, db_default=0)
    #: Why the node cannot be read, or "".
    problem = models.TextField(blank=True)
    allocatable = models.JSONField(default=dict)
    allocated = models.JSONField(default=dict)
    taints = models.JSONField(default=list)
    labels = models.JSONField(default=dict)
    #: `[job's key, queue's key, tenant, GPUs]`, which add up to exactly what is allocated. What is not known is "".
    holders = models.JSONField(default=list)
    #: Whether it has the taint of a drain, and the `namespace/name` of the hero's PodGroup.
    draining = models.BooleanField(default=False)
    drained_for = models.TextField(blank=True, default="")
    #: Its shared devices, as `DeviceReport`s, and the families of those whose list cannot be read.
    devices = models.JSONField(default=list)
    unreadable_devices = models.TextField(blank=True, default="")
    #: The state names only the worst that holds.
    cordoned = models.BooleanField(default=False, db_default=False)
    quarantined = models.BooleanField(default=False, db_default=False)
    quarantine_reason = models.TextField(blank=True, default="", db_default="")
    #: `{"type", "status", "reason", "since": ISO time or null, "sick": whether it keeps GPU pods away}`.
    conditions = models.JSONField(default=list, db_default=[])
    #: Its failures and quarantines, oldest first: `{"at": ISO time, "what", "job", "detail"}`.
    history = models.JSONField(default=list, db_default=[])
    #: What it has or its pods hold, but it no longer offers.
    thousandths_lost = models.BigIntegerField(default=0, db_default=0)

    @property
    def gpus_lost(self) -> float:
        return as_gpus(self.thousandths_lost)

    @property
    def is_overdrawn(self) -> bool:
        """Whether its pods hold more GPUs than still work."""
        return self.thousandths_lost > 0 and self.thousandths_allocated > self.thousandths - self.thousandths_lost

    @property
    def sick(self) -> list[str]:
        return [each["type"] for each in self.conditions if each["sick"]]

    @property
    def exact_gpus(self) -> dict[str, float]:
        """The `total`, and those in each of `GPU_STATES`."""
        states = {state: as_gpus(getattr(self, f"thousandths_{state}")) for state in GPU_STATES}
        return {"total": as_gpus(self.thousandths)} | states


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
