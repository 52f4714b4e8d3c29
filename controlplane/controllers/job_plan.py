"""What should exist for a Volcano Job, and what its status should say. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from scheduler.duration import format_duration
from scheduler.manifests.batch import Job, JobCondition, JobPhase, JobState, JobStatus, TaskSpec, TaskState
from scheduler.manifests.meta import Manifest
from scheduler.manifests.names import TASK_SPEC
from scheduler.manifests.pod import Pod
from scheduler.manifests.scheduling import PodGroup
from scheduler.workloads.jobs import pod_group_of, pod_name, task_minimum, total_replicas
from scheduler.workloads.validation import job_problems

#: In every other phase a Job has ended or is ending, and nothing more is made for it.
ACTIVE_PHASES = (None, "Pending", "Running", "Restarting")
INVALID = "InvalidJob"
MAX_CONDITIONS = 20


@dataclass(frozen=True, slots=True)
class JobPlan:
    status: JobStatus
    #: The PodGroup as it should be, or None if it is to be neither made nor changed.
    group: PodGroup | None = None
    #: The pods to make, as each task with its missing indexes.
    missing: list[tuple[TaskSpec, list[int]]] = field(default_factory=list)
    unwanted: Sequence[Manifest] = ()


def plan_job(
    job: Job, group: PodGroup | None, pods: Sequence[Pod], priorities: Mapping[str, int], now: datetime
) -> JobPlan:
    """`job` has its defaults, and `pods` are those that it owns."""
    if job.status.state.phase not in ACTIVE_PHASES:
        return _plan_ended(job, group, pods)
    if problems := job_problems(job):
        status = _in_phase(job, job.status, job.status.state.phase or "Pending", now)
        return JobPlan(with_reason(status, INVALID, "; ".join(map(str, problems))))

    admitted = group is not None and group.status.phase not in (None, "Pending")
    present = {pod.metadata.name: pod for pod in pods}
    kept: list[Pod] = []
    missing: list[tuple[TaskSpec, list[int]]] = []
    for task in job.spec.tasks if admitted or pods else ():
        found = [present.pop(pod_name(job, task, index), None) for index in range(task.replicas)]
        kept += filter(None, found)
        if admitted and (indexes := [index for index, pod in enumerate(found) if pod is None]):
            missing.append((task, indexes))

    status = replace(_counted(job.status, kept), min_available=job.spec.min_available)
    status = replace(status, terminating=status.terminating + len(present))
    phase, reason, message = _judge(job, status) if admitted or pods else ("Pending", "", "")
    status = _in_phase(job, status, phase, now)
    if phase not in ACTIVE_PHASES:
        # Clean-up waits until the end is stored. Otherwise a restart would find an active Job without its pods.
        return JobPlan(with_reason(status, reason, message))
    surplus = [pod for pod in present.values() if not pod.metadata.deletion_timestamp]
    return JobPlan(with_reason(status, *_why_waiting(group)), pod_group_of(job, priorities), missing, surplus)


def with_reason(status: JobStatus, reason: str, message: str) -> JobStatus:
    return replace(status, state=replace(status.state, reason=reason, message=message))


def _plan_ended(job: Job, group: PodGroup | None, pods: Sequence[Pod]) -> JobPlan:
    status = job.status
    live: list[Manifest] = [pod for pod in pods if not pod.ended]
    # Once nothing is live the counts are final, so that they outlast the pods.
    if live or status.pending or status.running or status.terminating or status.unknown:
        status = _counted(status, pods)
    unwanted = [*live, group] if group else live
    return JobPlan(status, unwanted=[each for each in unwanted if not each.metadata.deletion_timestamp])


def _counted(status: JobStatus, pods: Sequence[Pod]) -> JobStatus:
    # A pod that is being deleted may pass through Failed or Succeeded, which says nothing about its work.
    staying = [pod for pod in pods if not pod.metadata.deletion_timestamp]
    by_task: dict[str, dict[str, int]] = {}
    totals: Counter[str] = Counter()
    tally = Counter((pod.metadata.annotations.get(TASK_SPEC, ""), pod.status.phase) for pod in staying)
    for (task, phase), count in tally.items():
        by_task.setdefault(task, {})[phase] = count
        totals[phase] += count
    return replace(
        status,
        pending=totals["Pending"],
        running=totals["Running"],
        succeeded=totals["Succeeded"],
        failed=totals["Failed"],
        unknown=totals["Unknown"],
        terminating=len(pods) - len(staying),
        task_status_count={task: TaskState(phases) for task, phases in by_task.items()},
    )


def _judge(job: Job, counts: JobStatus) -> tuple[JobPhase, str, str]:
    """The phase that the counts lead to, with a reason and a message if it is a failure."""
    spec, replicas = job.spec, total_replicas(job)
    ended = counts.succeeded + counts.failed
    if spec.min_success and counts.succeeded >= spec.min_success:
        return "Completed", "", ""
    if replicas and ended == replicas:
        shortfall = _shortfall(job, counts)
        return ("Failed", "TooFewSucceeded", shortfall) if shortfall else ("Completed", "", "")
    if counts.running + ended >= spec.min_available:
        return "Running", "", ""
    if job.status.state.phase == "Running" and counts.pending <= replicas - spec.min_available:
        return "Running", "", ""
    return "Pending", "", ""


def _shortfall(job: Job, counts: JobStatus) -> str:
    spec = job.spec
    needed = max(spec.min_available, spec.min_success or 0)
    if counts.succeeded < needed:
        return f"{counts.succeeded} of {total_replicas(job)} pods succeeded, and the Job needs {needed}"
    if spec.min_available >= sum(task_minimum(task) for task in spec.tasks):
        for task in spec.tasks:
            succeeded = counts.task_status_count.get(task.name, TaskState()).phase.get("Succeeded", 0)
            if succeeded < (minimum := task_minimum(task)):
                return f"{succeeded} of {task.replicas} pods of task {task.name} succeeded, and it needs {minimum}"
    return ""


def _in_phase(job: Job, status: JobStatus, phase: JobPhase, now: datetime) -> JobStatus:
    if phase == status.state.phase:
        return status
    now = now.replace(microsecond=0)
    conditions = (*status.conditions, JobCondition(phase, now))[-MAX_CONDITIONS:]
    status = replace(status, state=JobState(phase, last_transition_time=now), conditions=conditions)
    if phase not in ACTIVE_PHASES and job.metadata.created:
        status = replace(status, running_duration=format_duration(max(0.0, now.timestamp() - job.metadata.created)))
    return status


def _why_waiting(group: PodGroup | None) -> tuple[str, str]:
    # As in Volcano, the condition may stay on a group that has since started.
    if group and group.status.phase not in ("Running", "Completed"):
        for condition in group.status.conditions:
            if condition.type == "Unschedulable" and condition.status == "True":
                return condition.reason or condition.type, condition.message
    return "", ""
