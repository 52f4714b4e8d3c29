"""Placing pods of one job, within its queue's limits and the nodes' room."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scheduler.framework.session import Session
from scheduler.framework.site import Cohort, Rejection, Site
from scheduler.framework.stages import Granting, Scoring
from scheduler.manifests.amounts import Amounts, total_of
from scheduler.placement.bounds import nodes_unfit, room_for
from scheduler.placement.models import charge_of, in_order, is_metered, models_of, on_model
from scheduler.placement.units import Unit
from scheduler.reasons import Reason
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task, requests_of

_DEARER = Cause(CauseCode.DEVICE_QUOTA, detail="whose devices are more than its queue has left")
_BARRED = Cause(CauseCode.DEVICE_QUOTA, detail="of a model whose quota is too small for it")


class Shortage(NamedTuple):
    cohort: Cohort
    reason: Reason
    #: What one such pod's grants would cost its queue, if that is why it has no node.
    beside: Amounts | None = None


def place_like_pods(session: Session, job: Job, cohort: Cohort, tasks: Sequence[Task], site: Site) -> Shortage | None:
    """Places as many of the tasks as there is room for, in order. Where the model matters, a model at a time."""
    shape, placer = cohort.shape, session.placer
    over_quota, placed = None, 0
    barred: list[tuple[Reason, Site]] = []
    is_any_open = False
    for inside in _by_model(session, job, cohort, tasks, site):
        placed += _place(session, job, cohort, tasks[placed:], inside)
        if placed == len(tasks):
            return None
        limit = _over_quota(session, job, shape, inside)
        if limit and limit.permanent:
            barred.append((limit, inside))
            continue
        is_any_open = True
        if limit and not over_quota and (inside is site or placer.slots(job.queue, cohort, inside).any()):
            over_quota = limit
    # A model that its queue can never give it is no reason while it may wait for another.
    reason = (over_quota if is_any_open else barred[0][0]) or _over_quota(session, job, shape, site)
    causes = () if reason else placer.causes(job.queue, shape, _without_models(session, site, barred), cohort)
    reason = reason or nodes_unfit(session, shape, causes, needed=len(tasks), fit=placed)
    return Shortage(cohort, reason, _charge_beside(session, job, shape, site))


def _without_models(session: Session, site: Site, barred: Sequence[tuple[Reason, Site]]) -> Site:
    gpus = session.state.gpus
    numbers = [gpus.models.index(inside.model or "") for _, inside in barred]
    return site.without(Rejection(np.isin(gpus.numbers, numbers), _BARRED)) if numbers else site


def best_model(session: Session, job: Job, cohort: Cohort, tasks: Sequence[Task], site: Site) -> str | None:
    """That of the node which the first of these pods would get."""
    nodes = _choose(session, job, cohort, tasks[:1], site)
    return session.state.gpus.model_on(nodes[0]) if nodes else None


def _by_model(session: Session, job: Job, cohort: Cohort, tasks: Sequence[Task], site: Site) -> Iterator[Site]:
    shape = cohort.shape
    has_one = len(session.state.gpus.models) > 2 and job.allocated and not site.clearer
    matters = site.model is None and (has_one or is_metered(session, shape))
    if not (matters and (models := models_of(session, job, [shape]))):
        yield site
    elif len(models) == 1:
        yield replace(site, model=models[0]) if is_metered(session, shape) else site
    else:
        for model in in_order(session, job, models, best_model(session, job, cohort, tasks, site)):
            yield on_model(session, job, [shape], site, model)


def _place(session: Session, job: Job, cohort: Cohort, tasks: Sequence[Task], site: Site) -> int:
    charge, placed = charge_of(session, job, cohort.shape, site.model), 0
    is_estimate = session.state.gpus.may_hold(cohort.shape) and session.state.gpus.may_hold_parts(cohort.shape)
    while True:
        wanted = placed + _quota_for(session, job, charge, len(tasks) - placed)
        while placed < wanted and (nodes := _choose(session, job, cohort, tasks[placed:wanted], site)):
            batch = tasks[placed : placed + (1 if is_estimate else len(nodes))]
            with session.journal.statement() as statement:
                put_on(session, batch, nodes[: len(batch)], site.room)
                if is_estimate and session.queue_limits(job, dict.fromkeys(batch[0].holding.request, 0)):
                    # It got more of a card than on the model's other nodes.
                    dearer = Rejection(
                        session.state.nodes.mask_of([session.state.nodes.records[nodes[0]].index]), _DEARER
                    )
                    site = site.without(dearer)
                    continue
                statement.commit()
            placed += len(batch)
        if placed == len(tasks) or not _clear(session, job, cohort, site, is_full=placed < wanted):
            return placed


def _over_quota(session: Session, job: Job, shape: Shape, site: Site) -> Reason | None:
    charge, beside = charge_of(session, job, shape, site.model), _charge_beside(session, job, shape, site)
    return session.queue_limits(job, total_of((charge, beside)) if beside else charge)


def _charge_beside(session: Session, job: Job, shape: Shape, site: Site) -> Amounts:
    plugins = session.plugins[Granting.charge_beside] if shape.wants else ()
    return total_of(each.charge_beside(job.queue, shape, site.room) for each in plugins)


def _choose(session: Session, job: Job, cohort: Cohort, tasks: Sequence[Task], site: Site) -> list[str]:
    biases = filter(None, (plugin.bias(job, tasks, site) for plugin in session.plugins[Scoring.bias]))
    return session.placer.choose(job.queue, cohort, site, len(tasks), biases)


def put_on(session: Session, tasks: Sequence[Task], nodes: Sequence[str], room: Room) -> None:
    """The tasks are alike, and each node has room for its own."""
    shape, status = tasks[0].shape, Status.BOUND if room is Room.IDLE else Status.PIPELINED
    granting = session.plugins[Granting.grants]
    if not (granting and (shape.claims or session.state.is_booked(shape))):
        session.journal.place(tasks, status, nodes, ())
        return
    for task, node in zip(tasks, nodes, strict=True):
        column = session.state.nodes.records[node].index
        grants = tuple(grant for plugin in granting for grant in plugin.grants(task, column, room))
        session.journal.place([task], status, [node], grants)


def _clear(session: Session, job: Job, cohort: Cohort, site: Site, *, is_full: bool) -> bool:
    """The node comes first, since its victims may free the quota too. With `is_full`, the nodes are known to be so."""
    if not site.clearer:
        return False
    if is_full or not session.placer.slots(job.queue, cohort, site).any():
        if site.clearer.clear_node(cohort, site):
            return True
        if not _charge_beside(session, job, cohort.shape, site):
            return False
    over_quota = _over_quota(session, job, cohort.shape, site)
    return over_quota is not None and site.clearer.clear_quota(over_quota)


def place_unit(session: Session, job: Job, unit: Unit, site: Site) -> Shortage | None:
    """Places all of the unit or none, its hardest shape first."""
    if not site.clearer and (over_quota := session.queue_limits(job, requests_of(unit.tasks))):
        return Shortage(unit.cohorts[0], over_quota)
    like: dict[Cohort, list[Task]] = {}
    for task, cohort in zip(unit.tasks, unit.cohorts, strict=True):
        like.setdefault(cohort, []).append(task)
    with session.journal.statement() as statement:
        for cohort in hardest_first(session, job, list(like), site):
            if shortage := place_like_pods(session, job, cohort, like[cohort], site):
                return shortage
        statement.commit()
    return None


def hardest_first(session: Session, job: Job, cohorts: list[Cohort], site: Site) -> list[Cohort]:
    """Those of which the nodes take the fewest. Pods that must join others, maybe of their own gang, go last."""

    def ease(cohort: Cohort) -> tuple[bool, int]:
        needed = (term for term in cohort.shape.terms if term.kind == "affinity" and not term.weight)
        joins_others = not cohort.picked_by.issuperset(needed)
        return joins_others, room_for(session, job, cohort.shape, site)

    return sorted(cohorts, key=ease) if len(cohorts) > 1 else cohorts


def _quota_for(session: Session, job: Job, charge: Amounts, count: int) -> int:
    """How many of `count` such pods the job's queue has room for."""

    def refused(pods: int) -> bool:
        asked = {resource: amount * pods for resource, amount in charge.items()}
        return session.queue_limits(job, asked) is not None

    return bisect_left(range(1, count + 1), True, key=refused) if refused(count) else count
