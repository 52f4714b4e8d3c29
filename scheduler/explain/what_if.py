"""Who would start, and who would be evicted, after a change."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler.engine.planning.outlook import outlook_of
from scheduler.engine.planning.planner import plan_ahead
from scheduler.explain.answers import Effects, Explanation, Harm, JobRef, Patch, Stranded
from scheduler.explain.outcomes import Settlement, as_seen, more_evicted, ref_of, settled
from scheduler.explain.survey import limit_changes, promises, queue_effects, survey
from scheduler.explain.timetable import exact_timetable
from scheduler.explain.world import World
from scheduler.framework.setup import Config
from scheduler.manifests import kinds
from scheduler.manifests.merging import merged
from scheduler.manifests.meta import ManifestError, object_key
from scheduler.plan.timetable import Stay
from scheduler.reasons import Reason
from scheduler.reasons.redaction import Redactor, redact
from scheduler.state.jobs import Job
from scheduler.times.windows import WindowBook

NOTICEABLE_S = 60
#: On a long line, how many jobs of the changed queues are tried for what they would evict, and how many of the others.
MOST_CLAIMS = 64
_QUEUES = (kinds.QUEUE.name, kinds.NAMESPACE_QUEUE.name)
_WORK = (kinds.JOB.name, kinds.POD_GROUP.name, kinds.POD.name)


def what_if(
    world: World,
    patches: Sequence[Patch],
    *,
    given: Sequence[Patch] = (),
    config: Config | None = None,
    redactor: Redactor | None = None,
) -> Effects:
    """`given` is what has happened since the world was copied, and holds either way. Raises ManifestError."""
    booked = [each.name for each in patches if each.kind == kinds.RESERVATION.name and not each.delete]
    planned = {each.job: each for each in exact_timetable(world).stays} if booked else {}
    changed = {object_key(each.namespace, each.name) for each in patches if each.kind in _QUEUES}
    # The plan over time needs every job's reasons, and another config may not allow sifting.
    front = _front(world, changed) if world.is_crowded and not (booked or config) else None
    told: set[str] | None = None if booked else set()
    with world.trial(only=front, told=(), sifted=front is not None):
        _catch_up(world, given)
        was, before = survey(world), settled(world)
    with world.trial(config, only=front, told=told, sifted=front is not None):
        _catch_up(world, given)
        for patch in patches:
            world.apply(_stamped(patch, world.now))
        for name in booked:
            if isinstance(refusal := world.state.book(WindowBook).allotted(world.now)[name], ManifestError):
                raise refusal
        created = (world.find(each.namespace, each.name) for each in patches if each.create and each.kind in _WORK)
        jobs = [world.state.jobs[key] for key in dict.fromkeys(created) if key]
        for keys in (front, told):
            if keys is not None:
                keys.update(job.key for job in jobs)
        if front is not None:
            front.update(
                filter(None, (world.find(each.namespace, each.name) for each in patches if each.kind in _WORK))
            )
        will_be, after = survey(world), settled(world)
        submitted = [
            Explanation(
                *(ref.namespace, ref.name, ref.queue),
                starts=job.key in after.started,
                reasons=redact(after.reasons.get(job.key, ()), redactor and redactor.for_queue(ref.queue)),
                place=None,
                remedies=(),
            )
            for job, ref in zip(jobs, map(ref_of, jobs), strict=True)
        ]
        waiting = will_be.waiting - after.started.keys()
        held_back = {key: ref for key, ref in before.started.items() if key in waiting}
        put_off = _put_off(world, planned, after) if booked else []
        evicts = more_evicted(after, before)
        # A job may have outlived the terms on which it started.
        for_good = survey(world, {object_key(each.namespace, each.group) for each in evicts}).never if evicts else {}
    stranded = {key: each for key, each in will_be.never.items() if key in was.waiting and key not in was.never}
    stranded = {key: each for key, each in stranded.items() if key not in after.started} | for_good
    queues, limits = queue_effects(was, will_be, changed), limit_changes(was, will_be, changed)
    coverage = promises(was, will_be, changed)
    harms = [
        *map(Harm.of_evicting, evicts),
        *(Harm(f"strands {key}", f"strands {ref.queue} {reason.code}") for key, (ref, reason) in stranded.items()),
        *(Harm(f"{each.code} {each.queue}", each.code) for each in queues if each.harmful),
        *(Harm(f"limits {each.queue} {each.resource}", "limits") for each in limits if each.harmful),
        *(Harm(f"promises {each.resource}", "promises") for each in coverage if each.harmful),
    ]
    if redactor:
        queues = [replace(each, message=redactor.prose(each.message)) for each in queues if _owns(redactor, each.queue)]
        limits, coverage = [each for each in limits if _owns(redactor, each.queue)], []
    return Effects(
        starts=as_seen((ref for key, ref in after.started.items() if key not in before.started), redactor),
        held_back=as_seen((ref for key, ref in held_back.items() if key not in stranded), redactor),
        evicts=as_seen(evicts, redactor),
        submitted=tuple(submitted),
        verified=not (config.asks_outside if config else world.asks_outside),
        put_off=as_seen(put_off, redactor),
        stranded=_stranded_as_seen(list(stranded.values()), redactor),
        queues=tuple(queues),
        limits=tuple(limits),
        coverage=tuple(coverage),
        harms=tuple(harms),
        complete=front is None,
    )


def _catch_up(world: World, given: Sequence[Patch]) -> None:
    for patch in given:
        # The scheduler sets aside what it cannot read, too.
        with suppress(ManifestError):
            world.apply(patch)


def _front(world: World, changed: Set[str]) -> set[str]:
    """The jobs that are tried for what they would evict: queue by queue in turn, more of those at or below a change."""
    tree, lines = world.state.queues, defaultdict[str, list[Job]](list)
    for job in world.state.every_waiting_job():
        lines[job.queue].append(job)
    near: list[tuple[int, str]] = []
    far: list[tuple[int, str]] = []
    for queue, line in lines.items():
        line.sort(key=lambda job: (-world.state.priority_of(job), job.created, job.key))
        # A small job may have a claim where the first has none, so the first of each size comes before any second.
        seen: Counter[object] = Counter()
        turns: list[tuple[int, int, str]] = []
        for job in line:
            seen[size := frozenset(job.min_resources.items())] += 1
            turns.append((seen[size], len(turns), job.key))
        places = [(place, key) for place, (*_, key) in enumerate(sorted(turns))]
        (far if changed.isdisjoint(tree.path(queue)) else near).extend(places)
    return {key for places in (near, far) for _, key in sorted(places)[:MOST_CLAIMS]}


def _owns(redactor: Redactor, queue: str) -> bool:
    return queue.partition("/")[0] in redactor.namespaces if "/" in queue else queue in redactor.known


def _stranded_as_seen(found: Sequence[tuple[JobRef, Reason]], redactor: Redactor | None) -> tuple[Stranded, ...]:
    own = [
        Stranded(ref, reason.code, redact(reason, redactor and redactor.for_queue(ref.queue)).message)
        for ref, reason in found
        if not redactor or ref.namespace in redactor.namespaces
    ]
    return (*own, *(Stranded(ref, "", "") for ref in as_seen((ref for ref, _ in found), redactor)[len(own) :]))


def _put_off(world: World, planned: Mapping[str, Stay], after: Settlement) -> list[JobRef]:
    starts = {each.job: each.start for each in plan_ahead(outlook_of(world.session(), after.reasons)).stays}
    return [
        ref_of(world.state.jobs[key])
        for key, stay in planned.items()
        if stay.standing != "running" and stay.start and key in after.reasons
        if (starts.get(key) or math.inf) > stay.start + NOTICEABLE_S
    ]


def _stamped(patch: Patch, now: float) -> Patch:
    """What is created now is the youngest."""
    stamp = {"metadata": {"creationTimestamp": datetime.fromtimestamp(now, UTC).isoformat()}}
    return replace(patch, create=merged(patch.create, stamp)) if patch.create else patch
