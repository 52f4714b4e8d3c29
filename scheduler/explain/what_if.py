"""Who would start, and who would be evicted, after a change."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler.explain.answers import Effects, Explanation, Patch
from scheduler.explain.outcomes import as_seen, baseline, more_evicted, ref_of, settled
from scheduler.explain.world import World
from scheduler.framework.setup import Config
from scheduler.manifests import kinds
from scheduler.manifests.merging import merged
from scheduler.reasons.redaction import Redactor, redact

_WORK = (kinds.JOB.name, kinds.POD_GROUP.name, kinds.POD.name)


def what_if(
    world: World, patches: Sequence[Patch], *, config: Config | None = None, redactor: Redactor | None = None
) -> Effects:
    """Raises ManifestError."""
    before = baseline(world)
    with world.trial(config):
        for patch in patches:
            world.apply(_stamped(patch, world.now))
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
    return Effects(
        starts=as_seen((ref for key, ref in after.started.items() if key not in before.started), redactor),
        held_back=as_seen(held_back, redactor),
        evicts=as_seen(more_evicted(after, before), redactor),
        submitted=tuple(submitted),
        verified=not (config.asks_outside if config else world.asks_outside),
    )


def _stamped(patch: Patch, now: float) -> Patch:
    """What is created now is the youngest."""
    stamp = {"metadata": {"creationTimestamp": datetime.fromtimestamp(now, UTC).isoformat()}}
    return replace(patch, create=merged(patch.create, stamp)) if patch.create else patch
