"""The nodes that a node selector picks, or prefers."""

from collections.abc import Iterable

import numpy as np

from scheduler.manifests.kubernetes.pod import NodeSelector, NodeSelectorTerm, PreferredNodeTerm
from scheduler.manifests.meta import Requirement
from scheduler.state.arrays import Floats, Mask
from scheduler.state.nodes.table import NodeTable


def selected(nodes: NodeTable, selector: NodeSelector) -> Mask:
    """One term is enough."""
    mask = np.zeros(nodes.size, bool)
    for term in selector.node_selector_terms:
        mask |= _matching(nodes, term)
    return mask


def preference_points(nodes: NodeTable, terms: Iterable[PreferredNodeTerm]) -> Floats:
    points = np.zeros(nodes.size)
    for term in terms:
        points += float(term.weight) * _matching(nodes, term.preference)
    return points


def _matching(nodes: NodeTable, term: NodeSelectorTerm) -> Mask:
    """All of a term's requirements must hold. A term without any matches no node."""
    mask = nodes.labels.matching(term.match_expressions) & bool(term.match_expressions or term.match_fields)
    for requirement in term.match_fields:
        mask &= _named(nodes, requirement)
    return mask


def _named(nodes: NodeTable, requirement: Requirement) -> Mask:
    if requirement.key != "metadata.name" or requirement.operator not in ("In", "NotIn"):
        return np.zeros(nodes.size, bool)
    named = nodes.mask_of(nodes.records[name].index for name in requirement.values if name in nodes.records)
    return named if requirement.operator == "In" else ~named
