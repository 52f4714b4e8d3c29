"""Who would start, and who would be evicted, after a change."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler.engine.planning.outlook import outlook_of
from scheduler.engine.planning.planner import plan_ahead
from scheduler.explain.answers import Effects, Explanation, JobRef, Patch
from scheduler.explain.outcomes import Settlement, as_seen, baseline, more_evicted, ref_of, settled
from scheduler.explain.timetable import exact_timetable
from scheduler.explain.world import World
from scheduler.framework.setup import Config
from scheduler.manifests import kinds
from scheduler.manifests.merging import merged
from scheduler.manifests.meta import ManifestError
from scheduler.plan.timetable import Stay
from scheduler.reasons.redaction import Redactor, redact
from scheduler.times.windows import WindowBook

NOTICEABLE_S = 60
_WORK = (kinds.JOB.name, kinds.POD_GROUP.name, kinds.POD.name)


def what_if(
    world: World, patches: Sequence[Patch], *, config: Config | None = None, redactor: Redactor | None = None
) -> Effects:
    """Raises ManifestError."""
    before = baseline(world)
    booked = [each.name for each in patches if each.kind == kinds.RESERVATION.name and not each.delete]
    planned = {each.job: each for each in exact_timetable(world).stays} if booked else {}
    with world.trial(config):
        for patch in patches:
            world.apply(_stamped(patch, world.now))
        for name in booked:
            if isinstance(refusal := world.state.book(WindowBook).allotted(world.now)[name], ManifestError):
                raise refusal
        created = (world.find(each.namespace, each.name) for each in patches if each.create and each.kind in _WORK)
        jobs = [world.state.jobs[key] for key in dict.fromkeys(created) if key]
        after = settled(world)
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
        held_back = [ref for key, ref in before.started.items() if key not in after.started and key in after.reasons]
        put_off = _put_off(world, planned, after) if booked else []
    return Effects(
        starts=as_seen((ref for key, ref in after.started.items() if key not in before.started), redactor),
        held_back=as_seen(held_back, redactor),
        evicts=as_seen(more_evicted(after, before), redactor),
        submitted=tuple(submitted),
        verified=not (config.asks_outside if config else world.asks_outside),
        put_off=as_seen(put_off, redactor),
    )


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
