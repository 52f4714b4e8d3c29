"""Why a job waits, what would start it, and when. Each selector raises NoAnswer, whose message is for the user."""

from dataclasses import dataclass

from django.utils import timezone
from msgspec.structs import replace

from controlplane.answers.desk import Papers, desk
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import ENDED_STATES, Job, JobKind
from controlplane.offline.answer import NotYet, Why, moment, why_of
from controlplane.offline.by_hand import patches_to_write
from controlplane.selectors.redaction import Veil
from controlplane.selectors.scope import namespaces_of, sees_all, visible
from controlplane.selectors.workloads.queueing import why_unit
from controlplane.selectors.workloads.remedy_rights import Rights
from scheduler.explain.answers import ExpectedStart
from scheduler.explain.explanation import explain
from scheduler.explain.forecast import expected_start
from scheduler.manifests.meta import Manifest, object_key


@dataclass(frozen=True, slots=True)
class Grounded:
    why: Why
    #: The objects that its remedies would change, as the snapshot has them, by kind's name and key.
    objects: dict[tuple[str, str], Manifest]


def why_job(*, actor: User, job: Job, remedies: bool = True) -> Why:
    """`job` is from `get_job`."""
    return grounded_why(actor=actor, job=job, remedies=remedies).why


def grounded_why(*, actor: User, job: Job, remedies: bool = True) -> Grounded:
    sees = _require_sight(actor, job)
    if _beyond_the_engine(job):
        return Grounded(_from_the_mirror(job), {})
    if job.kind == JobKind.QUEUE_UNIT:
        held = why_unit(job, sees, remedies=remedies)
        return Grounded(held if sees is None else veiled_why(held, Veil(actor)), {})

    def answer(papers: Papers) -> Grounded:
        explanation = explain(papers.world, _key(papers, job), remedies=remedies, sees=sees)
        patches = (
            patch for remedy in explanation.remedies for step in remedy.steps for patch in patches_to_write(step)
        )
        places = {(patch.kind, object_key(patch.namespace, patch.name)) for patch in patches}
        objects = {place: found for place in places if (found := papers.replica.get(*place))}
        return Grounded(why_of(explanation, 0, job.uid), objects)

    found, taken_at = desk.ask(("why", job.key, job.uid, remedies, sees), answer)
    veil = Veil(actor)
    offers = tuple(filter(None, map(Rights(actor, job, veil).offer, found.why.remedies)))
    why = replace(found.why, remedies=offers, snapshot_at=moment(taken_at))
    return Grounded(why if sees is None else veiled_why(why, veil), found.objects)


def job_expected_start(*, actor: User, job: Job) -> ExpectedStart:
    """Slower than `why_job`."""
    sees = _require_sight(actor, job)
    if _beyond_the_engine(job):
        return ExpectedStart(
            None, None, None, "It has ended." if job.state in ENDED_STATES else "Pumice does not place it."
        )
    if job.kind == JobKind.QUEUE_UNIT:
        return ExpectedStart(None, None, None, "No forecast is made for a job that waits suspended for its quota.")
    start, _ = desk.ask(
        ("when", job.key, job.uid), lambda papers: expected_start(papers.world, _key(papers, job), papers.history())
    )
    return start if sees is None else replace(start, basis=Veil(actor).text(start.basis, own=job.queue))


def sight_of(actor: User) -> frozenset[str] | None:
    """The namespaces whose jobs the actor may know by name, or None for all."""
    return None if sees_all(actor) else frozenset(namespaces_of(actor))


def veiled_why(why: Why, veil: Veil) -> Why:
    """The engine leaves out the names of other namespaces' jobs. This hides those of queues and taints too."""
    place, own = why.place, why.queue
    if place:
        place = replace(place, rule=veil.text(place.rule, own=own), message=veil.text(place.message, own=own))
    return replace(why, reasons=tuple(veil.data(list(why.reasons), own=own)), place=place)


def _require_sight(actor: User, job: Job) -> frozenset[str] | None:
    if not visible(Job, actor).filter(key=job.key).exists():
        raise Job.DoesNotExist(f"There is no job {job.name} in namespace {job.namespace}.")
    return sight_of(actor)


def _beyond_the_engine(job: Job) -> bool:
    return job.state in ENDED_STATES or job.kind == JobKind.POD or bool(job.other_scheduler)


def _from_the_mirror(job: Job) -> Why:
    return Why(
        namespace=job.namespace,
        name=job.title,
        queue=job.queue,
        starts=job.started_at is not None,
        never=False,
        reasons=tuple(job.reasons),
        place=None,
        remedies=(),
        snapshot_at=timezone.now(),
    )


def _key(papers: Papers, job: Job) -> str:
    known = papers.replica.get(job.kind, object_key(job.namespace, job.name))
    if not job.uid or (known and known.metadata.uid == job.uid):
        # The group first, since a Job and a PodGroup may share a name.
        if (group := object_key(job.namespace, job.group)) in papers.world.state.jobs:
            return group
        if key := papers.world.find(job.namespace, job.name):
            return key
    raise NotYet("The job is not in the scheduler's snapshot yet. Ask again in a few seconds.")
