"""Shapes: what a pod needs of a node, shared by all pods with equal needs."""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from scheduler.manifests.meta import Requirement
from scheduler.manifests.pod import NodeAffinity, PodSpec, Toleration
from scheduler.resources import CPU, MEMORY, PODS, Amounts, pod_request
from scheduler.selectors import equalities

#: What scoring assumes of a pod that states no request, so that such pods do not all pick one node.
#: They are kept as rows of their own, which nothing has to fit.
UNSTATED = {CPU: ("unstated cpu", 100), MEMORY: ("unstated memory", 200 * 2**20)}
ANY_ADDRESS = "0.0.0.0"

_encode = msgspec.json.Encoder(order="deterministic").encode


class HostPort(NamedTuple):
    port: int
    protocol: str
    address: str


class NodeRules(NamedTuple):
    """The rules that depend on the node alone. Shapes with equal rules share their masks."""

    selector: tuple[Requirement, ...]
    affinity: NodeAffinity
    tolerations: tuple[Toleration, ...]


@dataclass(frozen=True, eq=False)
class Shape:
    """Equal needs give the same object, so shapes compare by identity."""

    #: Includes the pod's own slot, `pods: 1`.
    request: Amounts
    #: The request, and what scoring assumes beside it.
    footprint: Amounts
    rules: NodeRules
    ports: tuple[HostPort, ...]
    #: Hard rules that the engine cannot evaluate.
    unsupported: tuple[str, ...]

    @property
    def best_effort(self) -> bool:
        return len(self.request) == 1

    @property
    def stated_request(self) -> Amounts:
        return {resource: amount for resource, amount in self.request.items() if resource != PODS}


class Shapes:
    """Finds the one shape for a pod's needs. A shape lives as long as something refers to it."""

    def __init__(self) -> None:
        self._by_text: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
        self._by_needs: WeakValueDictionary[object, Shape] = WeakValueDictionary()

    def of(self, spec: PodSpec, field: str = "spec") -> Shape:
        """Raises ManifestError."""
        unsupported = _unsupported(spec)
        # Encoding is ten times cheaper than parsing, and the pods of a job encode alike.
        text = _encode(
            (
                spec.containers,
                spec.init_containers,
                spec.overhead,
                spec.resources,
                spec.node_selector,
                spec.affinity,
                spec.tolerations,
                spec.host_network,
                unsupported,
            )
        )
        if shape := self._by_text.get(text):
            return shape
        request = pod_request(spec, field) | {PODS: 1}
        footprint = request | dict(assumed for resource, assumed in UNSTATED.items() if resource not in request)
        affinity = spec.affinity.node_affinity if spec.affinity else NodeAffinity()
        rules = NodeRules(equalities(spec.node_selector), affinity, spec.tolerations)
        ports = _host_ports(spec)
        needs = (tuple(request.items()), rules, ports, unsupported)
        shape = self._by_needs.setdefault(needs, Shape(request, footprint, rules, ports, unsupported))
        self._by_text[text] = shape
        return shape


def _host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    sidecars = [each for each in spec.init_containers if each.restart_policy == "Always"]
    return tuple(
        HostPort(number, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    )


def _unsupported(spec: PodSpec) -> tuple[str, ...]:
    affinity = spec.affinity
    found = {
        "required pod affinity": affinity and affinity.pod_affinity.required,
        "required pod anti-affinity": affinity and affinity.pod_anti_affinity.required,
        "topology spread constraints": any(
            each.when_unsatisfiable == "DoNotSchedule" for each in spec.topology_spread_constraints
        ),
        "persistent volume claims": any(
            each.persistent_volume_claim or each.ephemeral is not None for each in spec.volumes
        ),
        "resource claims (DRA)": spec.resource_claims,
    }
    return tuple(rule for rule, used in found.items() if used)
