"""Sums over a tier's domains that follow a session."""

from collections.abc import Hashable

from scheduler.state.arrays import Floats, Ints
from scheduler.state.network.fabric import Tier
from scheduler.state.nodes.table import NodeTable

#: Looking up one node's domains costs about as much as adding up this many nodes.
_LOOK_UP = 64
#: How many sums are kept, since users decide how many shapes there are.
_KEPT = 1024


class DomainSums:
    """Only the domains in which some node's room has changed are added up again."""

    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self._known: dict[tuple[Tier, Hashable], tuple[int, Floats]] = {}

    def of(self, tier: Tier, what: Hashable, by_node: Ints) -> Floats:
        """`what` names the numbers, which change only with a node's room. The caller must not change the sums."""
        touched = self._nodes.touched
        as_of, sums = self._known.pop((tier, what), (0, None))
        if sums is None or (len(touched) - as_of) * _LOOK_UP > self._nodes.size:
            sums = tier.sums(by_node)
        elif as_of < len(touched):
            sums = sums.copy()
            for domain in tier.domains_of(touched[as_of:]):
                sums[domain] = by_node[tier.members[domain]].cumsum(dtype=float)[-1]  # in the order of `Tier.sums`
        self._known[tier, what] = len(touched), sums
        if len(self._known) > _KEPT:
            del self._known[next(iter(self._known))]
        return sums
