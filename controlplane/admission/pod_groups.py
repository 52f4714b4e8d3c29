"""Why a PodGroup may not be stored, whatever its queue. Pure."""

from collections.abc import Iterator

from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.scheduling import GroupTerm, PodGroup
from scheduler.workloads.placement_fields import selector_problems

_ANTI_AFFINITY = "spec.topologyAffinity.podGroupAntiAffinity"


def pod_group_problems(group: PodGroup) -> list[ManifestError]:
    return [*_tier_problems(group), *_anti_affinity_problems(group)]


def _tier_problems(group: PodGroup) -> list[ManifestError]:
    topologies = {"spec": group.spec.network_topology} | {
        f"spec.subGroupPolicy[{position}]": policy.network_topology
        for position, policy in enumerate(group.spec.sub_group_policy)
    }
    return [
        ManifestError(f"{field}.networkTopology", "give either highestTierAllowed or highestTierName, and not both")
        for field, topology in topologies.items()
        if topology and topology.highest_tier_allowed is not None and topology.highest_tier_name
    ]


def _anti_affinity_problems(group: PodGroup) -> Iterator[ManifestError]:
    if group.spec.topology_affinity is None:
        return
    terms = group.spec.topology_affinity.pod_group_anti_affinity
    for position, term in enumerate(terms.required):
        field = f"{_ANTI_AFFINITY}.required[{position}]"
        yield from _term_problems(term, field)
        if term.weight:
            yield ManifestError(f"{field}.weight", "only a preferred term has a weight; remove it")
    for position, term in enumerate(terms.preferred):
        field = f"{_ANTI_AFFINITY}.preferred[{position}]"
        yield from _term_problems(term, field)
        if not 1 <= term.weight <= 100:
            yield ManifestError(f"{field}.weight", f"it is {term.weight}; use 1 to 100")


def _term_problems(term: GroupTerm, field: str) -> Iterator[ManifestError]:
    if term.pod_group_selector is None:
        yield ManifestError(f"{field}.podGroupSelector", "it is missing; select the other PodGroups by their labels")
    if (term.topology_tier is not None) == bool(term.topology_tier_name):
        yield ManifestError(field, "give exactly one of topologyTier and topologyTierName")
    yield from selector_problems(term.pod_group_selector, f"{field}.podGroupSelector")
    yield from selector_problems(term.namespace_selector, f"{field}.namespaceSelector")
