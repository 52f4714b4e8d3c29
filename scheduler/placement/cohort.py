"""Pods that every rule judges alike."""

from typing import NamedTuple

from scheduler.state.shapes import Shape
from scheduler.state.terms import Term


class Cohort(NamedTuple):
    shape: Shape
    #: The affinity and spread terms, of any pod, that speak of these pods.
    picked_by: frozenset[Term]
