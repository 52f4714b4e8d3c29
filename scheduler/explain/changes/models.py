"""Asking for another model of GPU."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from scheduler.explain.answers import Step
from scheduler.explain.changes.editing import edit_pods
from scheduler.explain.changes.job import FixSelector, asked_labels
from scheduler.explain.world import World
from scheduler.framework.session import Session
from scheduler.framework.stages import Shares
from scheduler.manifests.gpus import MODEL_LABELS, ONE, is_model
from scheduler.manifests.names import MODEL_KEY
from scheduler.manifests.quantity import to_text
from scheduler.placement.models import hosts_of_shape
from scheduler.reasons.queue import OverLimit
from scheduler.state.jobs import Job
from scheduler.state.shapes import Shape
from scheduler.state.tasks import thousandths_of


@dataclass(frozen=True)
class UseModel(FixSelector):
    #: The thousandths of that model that are idle, and that the job's queue and user have left.
    free: int = 0

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        assert shown.meant
        free = f", of which you have {to_text(MODEL_KEY, self.free)} free," if self.free else ""
        patches = edit_pods(world, job, self._edit)
        message = f"Use {shown.meant[1]} GPUs{free} instead of {self.label[1]}, if the job can."
        return Step(self.code, message, "job-owner", tuple(patches), resubmits=True) if patches else None


def other_models(session: Session, job: Job, shapes: Sequence[Shape]) -> list[UseModel]:
    """For a job that selects its model: those of which it may have some now, the most plentiful first."""
    state = session.state
    shape = next(filter(state.gpus.may_hold, shapes), None)
    asked = next((each for each in asked_labels(shape.rules) if each.key in MODEL_LABELS), None) if shape else None
    if not (shape and asked and (own := hosts_of_shape(session, job.queue, shape).samples)):
        return []
    found = (
        UseModel((asked.key, asked.values[0]), label, _free(session, job, label[1])) for label in _labels(session, own)
    )
    return sorted((each for each in found if each.free), key=lambda each: (-each.free, each.meant))


def _labels(session: Session, but: dict[str, int]) -> Iterator[tuple[str, str]]:
    labels = session.state.nodes.labels
    for model in session.state.gpus.models:
        if model not in but and (key := next((key for key in MODEL_LABELS if model in labels.values_of(key)), None)):
            yield key, model


def _free(session: Session, job: Job, model: str) -> int:
    nodes, gpus = session.state.nodes, session.state.gpus
    idle, kinds = 0, set[str]()
    for column in np.flatnonzero((gpus.numbers == gpus.models.index(model)) & nodes.ready & ~nodes.cordoned):
        capacity = gpus.capacity(nodes.names[column])
        idle += max(0, sum(capacity.values()) - thousandths_of(nodes.records[nodes.names[column]].tasks.values()))
        kinds.update(capacity)
    wanted = {MODEL_KEY + model: idle} | dict.fromkeys(kinds, -(-idle // ONE))
    limits = (each for plugin in session.plugins[Shares.every_limit] for each in plugin.every_limit(job, wanted, False))
    short = (each for limit in limits if isinstance(limit, OverLimit) for each in limit.shortfalls)
    return min([idle, *(each.free * (1 if is_model(each.resource) else ONE) for each in short)])
