"""Volcano's `flow.volcano.sh/v1alpha1`: JobFlow and JobTemplate."""

from datetime import datetime
from typing import Literal

from scheduler.manifests.meta import Count, Json, Manifest, Part
from scheduler.manifests.volcano.batch import JobSpec, TaskState

FlowPhase = Literal["Pending", "Running", "Terminating", "Succeed", "Failed"]


class FlowDependency(Part, frozen=True):
    targets: tuple[str, ...] = ()
    #: Declared so that admission can refuse it; the API server would otherwise drop it unseen. So is `patch`.
    probe: Json = {}


class FlowStep(Part, frozen=True):
    name: str = ""
    depends_on: FlowDependency = FlowDependency()
    patch: Json = {}


class JobFlowSpec(Part, frozen=True):
    flows: tuple[FlowStep, ...] = ()
    job_retain_policy: Literal["retain", "delete"] = "retain"


class FlowCondition(Part, frozen=True):
    phase: str = ""
    create_time: datetime | None = None
    running_duration: str = ""
    task_status_count: dict[str, TaskState] = {}


class RunningHistory(Part, frozen=True):
    state: str = ""
    start_timestamp: datetime | None = None
    end_timestamp: datetime | None = None


class FlowJobStatus(Part, frozen=True):
    name: str = ""
    state: str = ""
    start_timestamp: datetime | None = None
    end_timestamp: datetime | None = None
    restart_count: Count = 0
    running_histories: tuple[RunningHistory, ...] = ()


class FlowState(Part, frozen=True):
    phase: FlowPhase | None = None


class JobFlowStatus(Part, frozen=True):
    state: FlowState = FlowState()
    pending_jobs: tuple[str, ...] = ()
    running_jobs: tuple[str, ...] = ()
    completed_jobs: tuple[str, ...] = ()
    failed_jobs: tuple[str, ...] = ()
    terminated_jobs: tuple[str, ...] = ()
    un_know_jobs: tuple[str, ...] = ()
    job_status_list: tuple[FlowJobStatus, ...] = ()
    conditions: dict[str, FlowCondition] = {}


class JobFlow(Manifest, frozen=True):
    """Runs Jobs from JobTemplates, each once those that it depends on have completed."""

    spec: JobFlowSpec = JobFlowSpec()
    status: JobFlowStatus = JobFlowStatus()


class JobTemplateStatus(Part, frozen=True):
    job_depends_on_list: tuple[str, ...] = ()


class JobTemplate(Manifest, frozen=True):
    """A Job's spec, for JobFlows to run."""

    spec: JobSpec = JobSpec()
    status: JobTemplateStatus = JobTemplateStatus()
