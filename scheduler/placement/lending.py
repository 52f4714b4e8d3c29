"""Who must keep off kept room: whoever ranks no higher than its owner, is in the way, and will not be gone in time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scheduler.framework.session import Session
from scheduler.framework.site import SOON, Keeping, Rejection, Site
from scheduler.manifests.amounts import Amounts, is_gpu
from scheduler.placement.bounds import unbound_batches
from scheduler.placement.clashes import share_a_port
from scheduler.queues.references import is_namespaced
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.jobs import Batch, Job
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status
from scheduler.times.run_times import UNKNOWN
from scheduler.times.runs import RunBook, began

#: Estimates err, and each error delays the owner. Once it has waited this long, only a limit is believed.
FIRM_AFTER_S = 48 * 3600.0
_KEPT = Cause(CauseCode.KEPT)


class Clash(NamedTuple):
    """Where a job could take some of what an owner needs."""

    owner: Job
    columns: Ints
    #: Resources by those nodes: how much of what is free the job must leave.
    withheld: Floats
    #: Those of them on which no pod of the job fits beside that.
    is_shut: Mask


def off_kept_room(session: Session, job: Job, site: Site) -> Site:
    if not (clashes := list(in_the_way(session, job, site))):
        return site
    shut = session.state.nodes.mask_of(np.concatenate([each.columns[each.is_shut] for each in clashes]))
    withheld = [(each.columns[~each.is_shut], each.withheld[:, ~each.is_shut]) for each in clashes]
    return replace(site.without(Rejection(shut, _KEPT)), withheld=tuple(each for each in withheld if len(each[0])))


def off_all_kept_room(session: Session, job: Job, site: Site) -> Site | None:
    """For a job that outranks some owners: it takes their room only if no other is free. None if that bars nothing."""
    if site.clearer or not session.kept:
        return None
    outranked = [
        room.columns
        for owner, room in kept_rooms(session)
        if owner is not job and job not in session.kept and not binds(session, owner, job)
    ]
    if not outranked:
        return None
    return site.without(Rejection(session.state.nodes.mask_of(np.concatenate(outranked)), _KEPT))


def in_the_way(session: Session, job: Job, site: Site) -> Iterator[Clash]:
    # A nominated job has room of its own, and what a broken gang holds is wasted until it is whole.
    if not session.kept or job in session.nominated or (job.tasks[Status.BOUND] and not job.has_minimum):
        return
    if job.queue not in session.state.queues.records:
        return
    nodes, book, placer = session.state.nodes, session.state.book(RunBook), session.placer
    where = Site(Room.EMPTY if site.clearer else site.room)
    batches = [(each, placer.most_slots(job.queue, each.shape, where)) for each in unbound_batches(job, loosely=True)]
    near = [(owner, room) for owner, room in kept_rooms(session) if any(s[room.columns].any() for _, s in batches)]
    binding = [(owner, room) for owner, room in near if binds(session, owner, job)]
    for owner, room in binding:
        if session.lends and is_gone_in_time(session, job, owner):
            continue
        at = room.columns
        takes = sum(book.request_of(each.shape)[:, None] * np.minimum(s[at], each.size) for each, s in batches)
        spare = np.minimum(nodes.free(Room.FUTURE)[:, at] + room.coming, nodes.free(Room.EMPTY)[:, at]) - room.amounts
        for _, other in binding:
            if other is not room:
                _, here, there = np.intersect1d(at, other.columns, assume_unique=True, return_indices=True)
                spare[:, here] -= other.amounts[:, there]
        spare = np.where(room.amounts > 0, np.maximum(spare, 0), np.inf)
        too_much = is_shut = np.asarray((takes > spare).any(axis=0))
        if too_much.any() and not site.clearer:
            fits = [(s[at] > 0) & (book.request_of(each.shape)[:, None] <= spare).all(axis=0) for each, s in batches]
            is_shut = too_much & ~np.logical_or.reduce(fits)
        for each, slots in batches:
            if (room.with_devices and session.state.gpus.may_hold(each.shape)) or _repels(session, owner, job, each):
                is_shut = is_shut | (slots[at] > 0)
        if (met := too_much | is_shut).any():
            withheld = np.maximum(nodes.free(site.room)[:, at[met]] - spare[:, met], 0)
            yield Clash(owner, at[met], withheld, is_shut[met])


def _repels(session: Session, owner: Job, job: Job, batch: Batch) -> bool:
    """Whether a host port or anti-affinity would keep the owner off a node that has such a pod."""
    neighbours, shape = session.state.neighbours, batch.shape
    if not (shape.ports or neighbours.has_terms):
        return False

    def picks(rules: Shape, other: Job, like: Shape) -> bool:
        if not (terms := {each for each in rules.terms if each.kind == "anti-affinity" and not each.weight}):
            return False
        task = next((each for each in other.tasks[Status.PENDING].values() if each.shape is like), None)
        return task is not None and not terms.isdisjoint(neighbours.terms_picking(task))

    return any(
        share_a_port(its.shape, shape) or picks(its.shape, job, shape) or picks(shape, owner, its.shape)
        for its in unbound_batches(owner)
    )


def may_borrow(session: Session, job: Job) -> bool:
    """Whether any of its pods would fit into idle room that is kept, but not from it."""
    slots = [session.placer.most_slots(job.queue, each.shape, SOON) for each in unbound_batches(job)]
    lent = (room for owner, room in kept_rooms(session) if owner is not job and is_gone_in_time(session, job, owner))
    return any(each[room.columns].any() for room in lent for each in slots)


def kept_rooms(session: Session) -> list[tuple[Job, Keeping]]:
    """Without those whose owners have got a place in this session."""
    return [(owner, room) for owner, room in session.kept.items() if not owner.count(Status.PIPELINED, Status.BOUND)]


def binds(session: Session, owner: Job, job: Job) -> bool:
    """Priority and queue shares come first. A job of the same rank never takes the owner's place."""
    if job is owner:
        return False
    # Room with no start promises nothing. Each would otherwise wait for its own nodes while the other's stood idle.
    if (
        job in session.kept
        and session.kept[owner].start >= UNKNOWN
        and seniority(session, job) < seniority(session, owner)
    ):
        return outranks(session, owner, job)
    return not outranks(session, job, owner)


