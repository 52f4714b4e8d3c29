"""What a JobFlow calls for. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from controlplane.admission.job_flows import job_flow_problems, targets_by_step
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import CREATED_BY_JOB_FLOW, CREATED_BY_JOB_TEMPLATE
from scheduler.manifests.time.limits import durations_of
from scheduler.manifests.volcano.batch import FINISHED, Job
from scheduler.manifests.volcano.flow import (
    FlowCondition,
    FlowJobStatus,
    FlowPhase,
    FlowState,
    JobFlow,
    JobFlowStatus,
    JobTemplate,
    RunningHistory,
)
from scheduler.workloads.inheritance import owned_by, user_of, with_user

#: A Job that restarts often must not grow its flow's status without end.
MAX_HISTORY = 20


@dataclass(frozen=True, slots=True)
class FlowPlan:
    status: JobFlowStatus
    #: The JobTemplates whose Jobs should be made now.
    start: list[str]
    unwanted: list[Job]
    problem: str = ""


def plan_job_flow(flow: JobFlow, jobs: Sequence[Job], now: datetime) -> FlowPlan:
    """`jobs` are those that it owns."""
    before = flow.status
    # Only once success is stored: until then the Jobs are the proof of it.
    if before.state.phase == "Succeed" and flow.spec.job_retain_policy == "delete":
        return FlowPlan(before, [], [job for job in jobs if not job.metadata.deletion_timestamp])

    # A Job that ended and then went, as after its TTL, keeps its entry and so does not run again.
    known = {entry.name: entry for entry in before.job_status_list}
    entries = {name: entry for name, entry in known.items() if entry.state in FINISHED}
    conditions = {name: condition for name, condition in before.conditions.items() if name in entries}
    for job in jobs:
        name = job.metadata.name
        entries[name] = entry = _entry(job, known.get(name), now)
        conditions[name] = FlowCondition(
            entry.state, entry.start_timestamp, job.status.running_duration, job.status.task_status_count
        )

    def named(*states: str) -> tuple[str, ...]:
        return tuple(sorted(name for name, entry in entries.items() if entry.state in states))

    targets = targets_by_step(flow)
    completed = set(named("Completed"))
    done = {step for step in targets if job_name(flow, step) in completed}
    phase: FlowPhase
    if before.state.phase == "Succeed" or before.state.phase == "Failed":
        phase = before.state.phase
    elif named("Failed", "Terminated"):
        phase = "Failed"
    elif done and len(done) == len(targets):
        phase = "Succeed"
    else:
        phase = "Running" if before.state.phase == "Running" or named("Running", "Completed") else "Pending"
    status = JobFlowStatus(
        state=FlowState(phase),
        pending_jobs=named("Pending"),
        running_jobs=named("Running"),
        completed_jobs=named("Completed"),
        failed_jobs=named("Failed"),
        terminated_jobs=named("Terminated"),
        un_know_jobs=named("Restarting", "Aborting", "Aborted"),
        job_status_list=tuple(entries[name] for name in sorted(entries)),
        conditions=conditions,
    )
    if phase in ("Succeed", "Failed"):
        return FlowPlan(status, [], [])
    if problems := job_flow_problems(flow):
        return FlowPlan(status, [], [], ". ".join(map(str, problems)))
    due = [step for step, needs in targets.items() if job_name(flow, step) not in entries and done.issuperset(needs)]
    return FlowPlan(status, due, [])


def job_name(flow: JobFlow, step: str) -> str:
    return f"{flow.metadata.name}-{step}"


def job_of_step(flow: JobFlow, template: JobTemplate) -> Job:
    namespace, step = flow.metadata.namespace, template.metadata.name
    marks = {CREATED_BY_JOB_FLOW: f"{namespace}.{flow.metadata.name}", CREATED_BY_JOB_TEMPLATE: f"{namespace}.{step}"}
    metadata = ObjectMeta(
        name=job_name(flow, step),
        namespace=namespace,
        labels=marks,
        annotations=with_user(
            marks | durations_of(flow.metadata) | durations_of(template.metadata), user_of(flow.metadata)
        ),
        owner_references=(owned_by(flow),),
    )
    return Job(metadata, template.spec)


def _entry(job: Job, before: FlowJobStatus | None, now: datetime) -> FlowJobStatus:
    state = job.status.state.phase or "Pending"
    history = before.running_histories if before else ()
    if not history or history[-1].state != state:
        since = job.status.state.last_transition_time or now
        closed = (replace(last, end_timestamp=since) for last in history[-1:])
        history = (*history[:-1], *closed, RunningHistory(state, since))[-MAX_HISTORY:]
    return FlowJobStatus(
        name=job.metadata.name,
        state=state,
        start_timestamp=job.metadata.creation_timestamp,
        end_timestamp=history[-1].start_timestamp if state in FINISHED else None,
        restart_count=job.status.retry_count,
        running_histories=history,
    )
