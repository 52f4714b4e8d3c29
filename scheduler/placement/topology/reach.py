"""How far apart the pods of a gang or a subgroup may be."""

from collections.abc import Sequence
from typing import NamedTuple

from scheduler.manifests.volcano.scheduling import NetworkTopology, PodGroupSpec
from scheduler.reasons import Reason
from scheduler.reasons.gang import UnsupportedRule
from scheduler.reasons.topology import UnknownTier
from scheduler.state.network.fabric import Fabric, Tier
from scheduler.state.network.hyper_nodes import Network


class Reach(NamedTuple):
    #: The tiers to try, lowest first. Unless there is a limit, the last is the whole cluster.
    tiers: Sequence[Tier]
    limit: int | None


def reach_of(network: Network, topology: NetworkTopology | None) -> Reach | None:
    """None if every node will do, and none is nearer than another."""
    if not topology:
        return None
    fabric = network.fabric
    limit = tier_number(fabric, topology.highest_tier_allowed, topology.highest_tier_name)
    if topology.mode == "soft" or limit is None or limit >= fabric.tiers[-1].number:
        return Reach(fabric.tiers, None) if len(fabric.tiers) > 1 else None
    return Reach([each for each in fabric.tiers if each.number <= limit], limit)


def tier_number(fabric: Fabric, number: int | None, name: str) -> int | None:
    """The lower, if both are given. None if neither is, or the name means no single tier."""
    named = fabric.numbers_of(name) if name else []
    return min((each for each in (number, *named[: len(named) == 1]) if each is not None), default=None)


def unclear_rule(network: Network, spec: PodGroupSpec) -> Reason | None:
    """Why a hard rule of the group cannot be evaluated."""
    if not (spec.network_topology or spec.sub_group_policy or spec.topology_affinity):
        return None
    terms = spec.topology_affinity.pod_group_anti_affinity.required if spec.topology_affinity else ()
    if any(
        not term.pod_group_selector or (term.topology_tier is None) != bool(term.topology_tier_name) for term in terms
    ):
        return UnsupportedRule(("a required topologyAffinity term without a selector and exactly one tier",))
    topologies = [spec.network_topology, *(policy.network_topology for policy in spec.sub_group_policy)]
    names = [each.highest_tier_name for each in topologies if each and each.mode == "hard"]
    for name in filter(None, (*names, *(term.topology_tier_name for term in terms))):
        if len(numbers := network.fabric.numbers_of(name)) != 1:
            return UnknownTier(name, tuple(numbers), tuple(network.fabric.tier_names[:10]))
    return None