def outranks(session: Session, job: Job, other: Job) -> bool:
    if job.queue == other.queue:
        return session.state.priority_of(job) > session.state.priority_of(other)
    return rank_of(session, job) > rank_of(session, other)


def seniority(session: Session, owner: Job) -> tuple[float, float, str]:
    return session.kept[owner].since, owner.created, owner.key


def is_gone_in_time(session: Session, job: Job, owner: Job) -> bool:
    if (start := session.kept[owner].start) >= UNKNOWN:
        return False
    run_time, since = session.state.book(RunBook).run_time_of(job), began(job, session.now)
    is_firm = session.now >= owner.created + FIRM_AFTER_S and run_time.limit < math.inf
    return since + (run_time.limit if is_firm or since + run_time.at_most <= session.now else run_time.at_most) <= start


def rank_of(session: Session, job: Job) -> tuple[bool, int, int]:
    """Whether it would stay within its queue's share, that queue's priority, and its own priority."""
    tree, deserved = session.state.queues, session.queue_deserved(job.queue)
    held, needs = tree.total(job.queue).allocated, job.still_needs() or _next_turn(job)
    judged = [name for name in list(filter(is_gpu, needs)) or needs if name in deserved]
    is_owed = bool(judged) and all(held.get(name, 0) + needs[name] <= deserved[name] for name in judged)
    return is_owed, queue_priority(session, job.queue), session.state.priority_of(job)


def _next_turn(job: Job) -> Amounts:
    """Pods above a minimum come one at a time, and each is judged by itself."""
    if job.has_minimum and job.ready and not job.subgroups.policies and (batches := unbound_batches(job, loosely=True)):
        return max((each.shape for each in batches), key=lambda shape: shape.gpus).request
    return job.unbound


def queue_priority(session: Session, queue: str) -> int:
    """Not a NamespaceQueue's, which is its namespace's to set."""
    tree = session.state.queues
    return tree.records[next((key for key in tree.path(queue) if not is_namespaced(key)), queue)].manifest.spec.priority
