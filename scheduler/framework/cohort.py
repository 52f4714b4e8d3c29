"""Pods that every rule judges alike."""

from typing import NamedTuple

from scheduler.state.shapes import Shape
from scheduler.state.tasks import Task
from scheduler.state.terms import Term


class Cohort(NamedTuple):
    shape: Shape
    #: The affinity and spread terms, of any pod, that speak of these pods.
    picked_by: frozenset[Term]
    #: Its only pod, where a plugin judges each pod by itself.
    task: Task | None = None
