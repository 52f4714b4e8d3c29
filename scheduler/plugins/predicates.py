from collections.abc import Iterator
from dataclasses import dataclass

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Rejection
from scheduler.rules import host_ports, node_affinity, taints
from scheduler.state.shapes import NodeRules, Shape


@dataclass(frozen=True, slots=True)
class Checks:
    node_affinity: bool
    ports: bool
    taints: bool


class Predicates(Plugin[Checks]):
    """Kubernetes' hard placement rules. Resource fit is always checked, with this plugin or without."""

    name = "predicates"

    @classmethod
    def read_settings(cls, arguments: Arguments) -> Checks:
        def enabled(rule: str) -> bool:
            return arguments.flag(f"predicate.{rule}Enable", True)

        # Masks are always cached, and a pod that needs one of the other rules waits.
        for rule in ("Cache", "PodAffinity", "PodTopologySpread", "DynamicResourceAllocation"):
            enabled(rule)
        for rule in ("NodeVolumeLimits", "VolumeZone", "VolumeBinding"):
            enabled(rule)
        return Checks(enabled("NodeAffinity"), enabled("NodePorts"), enabled("TaintToleration"))

    def reject_nodes(self, queue: str, shape: Shape) -> tuple[Rejection, ...]:
        rules, epoch = shape.rules, self.state.nodes.epoch
        return self.session.memo.get("node rules", rules, epoch, lambda: tuple(self._rejections(rules)))

    def reject_nodes_now(self, shape: Shape) -> Iterator[Rejection]:
        if self.settings.ports:
            yield from host_ports.rejections(self.state.nodes, shape.ports)

    def one_per_node(self, shape: Shape) -> bool:
        return self.settings.ports and bool(shape.ports)

    def _rejections(self, rules: NodeRules) -> Iterator[Rejection]:
        nodes = self.state.nodes
        yield from taints.cordons(nodes, rules.tolerations)
        if self.settings.node_affinity:
            yield from node_affinity.rejections(nodes, rules)
        if self.settings.taints:
            yield from taints.rejections(nodes, rules.tolerations)
