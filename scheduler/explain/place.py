"""Whose turn comes first, and by what rule."""

from scheduler.explain.answers import JobRef, Place
from scheduler.explain.foresight import Foresight
from scheduler.explain.outcomes import as_seen, baseline, has_started, ref_of
from scheduler.explain.world import World
from scheduler.framework.line import Line
from scheduler.framework.session import Session
from scheduler.framework.stages import Ordering
from scheduler.manifests.amounts import gpus_in
from scheduler.placement.bounds import unbound_batches
from scheduler.reasons.base import counted
from scheduler.reasons.redaction import Redactor
from scheduler.state.jobs import Job

_OVERTAKING = "A later job goes first only in room that is not kept for an earlier one, or if it ends in time."


def place_of(world: World, key: str, redactor: Redactor | None) -> Place | None:
    """None for a job that waiting cannot start."""
    known = world.memo.get("places", None, (world.version, world.now), lambda: _places(world)).get(key)
    if not known:
        return None
    position, of, ahead, rule = known
    if not ahead:
        return Place(position, of, None, "", f"It is first in line, of {counted(of, 'waiting job')}.")
    (behind,) = as_seen([ahead], redactor)
    name = f"Job {behind.namespace}/{behind.name}" if behind.name else "A job of another team"
    message = f"It is number {position} in line, of {of}. {name} is just before it, because {rule}."
    return Place(position, of, behind, rule, f"{message} {_OVERTAKING}")


def _places(world: World) -> dict[str, tuple[int, int, JobRef | None, str]]:
    """Jobs that want GPUs stand in one line, and the others in another."""
    outcome = None if world.is_crowded else baseline(world)
    reasons = outcome.reasons if outcome else Foresight.of(world).reasons()
    places: dict[str, tuple[int, int, JobRef | None, str]] = {}
    with world.trial(only=outcome.moved if outcome else (), told=()):
        if outcome:
            world.settle()
        session, state = world.session(), world.state
        waiting = [
            job
            for job in filter(None, map(state.jobs.get, reasons))
            if job.queue in state.queues.records and not has_started(job)
            if not any(each.permanent for each in reasons[job.key])
            if any(each.stage not in ("gang", "pods") for each in reasons[job.key])
        ]
        for wants_gpus in (True, False):
            jobs = [job for job in waiting if _wants_gpus(session, job) == wants_gpus]
            line, ahead = Line(session, jobs), None
            for position in range(1, len(jobs) + 1):
                job = line.pop()
                places[job.key] = (
                    position,
                    len(jobs),
                    ref_of(ahead) if ahead else None,
                    _rule(session, ahead, job) if ahead else "",
                )
                ahead = job
    return places


def _wants_gpus(session: Session, job: Job) -> bool:
    shapes = (each.shape for each in unbound_batches(job, loosely=True))
    return bool(gpus_in(job.min_resources)) or any(map(session.state.gpus.may_hold, shapes))


def _rule(session: Session, first: Job, second: Job) -> str:
    if first.queue != second.queue:
        own, other = (session.state.queues.records[job.queue] for job in (first, second))
        if own.manifest.spec.priority > other.manifest.spec.priority:
            return "its queue has a higher priority"
        by_share = any(
            plugin.queue_order(own) != plugin.queue_order(other) for plugin in session.plugins[Ordering.queue_order]
        )
        return "its queue comes first by share" if by_share else "its queue is older, or first by name"
    for plugin in session.plugins[Ordering.job_order]:
        if plugin.job_order(first) != plugin.job_order(second):
            return plugin.why_ahead(first) or f"plugin {plugin.name} puts it first"
    return "it is older" if first.created < second.created else "it is as old, and first by name"
