"""Each HyperNode's status: how many nodes it holds, and why it is set aside if it is."""

import threading

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.cluster.timestamps import timestamp
from controlplane.controllers.controller import Controller
from scheduler.manifests.codec import plain
from scheduler.manifests.kinds import HYPER_NODE, NODE
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.meta import Json, Manifest
from scheduler.manifests.volcano.topology import HyperNode
from scheduler.state.network.fabric import Fabric
from scheduler.state.network.tree import Fault
from scheduler.state.nodes.table import NodeTable

READY = "Ready"
#: How long changes are gathered before the whole tree is looked at again.
DEBOUNCE_S = 0.5
#: The key under which all are judged again. No HyperNode has it.
_EVERY = "*"


def status_changes(hyper_node: HyperNode, node_count: int, fault: Fault | None, now: str) -> Json:
    """The status to write, or nothing if it is right. Conditions of other types stay."""
    stored = {each.type: plain(each) for each in hyper_node.status.conditions}
    status, before = str(fault is None), stored.get(READY, {})
    ready = {
        "type": READY,
        "status": status,
        "reason": fault.reason if fault else READY,
        "message": f"Set aside. {fault.message}" if fault else "It is part of the tree.",
        "observedGeneration": hyper_node.metadata.generation,
        "lastTransitionTime": before.get("lastTransitionTime", now) if before.get("status") == status else now,
    }
    if ready == before and node_count == hyper_node.status.node_count:
        return {}
    # A condition must have a message, and encoding leaves an empty one out.
    conditions = [{"message": ""} | each for each in (stored | {READY: ready}).values()]
    return {"nodeCount": node_count, "conditions": conditions}


class HyperNodeController(Controller):
    """One HyperNode's status depends on the others, so all are judged together. It has one worker."""

    name = "hypernode"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._own: Store[HyperNode] = self.watch(HYPER_NODE, self._own_changed)
        self._nodes: Store[Node] = self.watch(NODE, self._node_changed)
        self._table = NodeTable()
        self._changed_nodes: set[str] = set()
        self._lock = threading.Lock()
        self._judged: dict[str, HyperNode] = {}
        self._fabric = Fabric({}, self._table)

    def reconcile(self, key: str) -> None:
        if key == _EVERY:
            self._judge()
        elif (hyper_node := self._own.get(key)) and (changes := self._changes(hyper_node)):
            self.writer.patch(key, hyper_node, {"status": changes}, status=True, if_unchanged=True)
            self._announce(hyper_node)

    def _judge(self) -> None:
        self._judged = {each.key: each for each in self._own.all()}
        with self._lock:
            changed, self._changed_nodes = self._changed_nodes, set()
        for name in changed:
            if node := self._nodes.get(name):
                self._table.put(Node(node.metadata))
            else:
                self._table.drop(name)
        self._fabric = Fabric(self._judged, self._table, self._fabric.patterns)
        for key, hyper_node in self._judged.items():
            if self._changes(hyper_node):
                self.work.add(key)

    def _changes(self, hyper_node: HyperNode) -> Json:
        """Nothing for one that has changed since it was judged: the watch brings it another turn."""
        key, fabric = hyper_node.key, self._fabric
        if _judged_part(hyper_node) != _judged_part(self._judged.get(key)):
            return {}
        return status_changes(hyper_node, len(fabric.members.get(key, ())), fabric.tree.faults.get(key), timestamp())

    def _announce(self, hyper_node: HyperNode) -> None:
        before = next((each.reason for each in hyper_node.status.conditions if each.type == READY), READY)
        if (fault := self._fabric.tree.faults.get(hyper_node.key)) and fault.reason != before:
            self.writer.event(hyper_node, "Warning", fault.reason, f"Set aside. {fault.message}")

    def _own_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if _judged_part(old) != _judged_part(new):
            self.work.add(_EVERY, DEBOUNCE_S)
        elif new:
            self.work.add(new.key, DEBOUNCE_S)

    def _node_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        before, after = (node.metadata.labels if isinstance(node, Node) else None for node in (old, new))
        if before != after and (node := new or old):
            with self._lock:
                self._changed_nodes.add(node.key)
            self.work.add(_EVERY, DEBOUNCE_S)


def _judged_part(hyper_node: Manifest | None) -> object:
    if not isinstance(hyper_node, HyperNode):
        return None
    return hyper_node.metadata.uid, hyper_node.metadata.generation, hyper_node.spec
