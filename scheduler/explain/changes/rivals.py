"""The waiting jobs that could come between a job and its room."""

from collections.abc import Iterable

import numpy as np

from scheduler.explain.outcomes import has_started
from scheduler.framework.line import Line
from scheduler.framework.session import Session
from scheduler.placement.bounds import unbound_batches
from scheduler.placement.lending import rank_of
from scheduler.state.arrays import Mask
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status


def ahead_of(session: Session, job: Job) -> list[Job]:
    """Those whose turn comes first and that could take its room or its quota, or take them back from it."""
    state, hosts = session.state, _hosts_of(session, job)
    others = [each for each in _others(session, job) if each.queue == job.queue or _may_use(session, each, hosts)]
    line, before = Line(session, (job, *others)), set()
    while (first := line.pop()) is not job:
        before.add(first)
    before.update(each for each in others if each.key in state.kept)
    before.update(_outranking(session, job, [each for each in others if each not in before]))
    return [each for each in others if each in before]


def claimants_on(session: Session, job: Job) -> list[Job]:
    """For a job that has been placed: those that might evict it at once."""
    records = session.state.nodes.records
    hosts = session.state.nodes.mask_of(records[task.node].index for task in job.placed_tasks())
    outranking = _outranking(session, job, _others(session, job))
    return [each for each in outranking if each.queue == job.queue or _may_use(session, each, hosts)]


def _others(session: Session, job: Job) -> list[Job]:
    state = session.state
    waiting = (each for each in state.waiting_jobs() if each is not job and each.queue in state.queues.records)
    return [each for each in waiting if each.group and not each.hopeless and (each.unbound or not has_started(each))]


def _outranking(session: Session, job: Job, others: Iterable[Job]) -> list[Job]:
    """By priority in its own queue, and from other queues by being within their share while its own is not."""
    priority_of, is_owed = session.state.priority_of, _is_within_share(session, job)
    return [
        each
        for each in others
        if (
            priority_of(each) > priority_of(job) if each.queue == job.queue else not is_owed and _is_owed(session, each)
        )
    ]


def _is_within_share(session: Session, job: Job) -> bool:
    tree, needs = session.state.queues, job.unbound or job.still_needs()
    return all(
        bool(deserved := session.queue_deserved(key))
        and all(tree.total(key).allocated.get(name, 0) + needs.get(name, 0) <= most for name, most in deserved.items())
        for key in tree.path(job.queue)
        if tree.records[key].parent
    )


def _is_owed(session: Session, job: Job) -> bool:
    """Pods above a minimum claim one by one."""
    return job.has_minimum or job.min_member < len(job.tasks[Status.PENDING]) or rank_of(session, job)[0]


def _hosts_of(session: Session, job: Job) -> Mask:
    hosts = np.zeros(session.state.nodes.size, bool)
    for batch in unbound_batches(job, loosely=True):
        hosts |= session.placer.allowed(job.queue, batch.shape)
    return hosts


def _may_use(session: Session, job: Job, hosts: Mask) -> bool:
    shapes = {task.shape for task in job.tasks[Status.PENDING].values()} or {each.shape for each in job.templates}
    return any((session.placer.allowed(job.queue, each) & hosts).any() for each in shapes)
