"""Reservations are hard rules under any config: who must keep off their nodes, and what such a job is told."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from scheduler.framework.session import Session
from scheduler.framework.site import EMPTY, Rejection, Site
from scheduler.reasons.base import Reason
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.reasons.nodes import NodesUnfit
from scheduler.reasons.redaction import IN_USE
from scheduler.reasons.reservations import NodesReserved
from scheduler.reasons.topology import TopologyUnfit
from scheduler.state.jobs import Batch, Job
from scheduler.state.tasks import Status
from scheduler.times.limits import LimitBook
from scheduler.times.windows import Window, WindowBook


def outside_windows(session: Session, job: Job, site: Site) -> Site:
    for window in windows_against(session, job):
        cause = Cause(CauseCode.RESERVED, label=name_as_seen(session, window, job), detail=window.span)
        site = site.without(Rejection(window.nodes, cause))
    return site


def on_its_own_nodes(session: Session, job: Job, site: Site) -> Site | None:
    """Those that are booked for it now. They would stand idle while it took the room that others can use."""
    book = session.state.book(WindowBook)
    if site.clearer or not book.reservations:
        return None
    own = [
        each.nodes for each in book.windows(session.now) if each.start <= session.now and book.invites(each, job.queue)
    ]
    return site.among(np.logical_or.reduce(own)) if own else None


def windows_against(session: Session, job: Job) -> list[Window]:
    """Those whose nodes it may not take now."""
    book, now = session.state.book(WindowBook), session.now
    if not book.reservations:
        return []
    pending = job.tasks[Status.PENDING].values()
    if pending and all(task.is_critical for task in pending):
        return []
    left = time_left(session, job)
    for window in book.windows(now):
        if (closes := window.closes_at(left)) > now and not book.invites(window, job.queue):
            # The time that a running job has left shrinks as the start comes nearer.
            session.wake_by(window.start if job.tasks[Status.BOUND] and left < math.inf else closes)
    return book.barring(job.queue, left, now)


def time_left(session: Session, job: Job) -> float:
    """Until its limit ends it. Infinite if it has none."""
    limit = session.state.book(LimitBook).limit_of(job)
    return limit - max(0.0, session.now - job.started(session.now)[0]) if job.tasks[Status.BOUND] else limit


def name_as_seen(session: Session, window: Window, job: Job) -> str:
    """A tenant does not learn what another has called its Reservation."""
    tree = session.state.queues
    tenant = tree.tenancy.tenant_of(job.namespace)
    owners = {tree.tenancy.tenant_owning(tree.path(queue)) for queue in window.queues} - {""}
    return IN_USE if tenant and owners and tenant not in owners else window.name


def only_reserved(session: Session, job: Job, batches: Sequence[Batch], reasons: Sequence[Reason]) -> Iterator[Reason]:
    """If it lacks room, and some of its pods fit on no node but those that it must keep off."""
    if not any(isinstance(each, NodesUnfit | TopologyUnfit) and not each.permanent for each in reasons):
        return
    windows = windows_against(session, job)
    for batch in batches if windows else ():
        could = session.placer.most_slots(job.queue, batch.shape, EMPTY) > 0
        there = [each for each in windows if (each.nodes & could).any()]
        if there and not (could & ~np.logical_or.reduce([each.nodes for each in there])).any():
            first = min(there, key=lambda each: each.end)
            yield NodesReserved(
                name_as_seen(session, first, job),
                int(first.start),
                int(first.end),
                is_maintenance=not first.queues,
                has_begun=session.now >= first.start,
                takes_new_nodes=all(each.grows for each in there),
            )
            return
