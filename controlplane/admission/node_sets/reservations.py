"""Why a Reservation may not be stored."""

import time
from itertools import islice

from controlplane.admission.lookups import Lookups
from scheduler.manifests.kinds import HYPER_NODE, RESERVATION
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.time.reservation import Reservation
from scheduler.state.network.fabric import Fabric
from scheduler.state.nodes.table import NodeTable
from scheduler.times.bookings import Ground, allot_last, spec_errors
from scheduler.workloads.validation import MAX_PROBLEMS


def reservation_problems(reservation: Reservation, lookups: Lookups) -> list[ManifestError]:
    """A new or edited one gives way to every other that holds. Raises ClusterError."""
    if problems := list(islice(spec_errors(reservation.spec), MAX_PROBLEMS)):
        return problems
    others = [each for each in lookups.all_of(RESERVATION) if each.status.phase != "Refused"]
    nodes = NodeTable()
    for node in lookups.nodes():
        nodes.put(Node(node.metadata))
    needs_fabric = any(each.spec.hyper_node for each in (reservation, *others))
    fabric = Fabric({each.key: each for each in lookups.all_of(HYPER_NODE)} if needs_fabric else {}, nodes)
    found = allot_last(reservation, others, Ground(nodes, fabric, lookups.directory().all), time.time())
    return [found] if isinstance(found, ManifestError) else []
