from collections.abc import Iterable, Iterator

from scheduler.arrays import Ints, Mask
from scheduler.devices.book import DeviceBook
from scheduler.devices.settings import NOTHING_SERVED, unserved
from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Rejection
from scheduler.manifests.names import HOSTNAME
from scheduler.placement.cohort import Cohort
from scheduler.plan import ClaimBinding
from scheduler.reasons import Reason
from scheduler.reasons.nodes import Cause
from scheduler.rules import host_ports, node_affinity, pod_affinity, spread, taints, volumes
from scheduler.rules.late_binding import LateBinding
from scheduler.state.nodes import Room
from scheduler.state.shapes import NodeRules, Shape

RULES = (
    *("NodeAffinity", "NodePorts", "TaintToleration", "PodAffinity", "PodTopologySpread"),
    *("NodeVolumeLimits", "VolumeZone", "VolumeBinding", "DynamicResourceAllocation"),
)


class Predicates(Plugin[frozenset[str]]):
    """Kubernetes' hard placement rules. Its settings are the rules that are on. Resource fit is always checked."""

    name = "predicates"

    @classmethod
    def read_settings(cls, arguments: Arguments) -> frozenset[str]:
        arguments.flag("predicate.CacheEnable", True)  # masks are always cached
        return frozenset(rule for rule in RULES if arguments.flag(f"predicate.{rule}Enable", True))

    def blocks(self, shape: Shape) -> Reason | None:
        if not self.session.config.setup_of("deviceshare") and (
            reason := unserved(self.state.book(DeviceBook), NOTHING_SERVED, shape)
        ):
            return reason
        return volumes.not_ready(self.state, shape) if "VolumeBinding" in self.settings else None

    def reject_nodes(self, queue: str, shape: Shape) -> Iterator[Rejection]:
        rules, epoch = shape.rules, self.state.nodes.epoch
        yield from self.session.memo.get("node rules", rules, epoch, lambda: tuple(self._by_node_rules(rules)))
        if "VolumeBinding" in self.settings:
            yield from volumes.affinity_rejections(self.state, shape)
        if "VolumeZone" in self.settings:
            yield from volumes.zone_rejections(self.state, shape)

    def reject_nodes_now(self, cohort: Cohort, room: Room) -> Iterator[Rejection]:
        state, shape, on = self.state, cohort.shape, self.settings
        if "NodePorts" in on:
            yield from host_ports.rejections(state.nodes, shape.ports, room)
        if "PodAffinity" in on and (shape.terms or cohort.picked_by):
            yield from pod_affinity.rejections(state, cohort, room)
        if "PodTopologySpread" in on and shape.terms:
            yield from spread.rejections(state, cohort)
        if "VolumeBinding" in on and shape.claims:
            yield from volumes.exclusive_rejections(state, shape, room)
            yield from LateBinding(state, shape, self.session.memo).rejections()
        if "NodeVolumeLimits" in on and shape.claims:
            yield from volumes.limit_rejections(state, shape, self.session.memo)

    def one_per_node(self, shape: Shape) -> Cause | None:
        if shape.ports and "NodePorts" in self.settings:
            return host_ports.in_use(shape.ports[0])
        if shape.apart and "PodAffinity" in self.settings:
            nodes = self.state.nodes
            if nodes.labels.column(HOSTNAME).labelled[nodes.exists].all():
                return pod_affinity.anti_affinity(HOSTNAME)
        return None

    def goes_pod_by_pod(self, cohort: Cohort) -> bool:
        return bool(cohort.shape.claims) or any(not term.weight for term in cohort.shape.terms)

    def lead_towards(self, cohort: Cohort, room: Room, slots: Ints, count: int) -> Mask | None:
        if "PodAffinity" not in self.settings:
            return None
        return pod_affinity.roomy_domains(self.state, cohort, room, slots, count)

    def claim_bindings(self, shape: Shape, node: int) -> Iterable[ClaimBinding]:
        if "VolumeBinding" not in self.settings:
            return ()
        return LateBinding(self.state, shape, self.session.memo).bindings(node)

    def _by_node_rules(self, rules: NodeRules) -> Iterator[Rejection]:
        nodes = self.state.nodes
        yield from taints.cordons(nodes, rules.tolerations)
        if "NodeAffinity" in self.settings:
            yield from node_affinity.rejections(nodes, rules)
        if "TaintToleration" in self.settings:
            yield from taints.rejections(nodes, rules.tolerations)
