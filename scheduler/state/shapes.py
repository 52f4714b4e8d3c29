"""Shapes: what a pod needs of a node, shared by all pods with equal needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec

from scheduler.manifests.amounts import CPU, MEMORY, PODS, Amounts, gpus_in, pod_request
from scheduler.manifests.kubernetes.disks import Disk
from scheduler.manifests.kubernetes.pod import NodeAffinity, PodSpec, PodStatus, Toleration
from scheduler.manifests.meta import ManifestError, ObjectMeta, Requirement, object_key
from scheduler.manifests.names import HOSTNAME, STRATEGY_TYPE, STRATEGY_WEIGHTS
from scheduler.manifests.selectors import OPERATORS, equalities
from scheduler.state.books import Book
from scheduler.state.terms import Term, terms_of
from scheduler.workloads.templates import is_extended

#: What scoring assumes of a pod that states no request, so that such pods do not all pick one node.
#: They are kept as rows of their own, which nothing has to fit.
UNSTATED = {CPU: ("unstated cpu", 100), MEMORY: ("unstated memory", 200 * 2**20)}
ANY_ADDRESS = "0.0.0.0"
#: The address of a disk's readers, which may share it.
READ_ONLY = "read-only"

_encode = msgspec.json.Encoder(order="deterministic").encode


class HostPort(NamedTuple):
    """What a node gives to one pod at a time. An inline disk is port 0, with its name for a protocol."""

    port: int
    protocol: str
    address: str

    def clashes_with(self, address: str) -> bool:
        """With another pod's use of the same port."""
        return ANY_ADDRESS in (address, self.address) or address == self.address != READ_ONLY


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
    terms: tuple[Term, ...]
    #: Whether its own anti-affinity keeps two such pods off one host.
    apart: bool
    #: The keys of its persistent volume claims.
    claims: tuple[str, ...]
    #: Those keys, and the disks that its spec names itself.
    volumes: tuple[str | Disk, ...]
    images: tuple[str, ...]
    #: The scoring type and weights of its `resource-strategy-fit` annotations, as written.
    strategy: tuple[str, str] | None
    #: What it wants of each book, for those that it wants anything of.
    wants: dict[type[Book], Any]

    @cached_property
    def gpus(self) -> int:
        return gpus_in(self.request)

    @cached_property
    def tolerating(self) -> "Shape":
        """The most that a template may become, since the cluster's admission can add any toleration to a pod."""
        return replace(self, rules=self.rules._replace(tolerations=(Toleration(operator="Exists"),)))

    @cached_property
    def untolerated(self) -> frozenset[str]:
        """The extended resources that it asks for without the toleration that a cluster may add for each."""
        asked = filter(is_extended, self.request)
        return frozenset(each for each in asked if toleration_for(each) not in self.rules.tolerations)

    @cached_property
    def best_effort(self) -> bool:
        return len(self.request) == 1

    @property
    def stated_request(self) -> Amounts:
        return {resource: amount for resource, amount in self.request.items() if resource != PODS}


class Shapes:
    """Finds the one shape for a pod's needs. A shape lives as long as something refers to it."""

    def __init__(self, books: Sequence[Book]) -> None:
        self._books = books
        self._identities = [book.identity for book in books if type(book).identity is not Book.identity]
        self._by_text: WeakValueDictionary[bytes, Shape] = WeakValueDictionary()
        self._by_needs: WeakValueDictionary[object, Shape] = WeakValueDictionary()

    def forget_texts(self) -> None:
        self._by_text.clear()

    def of(self, meta: ObjectMeta, spec: PodSpec, field: str = "spec", status: PodStatus | None = None) -> Shape:
        """Raises ManifestError."""
        terms, claims = terms_of(meta, spec), _claims(meta, spec) if spec.volumes else ()
        disks = sorted({disk for volume in spec.volumes if (disk := volume.disk)}) if spec.volumes else ()
        held = _held_disks(spec) if spec.volumes else ()
        apart = _keeps_apart(meta, terms) if terms else False
        scoring = meta.annotations.get(STRATEGY_TYPE)
        strategy = (scoring, meta.annotations.get(STRATEGY_WEIGHTS, "")) if scoring else None
        # Encoding is ten times cheaper than parsing, and the pods of a job encode alike.
        resources = spec.containers, spec.init_containers, spec.overhead, spec.resources, spec.host_network
        rules = spec.node_selector, spec.affinity, spec.tolerations, terms, apart, claims, disks, held, strategy
        text = _encode((resources, rules, [identity(meta, spec, status) for identity in self._identities]))
        if shape := self._by_text.get(text):
            return shape
        request = pod_request(spec, field) | {PODS: 1}
        wants = {type(book): own for book in self._books if (own := book.wants(meta, spec, status)) is not None}
        for kind, own in wants.items():
            request = kind.request(own, request)
        footprint = request | dict(assumed for resource, assumed in UNSTATED.items() if resource not in request)
        affinity = spec.affinity.node_affinity if spec.affinity else NodeAffinity()
        _check_operators(affinity, field)
        needs = (
            NodeRules(equalities(spec.node_selector), affinity, spec.tolerations),
            _host_ports(spec) + held,
            terms,
            apart,
            claims,
            (*claims, *disks),
            tuple(_tagged(each.image) for each in (*spec.init_containers, *spec.containers)),
            strategy,
        )
        shape = self._by_needs.setdefault(
            (tuple(request.items()), needs, tuple(wants.items())), Shape(request, footprint, *needs, wants)
        )
        self._by_text[text] = shape
        return shape


def toleration_for(resource: str) -> Toleration:
    """What the admission plugin ExtendedResourceToleration, which GKE and EKS run, adds to a pod that asks for it."""
    return Toleration(resource, "Exists", effect="NoSchedule")


def _check_operators(affinity: NodeAffinity, field: str) -> None:
    required = affinity.required.node_selector_terms if affinity.required else ()
    for term in (*required, *(each.preference for each in affinity.preferred)):
        for each in (*term.match_expressions, *term.match_fields):
            if each.operator not in OPERATORS:
                problem = f"{each.operator[:64]!r} is no operator; use one of {', '.join(OPERATORS)}"
                raise ManifestError(f"{field}.affinity.nodeAffinity", problem)


def _host_ports(spec: PodSpec) -> tuple[HostPort, ...]:
    sidecars = [each for each in spec.init_containers if each.is_sidecar]
    return tuple(
        HostPort(number, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0))
    )


def _held_disks(spec: PodSpec) -> tuple[HostPort, ...]:
    uses = (use for volume in spec.volumes for use in volume.exclusive_uses())
    return tuple(sorted({HostPort(0, name, READ_ONLY if read_only else ANY_ADDRESS) for name, read_only in uses}))


def _claims(meta: ObjectMeta, spec: PodSpec) -> tuple[str, ...]:
    """Kubernetes names the claim of an ephemeral volume for the pod and the volume."""
    names = (
        volume.persistent_volume_claim.claim_name if volume.persistent_volume_claim else f"{meta.name}-{volume.name}"
        for volume in spec.volumes
        if volume.persistent_volume_claim or volume.ephemeral is not None
    )
    return tuple(sorted({object_key(meta.namespace, name) for name in names}))


def _keeps_apart(meta: ObjectMeta, terms: tuple[Term, ...]) -> bool:
    return any(
        (term.kind, term.weight, term.topology_key) == ("anti-affinity", 0, HOSTNAME)
        and meta.namespace in term.query.namespaces
        and term.query.picks(meta, {})
        for term in terms
    )


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
