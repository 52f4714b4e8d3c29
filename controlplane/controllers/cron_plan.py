"""What a CronJob calls for at one moment. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from msgspec.structs import replace

from controlplane.admission.cron_jobs import cron_job_problems
from controlplane.inputs.cron import Calendar, schedule_of
from scheduler.manifests.kinds import JOB
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import SCHEDULED_TIMESTAMP
from scheduler.manifests.time.limits import durations_of
from scheduler.manifests.volcano.batch import FINISHED, Job
from scheduler.manifests.volcano.cron import CronJob, CronJobStatus, ObjectReference
from scheduler.workloads.inheritance import owned_by, user_of, with_user


@dataclass(slots=True)
class CronPlan:
    #: As it is once `start` has been made.
    status: CronJobStatus
    #: Jobs beyond the history limits. They go after the status is written, since it is derived from them.
    expired: list[Job]
    start: Job | None = None
    #: Jobs that go before `start` is made.
    replaced: list[Job] = field(default_factory=list)
    next_run: float | None = None
    #: An event's reason and message.
    warning: tuple[str, str] | None = None


def plan_cron_job(cron: CronJob, jobs: Sequence[Job], now: float) -> CronPlan:
    """`jobs` are those that it owns."""
    spec = cron.spec
    jobs = sorted(jobs, key=lambda job: (job.metadata.created, job.metadata.name))
    present = [job for job in jobs if not job.metadata.deletion_timestamp]
    succeeded = [job for job in present if job.status.state.phase == "Completed"]
    failed = [job for job in present if job.status.state.phase in ("Failed", "Terminated")]
    active = [job for job in present if job.status.state.phase not in FINISHED]
    status = CronJobStatus(
        active=tuple(
            ObjectReference(JOB.api_version, JOB.name, job.metadata.namespace, job.metadata.name, job.metadata.uid)
            for job in active
        ),
        # A Job shows that its run began, even if the controller was killed before it could write that down.
        last_schedule_time=_latest(cron.status.last_schedule_time, (_scheduled_for(job, now) for job in jobs)),
        last_successful_time=_latest(
            cron.status.last_successful_time, (job.status.state.last_transition_time for job in succeeded)
        ),
    )
    expired = _beyond(succeeded, spec.successful_jobs_history_limit) + _beyond(failed, spec.failed_jobs_history_limit)
    plan = CronPlan(status, expired)
    if problems := cron_job_problems(cron):
        plan.warning = "InvalidCronJob", ". ".join(map(str, problems))
    if problems or spec.suspend:
        return plan

    schedule, last = schedule_of(spec), status.last_schedule_time
    due, plan.next_run = schedule.around(last.timestamp() if last else cron.metadata.created, now)
    if due is None:
        if plan.next_run is None:
            plan.warning = "NeverRuns", f"No date matches the schedule {spec.schedule!r}; check its day and month"
        return plan
    when = datetime.fromtimestamp(due, UTC)
    stamp = when.astimezone(schedule.zone if isinstance(schedule, Calendar) else UTC).isoformat()
    job = _job(cron, int(due) // 60, stamp.replace("+00:00", "Z"))
    if any(other.metadata.name == job.metadata.name for other in jobs):
        plan.status = replace(status, last_schedule_time=when)
    elif spec.starting_deadline_seconds is not None and int(now - due) > spec.starting_deadline_seconds:
        plan.warning = "MissSchedule", f"The run of {stamp} did not start within startingDeadlineSeconds"
    elif active and spec.concurrency_policy == "Forbid":
        plan.warning = "JobAlreadyActive", f"The run of {stamp} waits for the Job {active[0].metadata.name} to end"
    else:
        plan.start, plan.status = job, replace(status, last_schedule_time=when)
        plan.replaced = active if spec.concurrency_policy == "Replace" else []
    return plan


def _job(cron: CronJob, minute: int, stamp: str) -> Job:
    template = cron.spec.job_template
    metadata = ObjectMeta(
        name=f"{cron.metadata.name}-{minute}",
        namespace=cron.metadata.namespace,
        labels=template.metadata.labels,
        annotations=with_user(durations_of(cron.metadata) | template.metadata.annotations, user_of(cron.metadata))
        | {SCHEDULED_TIMESTAMP: stamp},
        owner_references=(owned_by(cron),),
    )
    return Job(metadata, template.spec)


def _scheduled_for(job: Job, now: float) -> datetime | None:
    try:
        when = datetime.fromisoformat(job.metadata.annotations.get(SCHEDULED_TIMESTAMP, "")).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    return when if when.timestamp() <= now else None


def _latest(known: datetime | None, others: Iterable[datetime | None]) -> datetime | None:
    return max(filter(None, (known, *others)), key=datetime.timestamp, default=None)


def _beyond(oldest_first: list[Job], limit: int) -> list[Job]:
    return oldest_first[: max(0, len(oldest_first) - limit)]
