from collections.abc import Iterator

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Reads
from scheduler.framework.site import Cohort, Rejection
from scheduler.manifests.names import HOSTNAME
from scheduler.plan.plan import CLAIMS_TIMEOUT_S, Grant
from scheduler.plugins.deviceshare.book import DeviceBook
from scheduler.plugins.deviceshare.settings import NOTHING_SERVED, unserved
from scheduler.plugins.dra.book import ClaimBook
from scheduler.plugins.dra.hooks import STEPS_PER_SECOND, ClaimHooks, PredicateSettings
from scheduler.plugins.predicates import host_ports, node_affinity, pod_affinity, spread, taints, volumes
from scheduler.plugins.predicates.late_binding import LateBinding
from scheduler.reasons import Reason
from scheduler.reasons.causes import Cause
from scheduler.state.arrays import Ints, Mask
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import HostPort, NodeRules, Shape
from scheduler.state.tasks import Task

RULES = (
    *("NodeAffinity", "NodePorts", "TaintToleration", "PodAffinity", "PodTopologySpread"),
    *("NodeVolumeLimits", "VolumeZone", "VolumeBinding", "DynamicResourceAllocation"),
)


class Predicates(ClaimHooks):
    """Kubernetes' hard placement rules. Resource fit is always checked."""

    name = "predicates"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> PredicateSettings:
        rules = frozenset(rule for rule in RULES if arguments.flag(f"predicate.{rule}Enable", True))
        seconds = arguments.number("dynamicresources.filterTimeoutSeconds", 10, most=600) or 600
        timeout = arguments.number("volumebinding.bindTimeoutSeconds", CLAIMS_TIMEOUT_S) or CLAIMS_TIMEOUT_S
        return PredicateSettings(rules, int(seconds * STEPS_PER_SECOND), timeout)

    def blocks(self, shape: Shape) -> Reason | None:
        if not self.session.config.setup_of("deviceshare") and (
            reason := unserved(self.state.book(DeviceBook), NOTHING_SERVED, shape)
        ):
            return reason
        if ClaimBook in shape.wants and (unready := self.claims.not_ready(shape)):
            return unready
        return volumes.not_ready(self.state, shape) if "VolumeBinding" in self.settings.rules else None

    def reject_nodes(self, queue: str, shape: Shape) -> Iterator[Rejection]:
        rules, epoch = shape.rules, self.state.nodes.epoch
        yield from self.session.memo.get("node rules", rules, epoch, lambda: tuple(self._by_node_rules(rules)))
        if "VolumeBinding" in self.settings.rules:
            yield from volumes.affinity_rejections(self.state, shape)
        if "VolumeZone" in self.settings.rules:
            yield from volumes.zone_rejections(self.state, shape)
        if ClaimBook in shape.wants:
            yield from self.claims.rejections(shape)

    def reject_nodes_now(self, cohort: Cohort, room: Room) -> Iterator[Rejection]:
        state, shape, on = self.state, cohort.shape, self.settings.rules
        if shape.ports:
            yield from host_ports.rejections(state.nodes, self._ports(shape), room)
        if "PodAffinity" in on and (shape.terms or cohort.picked_by):
            yield from pod_affinity.rejections(state, cohort, room)
        if "PodTopologySpread" in on and shape.terms:
            yield from spread.rejections(state, cohort)
        if "VolumeBinding" in on and shape.claims:
            yield from volumes.exclusive_rejections(state, shape, room)
            yield from LateBinding(state, shape, self.session.memo).rejections()
        if "NodeVolumeLimits" in on and shape.volumes:
            yield from volumes.limit_rejections(state, shape, self.session.memo)
        if ClaimBook in shape.wants:
            yield from self.claims.rejections_now(shape, room)

    def one_per_node(self, shape: Shape) -> Cause | None:
        for port in self._ports(shape):
            if port.clashes_with(port.address):
                return host_ports.in_use(port)
        if shape.apart and "PodAffinity" in self.settings.rules:
            nodes = self.state.nodes
            if nodes.labels.column(HOSTNAME).labelled[nodes.exists].all():
                return pod_affinity.anti_affinity(HOSTNAME)
        return None

    def goes_pod_by_pod(self, cohort: Cohort) -> bool:
        shape = cohort.shape
        return bool(shape.volumes) or ClaimBook in shape.wants or any(not term.weight for term in shape.terms)

    def lead_towards(self, cohort: Cohort, room: Room, slots: Ints, count: int) -> Mask | None:
        if "PodAffinity" not in self.settings.rules:
            return None
        return pod_affinity.roomy_domains(self.state, cohort, room, slots, count)

    def grants(self, task: Task, node: int, room: Room) -> Iterator[Grant]:
        if task.shape.claims and "VolumeBinding" in self.settings.rules and "enablePredicate" in self.switches:
            for binding in LateBinding(self.state, task.shape, self.session.memo).bindings(node):
                yield binding._replace(timeout=self.settings.bind_timeout)
        yield from super().grants(task, node, room)

    def _ports(self, shape: Shape) -> list[HostPort]:
        return [each for each in shape.ports if not each.port or "NodePorts" in self.settings.rules]

    def _by_node_rules(self, rules: NodeRules) -> Iterator[Rejection]:
        nodes = self.state.nodes
        yield from taints.cordons(nodes, rules.tolerations)
        if "NodeAffinity" in self.settings.rules:
            yield from node_affinity.rejections(nodes, rules)
        if "TaintToleration" in self.settings.rules:
            yield from taints.rejections(nodes, rules.tolerations)
