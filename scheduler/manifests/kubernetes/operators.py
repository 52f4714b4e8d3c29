"""JobSet, TrainJob and LeaderWorkerSet, with only the fields that their PodGroups depend on."""

from enum import StrEnum

from scheduler.manifests.annotations import count_in
from scheduler.manifests.kubernetes.apps import BatchJobSpec
from scheduler.manifests.kubernetes.pod import PodTemplate
from scheduler.manifests.meta import Condition, Count, Manifest, ObjectMeta, Part

JOB_SET_NAME, REPLICATED_JOB = "jobset.sigs.k8s.io/jobset-name", "jobset.sigs.k8s.io/replicatedjob-name"
RESTART_ATTEMPT = "jobset.sigs.k8s.io/restart-attempt"
JOB_SET_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
JOB_SET_BY_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"
LWS_NAME, LWS_REPLICA = "leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index"
LWS_WORKER, LWS_SIZE = "leaderworkerset.sigs.k8s.io/worker-index", "leaderworkerset.sigs.k8s.io/size"
LWS_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"

#: On a PodGroup: the `WorkloadState` of the operator's object that it stands for.
WORKLOAD_STATE = "pumice.dev/workload-state"
#: On a LeaderWorkerSet that was suspended by scaling it to 0: how many replicas it had.
SUSPENDED_REPLICAS = "pumice.dev/suspended-replicas"


class WorkloadState(StrEnum):
    ACTIVE = "Active"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


#: The states in which no pods are to come.
AT_REST = (WorkloadState.SUSPENDED, WorkloadState.SUCCEEDED, WorkloadState.FAILED)
_ENDS = {"Completed": WorkloadState.SUCCEEDED, "Complete": WorkloadState.SUCCEEDED, "Failed": WorkloadState.FAILED}


class Operated(Manifest, frozen=True):
    """An object for which an operator makes pods."""

    @property
    def state(self) -> WorkloadState:
        raise NotImplementedError


class RunSpec(Part, frozen=True):
    suspend: bool = False


class RunStatus(Part, frozen=True):
    conditions: tuple[Condition, ...] = ()
    restarts: int = 0


def _state(spec: RunSpec, status: RunStatus) -> WorkloadState:
    ends = (_ENDS[each.type] for each in status.conditions if each.type in _ENDS and each.status == "True")
    return next(ends, WorkloadState.SUSPENDED if spec.suspend else WorkloadState.ACTIVE)


class TrainJob(Operated, frozen=True):
    spec: RunSpec = RunSpec()
    status: RunStatus = RunStatus()

    @property
    def state(self) -> WorkloadState:
        return _state(self.spec, self.status)


class Dependency(Part, frozen=True):
    name: str = ""
    #: Ready or Complete.
    status: str = ""


class BatchJobTemplateSpec(BatchJobSpec, frozen=True):
    template: PodTemplate = PodTemplate()


class BatchJobTemplate(Part, frozen=True):
    metadata: ObjectMeta = ObjectMeta()
    spec: BatchJobTemplateSpec = BatchJobTemplateSpec()


class ReplicatedJob(Part, frozen=True):
    name: str = ""
    replicas: Count = 1
    depends_on: tuple[Dependency, ...] = ()
    template: BatchJobTemplate = BatchJobTemplate()


class StartupPolicy(Part, frozen=True):
    startup_policy_order: str = ""


class JobSetSpec(RunSpec, frozen=True):
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    startup_policy: StartupPolicy = StartupPolicy()


class JobSet(Operated, frozen=True):
    spec: JobSetSpec = JobSetSpec()
    status: RunStatus = RunStatus()

    @property
    def state(self) -> WorkloadState:
        return _state(self.spec, self.status)


class LeaderWorkerTemplate(Part, frozen=True):
    size: Count = 1
    leader_template: PodTemplate | None = None
    worker_template: PodTemplate = PodTemplate()


class LeaderWorkerSetSpec(Part, frozen=True):
    replicas: Count = 1
    startup_policy: str = ""
    leader_worker_template: LeaderWorkerTemplate = LeaderWorkerTemplate()


class LeaderWorkerSet(Operated, frozen=True):
    spec: LeaderWorkerSetSpec = LeaderWorkerSetSpec()

    @property
    def suspended_replicas(self) -> int:
        """0 unless it is suspended. Whoever scales it up has resumed it."""
        return 0 if self.spec.replicas else count_in(self.metadata.annotations.get(SUSPENDED_REPLICAS, "")) or 0

    @property
    def state(self) -> WorkloadState:
        return WorkloadState.SUSPENDED if self.suspended_replicas else WorkloadState.ACTIVE
