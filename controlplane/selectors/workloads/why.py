"""Why a job waits, what would start it, and when. Each selector raises NoAnswer, whose message is for the user."""

from django.utils import timezone
from msgspec.structs import replace

from controlplane.answers.desk import desk
from controlplane.answers.questions import LATEST_S, Grounded, StartQuestion, Subject, WhyQuestion
from controlplane.db.accounts.models import User
from controlplane.db.mirror.jobs import HeldBack
from controlplane.db.mirror.models import ENDED_STATES, Job, JobKind, JobState
from controlplane.db.usage.models import JobRecord
from controlplane.offline.answer import Why, moment
from controlplane.selectors.redaction import redactor_for
from controlplane.selectors.scope import visible
from controlplane.selectors.workloads.jobs import job_pods
from controlplane.selectors.workloads.queueing import why_unit
from controlplane.selectors.workloads.remedy_rights import Rights
from scheduler.explain.answers import ExpectedStart
from scheduler.manifests.meta import Json

_NOT_ADMITTED = ("Pending", "Enqueued")


def why_job(*, actor: User, job: Job, remedies: bool = True) -> Why:
    """`job` is from `get_job`, which has redacted its stored reasons. It takes as long as a page can wait."""
    return grounded_why(actor=actor, job=job, remedies=remedies, within=LATEST_S).why


def why_and_when(*, actor: User, job: Job, remedies: bool, within: float) -> tuple[Why, ExpectedStart | None]:
    """Both by one deadline. A job that starts has no expected start."""
    found = grounded_why(actor=actor, job=job, remedies=remedies, with_start=True, within=within)
    return found.why, None if found.why.starts else found.start or job_expected_start(actor=actor, job=job)


def grounded_why(
    *, actor: User, job: Job, remedies: bool = True, with_start: bool = False, within: float, wanted: str = ""
) -> Grounded:
    """The last three are `WhyQuestion`'s."""
    _require_sight(actor, job)
    if _beyond_the_engine(job):
        return Grounded(_from_the_mirror(job))
    redactor = redactor_for(actor)
    if job.kind == JobKind.QUEUE_UNIT:
        return Grounded(why_unit(job, redactor, remedies=remedies))

    found, taken_at = desk.ask(WhyQuestion(Subject.of(job), remedies, redactor, with_start, within, wanted))
    offers = tuple(filter(None, map(Rights(actor, job).offer, found.why.remedies)))
    why = replace(found.why, remedies=offers, snapshot_at=moment(taken_at))
    return replace(found, why=why)


def job_expected_start(*, actor: User, job: Job) -> ExpectedStart:
    _require_sight(actor, job)
    if _beyond_the_engine(job):
        return ExpectedStart(
            None, None, None, "It has ended." if job.state in ENDED_STATES else "Pumice does not place it."
        )
    if job.kind == JobKind.QUEUE_UNIT:
        return ExpectedStart(None, None, None, "No forecast is made for a job that waits suspended for its quota.")
    start, _ = desk.ask(StartQuestion(Subject.of(job)))
    return start


def is_admitted(*, actor: User, job: Job) -> bool:
    # A Job stays Pending after admission, but has no pods before it.
    return job_pods(actor=actor, job=job).exists() if job.kind == JobKind.JOB else job.phase not in _NOT_ADMITTED


def lacks_room(job: Job) -> bool:
    """Whether a reason says that some number of its pods do."""
    return any({"request", "needed", "fit"} <= each["details"].keys() for each in job.reasons)


def standing_reasons(job: Job, why: Why) -> tuple[bool, list[Json]]:
    """Whether it starts, and why not. The engine does not know what a Job's controller holds against it."""
    if job.state == JobState.RUNNING and not job.reasons:
        # The snapshot is from before its start.
        return True, []
    held = [each for each in job.reasons if each["code"] == HeldBack.__name__]
    starts = why.starts and not held
    return starts, [*held, *why.reasons] or ([] if starts else job.reasons)


def _require_sight(actor: User, job: Job) -> None:
    if not visible(Job, actor).filter(key=job.key).exists():
        raise Job.DoesNotExist(f"There is no job {job.name} in namespace {job.namespace}.")


def _beyond_the_engine(job: Job) -> bool:
    return job.state in ENDED_STATES or job.kind == JobKind.POD or bool(job.other_scheduler)


def why_gone(record: JobRecord) -> Why:
    names = {"namespace": record.namespace, "name": record.name, "known_as": record.known_as}
    return _from_the_mirror(Job(**names, queue=record.queue, started_at=record.started_at))


def _from_the_mirror(job: Job) -> Why:
    return Why(
        namespace=job.namespace,
        name=job.title,
        queue=job.queue,
        starts=job.started_at is not None and job.state != JobState.FAILED,
        never=False,
        reasons=tuple(job.reasons),
        place=None,
        remedies=(),
        snapshot_at=timezone.now(),
    )
