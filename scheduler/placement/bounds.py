"""Ruling a gang out by counting, before any pod is moved."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from scheduler.framework.session import Session
from scheduler.framework.site import Site
from scheduler.manifests.amounts import excess
from scheduler.reasons import Reason
from scheduler.reasons.causes import NodeCount
from scheduler.reasons.nodes import NodesUnfit
from scheduler.state.arrays import INT64_MAX, Floats, Mask
from scheduler.state.jobs import Batch, Job
from scheduler.state.network.fabric import Tier
from scheduler.state.nodes.fit import slots_in
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task

#: Shapes are compared in pairs only up to this many.
MAX_COMPARED = 16


def batches_of(tasks: Iterable[Task]) -> list[Batch]:
    sizes: dict[tuple[str, Shape], int] = {}
    for task in tasks:
        kind = task.role, task.shape
        sizes[kind] = sizes.get(kind, 0) + 1
    return [Batch(role, shape, size) for (role, shape), size in sizes.items()]


def loose_templates(job: Job) -> tuple[Batch, ...]:
    """A template is not yet a pod, so no taint rules a node out for it."""
    return tuple(each._replace(shape=each.shape.tolerating) for each in job.templates)


def unbound_batches(job: Job, *, loosely: bool = False) -> Sequence[Batch]:
    """Its pods that have no node, or while it has none at all, those that it is to have."""
    if not any(job.tasks[: Status.LEAVING]) and (job.is_queued or not job.tasks[Status.SUCCEEDED]):
        return loose_templates(job) if loosely else job.templates
    if job.batches[0] != job.recounts:
        unbound = [*job.tasks[Status.PENDING].values(), *job.tasks[Status.HELD].values()]
        job.batches = job.recounts, batches_of(sorted(unbound, key=attrgetter("position")))
    return job.batches[1]


class Need(NamedTuple):
    """At least `least` of these pods must be placed."""

    pods: Counter[Shape]
    least: int


def needs_of(session: Session, job: Job, batches: Sequence[Batch]) -> list[Need]:
    """What the job's minimum needs of these pods: for each role, and in all.

    What it lacks the pods for is left out: those to come may be smaller.
    """
    if not batches:
        return []
    missing = job.missing_pods() if session.keeps_gangs_whole else 0
    roles = job.missing_roles() if session.keeps_gangs_whole else {}
    demands = [([each for each in batches if each.role == role], least) for role, least in roles.items()]
    needs = []
    for offered, least in (*demands, (batches, max(1, missing))):
        have: Counter[Shape] = Counter()
        for each in offered:
            have[each.shape] += each.size
        if have.total() >= least:
            needs.append(Need(have, least))
    return needs


def ruled_out(session: Session, job: Job, needs: Sequence[Need], site: Site) -> Reason | None:
    """Why the nodes cannot meet these needs. None does not mean that they can."""
    for have, least in needs:
        fit = {shape: min(size, room_for(session, job, shape, site)) for shape, size in have.items()}
        if (short := least - sum(fit.values())) > 0:
            shape = max(have, key=lambda shape: have[shape] - fit[shape])
            causes, needed = session.placer.causes(job.queue, shape, site), min(have[shape], fit[shape] + short)
            return nodes_unfit(session, shape, causes, needed=needed, fit=fit[shape], never=site.room is Room.EMPTY)
        if _compete(have, least) and not site.clearer and (reason := _crowded(session, job, have, site)):
            return reason
    return None


def _compete(pods: Counter[Shape], least: int) -> bool:
    return 1 < len(pods) <= MAX_COMPARED and pods.total() == least


def _crowded(session: Session, job: Job, pods: Counter[Shape], site: Site) -> Reason | None:
    for shape, larger, needed in _sharing(pods):
        if (fit := int(session.placer.room_shared_by(job.queue, shape, larger, site).sum())) < needed:
            causes = session.placer.causes(job.queue, shape, site)
            return nodes_unfit(session, shape, causes, needed=needed, fit=fit, never=site.room is Room.EMPTY)
    return None


def _sharing(pods: Counter[Shape]) -> Iterator[tuple[Shape, list[Shape], int]]:
    """Pods that each ask at least as much as one shape take a place of that shape each. With how many they are."""
    for shape in pods:
        if len(larger := [each for each in pods if not excess(shape.request, each.request)]) > 1:
            yield shape, larger, sum(pods[each] for each in larger)


class Crowding(NamedTuple):
    """A gang needs that many places for such pods, and no domain has more than `fit`."""

    shape: Shape
    needed: int
    fit: Floats


def crowding_in(
    session: Session, job: Job, need: Need, site: Site, tier: Tier, held: dict[Shape, Floats], among: Mask
) -> Iterator[Crowding]:
    """Where pods of several shapes compete for the nodes of those domains, which hold `held` of each shape alone."""
    if not (_compete(*need) and among.any()):
        return
    placer, nodes, pods = session.placer, session.state.nodes, need.pods
    at_best = replace(site, room=Room.EMPTY) if site.clearer else site
    for shape, larger, needed in _sharing(pods):
        if held[shape][among].min() < needed:
            yield Crowding(shape, needed, tier.sums(placer.room_shared_by(job.queue, shape, larger, at_best)))
    # A pod of another shape, such as a leader, costs the commonest shape some places on whichever node it goes.
    shape = max(pods, key=pods.__getitem__)
    for other in pods:
        if other is shape or any(map(session.state.wants_grants, (other, shape))):
            continue
        costs_at_most = max(-(-other.request.get(name, 0) // amount) for name, amount in shape.request.items())
        if held[shape][among].min() - costs_at_most >= pods[shape]:
            continue
        slots = placer.most_slots(job.queue, shape, site)
        taken = np.array([min(other.request.get(name, 0), INT64_MAX) for name in nodes.rows])
        left = slots_in(np.maximum(nodes.free(at_best.room), 0) - taken[:, None], nodes.rows, shape.request).min(axis=0)
        lost = np.where(placer.most_slots(job.queue, other, site) > 0, np.maximum(slots - left, 0), np.inf)
        yield Crowding(shape, pods[shape], np.maximum(held[shape] - tier.least(lost), 0))


def room_for(session: Session, job: Job, shape: Shape, site: Site) -> int:
    """No more such pods than this can be placed there."""
    return int(session.placer.most_slots(job.queue, shape, site).sum())


def nodes_unfit(
    session: Session, shape: Shape, causes: tuple[NodeCount, ...], *, needed: int, fit: int, never: bool = False
) -> Reason:
    nodes, request = session.state.nodes, shape.stated_request
    return session.placer.blocked(shape) or NodesUnfit(
        needed=needed,
        fit=fit,
        request=request,
        nodes=int(np.count_nonzero(nodes.exists)),
        causes=causes,
        never=never,
        largest=nodes.outgrown_by(request) if never else {},
    )
