"""Topology spread constraints."""

import math
from collections.abc import Iterator

import numpy as np

from scheduler.framework.site import Cohort, Rejection
from scheduler.plugins.predicates import node_affinity, taints
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.cluster import State
from scheduler.state.terms import Term


def hard(cohort: Cohort) -> list[Term]:
    return [term for term in cohort.shape.terms if term.kind == "spread" and not term.weight]


def soft(cohort: Cohort) -> list[Term]:
    return [term for term in cohort.shape.terms if term.kind == "spread" and term.weight]


def rejections(state: State, cohort: Cohort) -> Iterator[Rejection]:
    terms = hard(cohort)
    for term in terms:
        key = term.topology_key
        column, eligible = state.nodes.labels.column(key), _eligible(state, cohort, term, terms)
        yield Rejection(~column.labelled, Cause(CauseCode.SPREAD_LABEL, key))
        counts = _counts(state, term, eligible)
        enough_domains = np.count_nonzero(np.bincount(column.codes[eligible])) >= max(1, term.min_domains)
        fewest = int(counts[eligible].min()) if enough_domains else 0
        yield Rejection(
            counts + (term in cohort.picked_by) - fewest > term.max_skew,
            Cause(CauseCode.SPREAD, key, detail=str(term.max_skew)),
        )


def points(state: State, cohort: Cohort, feasible: Mask) -> Floats:
    """100 for the feasible nodes whose domains have the fewest such pods, and 0 for those without a label."""
    nodes, terms = state.nodes, soft(cohort)
    crowding, scored = np.zeros(nodes.size), feasible & _labelled(state, terms)
    if not (terms and scored.any()):
        return crowding
    for term in terms:
        domains = np.count_nonzero(np.bincount(nodes.labels.column(term.topology_key).codes[scored]))
        counts = _counts(state, term, _eligible(state, cohort, term, terms))
        crowding += counts * math.log(domains + 2) + float(term.max_skew - 1)
    crowding = crowding.round()
    least, most = crowding[scored].min(), crowding[scored].max()
    return np.where(scored, 100 * (most + least - crowding) / most if most else 100.0, 0.0)


def _labelled(state: State, terms: list[Term]) -> Mask:
    mask = state.nodes.exists.copy()
    for term in terms:
        mask &= state.nodes.labels.column(term.topology_key).labelled
    return mask


def _eligible(state: State, cohort: Cohort, term: Term, terms: list[Term]) -> Mask:
    """The nodes whose pods count, and whose domains do."""
    nodes, rules = state.nodes, cohort.shape.rules
    mask = _labelled(state, terms)
    for rejection in node_affinity.rejections(nodes, rules) if term.honours_affinity else ():
        mask &= ~rejection.nodes
    for rejection in taints.rejections(nodes, rules.tolerations) if term.honours_taints else ():
        mask &= ~rejection.nodes
    return mask


def _counts(state: State, term: Term, eligible: Mask) -> Ints:
    """As in kube-scheduler, pods that are leaving do not count, and an empty selector counts none."""
    nodes = state.nodes
    if not term.query.labels:
        return np.zeros(nodes.size, np.int64)
    pods = state.neighbours.census((term.query,)).by_node(nodes.size, with_leaving=False)
    return nodes.labels.column(term.topology_key).domain_sums(pods * eligible)
