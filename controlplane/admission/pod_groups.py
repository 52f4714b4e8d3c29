"""A new PodGroup's queue, and why the group may not be stored. Pure."""

from scheduler.manifests.meta import ManifestError
from scheduler.manifests.names import DEFAULT_QUEUE
from scheduler.manifests.scheduling import PodGroup, Queue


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


def group_queue_problems(name: str, queue: Queue | None) -> list[ManifestError]:
    # The controller makes `default` and opens each new queue, and a PodGroup may come a moment before it has.
    if queue is None and name != DEFAULT_QUEUE:
        problem = f"there is no queue {name[:253]!r}; create it, or name another"
    elif queue and (state := queue.status.state) not in (None, "Open"):
        problem = f"the queue {name} is {state} and only an Open queue takes work; open it, or name another"
    else:
        return []
    return [ManifestError("spec.queue", problem)]
