"""The HyperNodes, and the fabric that they make of the nodes."""

from scheduler.manifests.volcano.topology import HyperNode
from scheduler.state.network.fabric import Fabric
from scheduler.state.nodes.table import NodeTable


class Network:
    def __init__(self, nodes: NodeTable) -> None:
        self._nodes = nodes
        self.hyper_nodes: dict[str, HyperNode] = {}
        #: Rises whenever a HyperNode's spec changes.
        self.epoch = 0
        self._fabric = Fabric({}, nodes)
        self._built_for = (0, 0)

    @property
    def fabric(self) -> Fabric:
        if self._built_for != (version := (self.epoch, self._nodes.layout_epoch)):
            self._fabric, self._built_for = Fabric(self.hyper_nodes, self._nodes, self._fabric.patterns), version
        return self._fabric

    def put(self, hyper_node: HyperNode) -> bool:
        old = self.hyper_nodes.get(hyper_node.key)
        self.hyper_nodes[hyper_node.key] = hyper_node
        changed = not old or old.spec != hyper_node.spec
        self.epoch += changed
        return changed

    def drop(self, name: str) -> None:
        self.epoch += self.hyper_nodes.pop(name, None) is not None
