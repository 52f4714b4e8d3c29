"""Why a HyperNode may not be stored. Pure. Faults of the whole tree pass, since a move takes several writes."""

from itertools import islice

from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.topology import HyperNode
from scheduler.state.network.tree import member_errors
from scheduler.workloads.validation import MAX_PROBLEMS


def hyper_node_problems(hyper_node: HyperNode) -> list[ManifestError]:
    return list(islice(member_errors(hyper_node), MAX_PROBLEMS))
