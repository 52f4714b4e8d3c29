"""Pod affinity and anti-affinity: the pod's own terms, and those of the pods that are there already."""

from collections.abc import Iterable, Iterator

import numpy as np

from scheduler.framework.site import Cohort, Rejection
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.arrays import Floats, Ints, Mask, scaled_to_100
from scheduler.state.cluster import State
from scheduler.state.neighbours import Census
from scheduler.state.nodes.table import Room
from scheduler.state.terms import Term


def rejections(state: State, cohort: Cohort, room: Room) -> Iterator[Rejection]:
    neighbours, own = state.neighbours, cohort.shape.terms
    needed = _hard(own, "affinity")
    peers = _peers(state, needed, room)
    first_of_its_kind = _leads(cohort, needed, peers)
    for term, near in zip(needed, peers, strict=True):
        allowed = state.nodes.labels.column(term.topology_key).labelled if first_of_its_kind else near > 0
        yield Rejection(~allowed, Cause(CauseCode.POD_AFFINITY, term.topology_key))
    for term in _hard(own, "anti-affinity"):
        near = _near(state, neighbours.census((term.query,)), term, room)
        yield Rejection(near > 0, anti_affinity(term.topology_key))
    for key in sorted({term.topology_key for term in _hard(cohort.picked_by, "anti-affinity")}):
        terms = [term for term in _hard(cohort.picked_by, "anti-affinity") if term.topology_key == key]
        kept_out = np.logical_or.reduce([_near(state, neighbours.carriers(term), term, room) for term in terms])
        yield Rejection(kept_out, Cause(CauseCode.OTHERS_ANTI_AFFINITY, label=key))


def anti_affinity(topology_key: str) -> Cause:
    return Cause(CauseCode.POD_ANTI_AFFINITY, topology_key)


def roomy_domains(state: State, cohort: Cohort, room: Room, slots: Ints, count: int) -> Mask | None:
    """For the first of a group of pods that must stay together: the nodes whose domains could hold them all."""
    needed = _hard(cohort.shape.terms, "affinity")
    if count == 1 or not needed or not _leads(cohort, needed, _peers(state, needed, room)):
        return None
    labels = state.nodes.labels
    roomy: Mask = np.logical_and.reduce(
        [labels.column(each.topology_key).domain_sums(slots) >= count for each in needed]
    )
    return roomy


def has_preferences(cohort: Cohort) -> bool:
    return any(_weight(term, own=True) for term in cohort.shape.terms) or any(map(_weight, cohort.picked_by))


def points(state: State, cohort: Cohort, feasible: Mask) -> Floats:
    """From 0 for the worst of the feasible nodes to 100 for the best."""
    neighbours, total = state.neighbours, np.zeros(state.nodes.size)
    for term in cohort.shape.terms:
        if weight := _weight(term, own=True):
            total += weight * _near(state, neighbours.census((term.query,)), term, Room.IDLE)
    for term in cohort.picked_by:
        if weight := _weight(term):
            total += weight * _near(state, neighbours.carriers(term), term, Room.IDLE)
    return scaled_to_100(total - total[feasible].min(), feasible)


def _weight(term: Term, own: bool = False) -> float:
    """Another pod's required affinity is a slight pull on the pods that it speaks of, as in kube-scheduler."""
    if term.kind == "affinity":
        return float(term.weight or not own)
    return -float(term.weight) if term.kind == "anti-affinity" else 0.0


def _hard(terms: Iterable[Term], kind: str) -> list[Term]:
    return [term for term in terms if term.kind == kind and not term.weight]


def _peers(state: State, needed: list[Term], room: Room) -> list[Ints]:
    """Only a pod that all the required terms pick satisfies any of them."""
    if not needed:
        return []
    census = state.neighbours.census(tuple(term.query for term in needed))
    return [_near(state, census, term, room) for term in needed]


def _leads(cohort: Cohort, needed: list[Term], peers: list[Ints]) -> bool:
    """Pods that are their own peers could never start if the first had to find one."""
    return cohort.picked_by.issuperset(needed) and not any(near.any() for near in peers)


def _near(state: State, census: Census, term: Term, room: Room) -> Ints:
    """For each node, how many of those pods its domain has."""
    nodes = state.nodes
    return nodes.labels.column(term.topology_key).domain_sums(census.by_node(nodes.size, room is Room.IDLE))
