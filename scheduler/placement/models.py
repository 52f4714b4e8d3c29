"""Choosing a model of GPU: a gang stays on one, and each pod is charged to its node's."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scheduler.framework.session import Session
from scheduler.framework.site import EMPTY, Site
from scheduler.manifests.amounts import Amounts, add_to, total_of
from scheduler.manifests.gpus import is_model, measure
from scheduler.manifests.names import MODEL_KEY
from scheduler.placement.bounds import unbound_batches
from scheduler.state.arrays import Mask
from scheduler.state.jobs import Batch, Job
from scheduler.state.shapes import Shape


class Hosts(NamedTuple):
    """The nodes that could hold a pod of one shape."""

    nodes: Mask
    #: By model, one of them.
    samples: dict[str, int]


def hosts_of_shape(session: Session, queue: str, shape: Shape) -> Hosts:
    def find() -> Hosts:
        gpus, nodes = session.state.gpus, session.placer.most_slots(queue, shape, EMPTY) > 0
        columns = np.flatnonzero(nodes)
        columns = columns[np.argsort(session.state.nodes.rank[columns])]
        numbers, first = np.unique(gpus.numbers[columns], return_index=True)
        return Hosts(nodes, {gpus.models[n]: int(columns[at]) for n, at in zip(numbers, first, strict=True)})

    return session.memo.get("hosts", (queue, shape), session.placer.version, find, keep=2000)


def is_metered(session: Session, shape: Shape) -> bool:
    """Whether some queue's amounts may care about more of such a pod's GPUs than its request says."""
    gpus = session.state.gpus
    return gpus.may_hold(shape) and (session.state.queues.names_models or gpus.may_hold_parts(shape))


def models_of(session: Session, job: Job, shapes: Iterable[Shape]) -> list[str]:
    """Those that could each hold all of these shapes that have GPUs."""
    found = [hosts_of_shape(session, job.queue, each).samples for each in shapes if session.state.gpus.may_hold(each)]
    return sorted(set(found[0]).intersection(*found[1:])) if found else []


def in_order(session: Session, job: Job, models: Sequence[str], best: str | None = None) -> list[str]:
    """First the one that the job has already, then those of which its queue has less than its share, then the best."""
    tree = session.state.queues
    shares = [(tree.records[key].deserved, tree.total(key).allocated) for key in tree.path(job.queue)]

    def turn(model: str) -> tuple[bool, int, bool, str]:
        key = MODEL_KEY + model
        within = next((held.get(key, 0) < deserved[key] for deserved, held in shares if key in deserved), None)
        return key not in job.allocated, 1 if within is None else 0 if within else 2, model != best, model

    return sorted(models, key=turn)


def on_model(session: Session, job: Job, shapes: Iterable[Shape], site: Site, model: str) -> Site:
    """Without the nodes of other models, as far as pods with GPUs could use those."""
    gpus = session.state.gpus
    hosts = [hosts_of_shape(session, job.queue, each).nodes for each in shapes if gpus.may_hold(each)]
    others = np.logical_or.reduce(hosts) & (gpus.numbers != gpus.models.index(model))
    return replace(site.among(~others), model=model)


def charge_of(session: Session, job: Job, shape: Shape, model: str | None) -> Amounts:
    """What one such pod is likely to cost its queue on that model. With None, what it costs on any."""
    if not is_metered(session, shape) or not (samples := hosts_of_shape(session, job.queue, shape).samples):
        return shape.request
    if model in samples:
        return total_of((shape.request, session.state.gpus.estimate(shape, samples[model]).request))
    likely = min((session.state.gpus.estimate(shape, each) for each in samples.values()), key=lambda x: x.thousandths)
    beside = {key: amount for key, amount in likely.request.items() if len(samples) == 1 or not is_model(key)}
    return total_of((shape.request, beside))


def charges_of(session: Session, job: Job, batches: Iterable[Batch], model: str | None) -> Amounts:
    total: Amounts = {}
    for each in batches:
        add_to(total, charge_of(session, job, each.shape, model), each.size)
    return total


def admission_needs(session: Session, job: Job, model: str | None = None) -> Amounts:
    """What it lacks of its `minResources`, and the GPUs of its minimum as far as those do not say."""
    needs, state = job.still_needs(), session.state
    if not (state.queues.names_models or state.gpus.has_other_cards):
        return needs
    left = job.missing_pods()
    for _, shape, size in unbound_batches(job, loosely=True):
        add_to(needs, charge_of(session, job, shape, model), min(left, size))
        add_to(needs, shape.request, -min(left, size))
        left -= min(left, size)
    return needs


def gpus_awaited(session: Session, job: Job, pending: Amounts) -> int:
    """In thousandths, with what the requests of its waiting pods do not say."""
    gpus, asked = session.state.gpus, measure(pending)
    if not (job.waits and gpus.has_other_cards and job.queue in session.state.queues.records):
        return asked
    batches = unbound_batches(job, loosely=True)
    if not any(gpus.may_hold_parts(each.shape) for each in batches):
        return asked
    return measure(charges_of(session, job, batches, None) if job.unbound else admission_needs(session, job))
