"""HyperNodes as rows of the mirror, with the nodes that the scheduler finds in each."""

from collections.abc import Iterable, Sequence

from controlplane.db.mirror.tables import Row, identity_columns
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.meta import Unreadable
from scheduler.manifests.names import TOPOLOGY_SOURCE
from scheduler.manifests.volcano.topology import HyperNode
from scheduler.state.network.fabric import Patterns, fabric_of
from scheduler.state.network.tree import Fault

_NOWHERE: Row = {"parent": "", "nodes": [], "node_count": 0, "fault": "", "problem": ""}


class Domains:
    def __init__(self) -> None:
        self._places: dict[str, Row] = {}
        self._patterns: Patterns | None = None

    def rebuild(self, hyper_nodes: Sequence[HyperNode], nodes: Iterable[Node]) -> set[str]:
        """Returns the names of those whose place in the tree, or whose nodes, have changed."""
        before, self._places = self._places, {}
        if hyper_nodes:
            fabric = fabric_of(hyper_nodes, nodes, self._patterns)
            self._patterns = fabric.patterns
            for name in fabric.tree.sound:
                inside, parent = fabric.nodes_in(name), fabric.tree.parents.get(name, "")
                self._places[name] = _NOWHERE | {"parent": parent, "nodes": inside, "node_count": len(inside)}
            self._places |= {name: _set_aside(fault) for name, fault in fabric.tree.faults.items()}
        return {name for name, place in self._places.items() if before.get(name) != place}

    def row(self, obj: HyperNode | Unreadable) -> Row:
        if isinstance(obj, Unreadable):
            spec, place = HyperNode().spec, _set_aside(Fault("Unreadable", obj.error))
        else:
            spec, place = obj.spec, self._places.get(obj.key, _NOWHERE)
        return identity_columns(obj) | {
            "tier": spec.tier,
            "tier_name": spec.tier_name,
            "source": obj.metadata.labels.get(TOPOLOGY_SOURCE, ""),
            "members": spec.members,
            **place,
        }


def _set_aside(fault: Fault) -> Row:
    return _NOWHERE | {"fault": fault.reason, "problem": fault.message}
