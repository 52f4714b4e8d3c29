"""Why a PodGroup may not be stored, whatever its queue. Pure."""

from scheduler.manifests.meta import ManifestError
from scheduler.manifests.scheduling import PodGroup


def pod_group_problems(group: PodGroup) -> list[ManifestError]:
    topologies = {"spec": group.spec.network_topology} | {
        f"spec.subGroupPolicy[{position}]": policy.network_topology
        for position, policy in enumerate(group.spec.sub_group_policy)
    }
    return [
        ManifestError(f"{field}.networkTopology", "give either highestTierAllowed or highestTierName, and not both")
        for field, topology in topologies.items()
        if topology and topology.highest_tier_allowed is not None and topology.highest_tier_name
    ]
