"""Volcano's `batch.volcano.sh/v1alpha1`: Job."""

from datetime import datetime
from typing import Annotated, Literal

from scheduler.manifests.dns import DNS_LABEL
from scheduler.manifests.meta import STORED_DEFAULT, Count, Json, Manifest, Part, Positive
from scheduler.manifests.volcano.scheduling import NetworkTopology, ObjectName, QueueName, stored_as

JobPhase = Literal[
    "Pending",
    "Running",
    "Restarting",
    "Aborting",
    "Aborted",
    "Completing",
    "Completed",
    "Terminating",
    "Terminated",
    "Failed",
]
JobEvent = Literal[
    "*",
    "PodPending",
    "PodRunning",
    "PodFailed",
    "PodEvicted",
    "Unknown",
    "TaskCompleted",
    "TaskFailed",
    "OutOfSync",
    "CommandIssued",
    "JobUpdated",
]
#: The phases that nothing leaves.
FINISHED = ("Completed", "Failed", "Terminated")


class LifecyclePolicy(Part, frozen=True):
    action: str = ""
    event: JobEvent | None = None
    events: tuple[JobEvent, ...] = ()
    exit_code: int | None = None
    timeout: str = ""


class DependsOn(Part, frozen=True):
    name: tuple[str, ...] = ()
    iteration: str = ""


class PartitionPolicy(Part, frozen=True):
    total_partitions: Positive | None = None
    partition_size: Positive | None = None
    min_partitions: Annotated[Count, STORED_DEFAULT] = 0
    network_topology: NetworkTopology | None = None


class TaskSpec(Part, frozen=True):
    name: Annotated[str, stored_as(maxLength=63, pattern=f"^{DNS_LABEL}$")] = ""
    replicas: Count = 0
    min_available: Count | None = None
    #: Kept whole, since every field must reach the pods. `codec.convert(template, PodTemplate)` gives the typed view.
    template: Json = {}
    policies: tuple[LifecyclePolicy, ...] = ()
    topology_policy: Literal["none", "best-effort", "restricted", "single-numa-node"] | None = None
    max_retry: Count = 0
    depends_on: DependsOn | None = None
    partition_policy: PartitionPolicy | None = None


class JobVolume(Part, frozen=True):
    mount_path: str = ""
    volume_claim_name: str = ""
    volume_claim: Json | None = None


class JobSpec(Part, frozen=True):
    scheduler_name: str = ""
    queue: QueueName = "default"
    priority_class_name: ObjectName = ""
    min_available: Count = 0
    min_success: Positive | None = None
    max_retry: Annotated[Count, STORED_DEFAULT] = 3
    tasks: tuple[TaskSpec, ...] = ()
    policies: tuple[LifecyclePolicy, ...] = ()
    plugins: dict[str, list[str]] = {}
    volumes: tuple[JobVolume, ...] = ()
    running_estimate: str = ""
    ttl_seconds_after_finished: Count | None = None
    network_topology: NetworkTopology | None = None


class JobState(Part, frozen=True):
    phase: JobPhase | None = None
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class JobCondition(Part, frozen=True):
    status: str = ""
    last_transition_time: datetime | None = None


class TaskState(Part, frozen=True):
    phase: dict[str, int] = {}


class JobStatus(Part, frozen=True):
    state: JobState = JobState()
    min_available: Count = 0
    task_status_count: dict[str, TaskState] = {}
    pending: Count = 0
    running: Count = 0
    succeeded: Count = 0
    failed: Count = 0
    terminating: Count = 0
    unknown: Count = 0
    version: Count = 0
    retry_count: Count = 0
    running_duration: str = ""
    controlled_resources: dict[str, str] = {}
    conditions: tuple[JobCondition, ...] = ()


class Job(Manifest, frozen=True):
    """A batch job of one or more tasks, scheduled as a gang."""

    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()
