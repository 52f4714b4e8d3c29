"""A job's claim, and what it is short of."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from scheduler.framework.claim import Claim, Lack
from scheduler.framework.nodes.ranking import slots_by_resource
from scheduler.framework.session import Session
from scheduler.manifests.amounts import Amounts, is_metered_apart, is_plentiful, total_of
from scheduler.manifests.gpus import is_model, is_part, whole_key
from scheduler.manifests.names import MODEL_KEY
from scheduler.reasons.queue import OverLimit
from scheduler.state.arrays import EVERY_NODE
from scheduler.state.jobs import Batch, Job
from scheduler.state.nodes.table import Room


def claim_of(session: Session, job: Job, asked: Amounts, batches: Sequence[Batch], *, reclaims: bool) -> Claim:
    """`batches` are the pods that it asks room for, as far as they are known."""
    return Claim(job, asked, total_of((job.allocated, asked)), reclaims, partial(_lack, session, job, asked, batches))


def _lack(session: Session, job: Job, asked: Amounts, batches: Sequence[Batch]) -> Lack:
    nodes, gpus, over = session.state.nodes, session.state.gpus, session.queue_limits(job, asked)
    exhausted = {each.resource for each in over.shortfalls} if isinstance(over, OverLimit) else set()
    model = next((key.removeprefix(MODEL_KEY) for key in asked if is_model(key)), None)
    short: set[str] = set()
    usable = np.zeros(nodes.size, bool) if batches else nodes.exists
    for _, shape, pods in batches:
        if session.state.wants_grants(shape):  # a book may find devices lacking of which a node's sums show enough
            short |= {name for name in shape.request if not is_plentiful(name)}
        most = slots_by_resource(nodes, Room.EMPTY, shape, EVERY_NODE).min(axis=0)
        most *= session.placer.allowed(job.queue, shape)
        if model in gpus.models and gpus.may_hold(shape):
            most *= gpus.numbers == gpus.models.index(model)
        slots = slots_by_resource(nodes, Room.FUTURE, shape, EVERY_NODE)
        least = slots.min(axis=0)
        binds = ((slots == least) & (least < np.minimum(most, pods))).any(axis=1)
        short.update(name for name, is_so in zip(shape.request, binds, strict=True) if is_so)
        has = np.minimum(slots, most).sum(axis=1)
        exhausted.update(name for name, count in zip(shape.request, has, strict=True) if count < min(pods, most.sum()))
        usable = usable | (most > 0)
    free = dict(
        zip(nodes.rows, np.maximum(nodes.free(Room.FUTURE)[:, usable], 0).sum(axis=1, dtype=float), strict=True)
    )
    exhausted.update(name for name in asked if not is_metered_apart(name) and free.get(name, 0) < asked[name])
    # To lack devices is to lack their model, and the whole GPUs that they are parts of.
    for lacking in (short, exhausted):
        if not all(map(is_plentiful, lacking)):
            lacking |= {whole_key(key) if is_part(key) else key for key in asked if is_part(key) or is_model(key)}
    # With nothing short, it is other pods' ports or affinity that keep it out.
    return Lack(frozenset(short | exhausted or asked), frozenset(exhausted), usable)
