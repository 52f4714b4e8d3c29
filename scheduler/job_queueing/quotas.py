"""ElasticQuotaTrees, ElasticQuotas and labelled ResourceQuotas, read into one kind of quota."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

import msgspec

from scheduler.job_queueing.names import MAX_JOBS, POLICIES, POLICY, QUEUEING, TREE_NAMESPACE
from scheduler.manifests.amounts import CPU, MEMORY, Amounts, parse_amounts
from scheduler.manifests.codec import convert
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kinds import RESOURCE_QUOTA, kind_of
from scheduler.manifests.kubernetes.policy import ResourceQuota
from scheduler.manifests.meta import Manifest, ManifestError, ResourceList, Unreadable
from scheduler.manifests.quantity import to_text
from scheduler.manifests.queueing import ElasticQuota, ElasticQuotaTree, QuotaNode

MAX_DEPTH = 16
MAX_NODES = 5000

_PRECEDENCE = ("ElasticQuotaTree", "ElasticQuota", "ResourceQuota")


class UnitQuota(msgspec.Struct, frozen=True, rename="camel"):
    """A node of a tree, or a quota that stands alone. Each leaf has a Queue of its namespace and name."""

    namespace: str
    name: str
    #: The kind and name of the object that defines it.
    kind: str
    source: str
    min: Amounts = {}
    max: Amounts = {}
    oversell_rate: float = 1.0
    #: The parent's name, or "".
    parent: str = ""
    leaf: bool = True
    namespaces: tuple[str, ...] = ()
    #: "" leaves it to the Queue.
    policy: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def own_name(self) -> str:
        """Without its ancestors'."""
        return self.name.removeprefix(f"{self.parent}-") if self.parent else self.name

    def rate(self, resource: str) -> Fraction:
        oversold = resource != MAX_JOBS and self.kind != RESOURCE_QUOTA.name
        return Fraction(str(self.oversell_rate)) if oversold else Fraction(1)

    @property
    def limits(self) -> Amounts:
        return {resource: int(amount * self.rate(resource)) for resource, amount in self.max.items()}


@dataclass(slots=True)
class Quotas:
    by_key: dict[str, UnitQuota] = field(default_factory=dict)
    #: The object that defines each quota, by the quota's key.
    owners: dict[str, Manifest] = field(default_factory=dict)
    #: The objects that are set aside, each with its fault.
    faults: list[tuple[Manifest, str]] = field(default_factory=list)
    #: By namespace, `Kind name` of the invalid object that covers it. A lesser quota does not stand in for that.
    invalid: dict[str, str] = field(default_factory=dict)


def is_quota(obj: Manifest) -> bool:
    return kind_of(obj) is not RESOURCE_QUOTA or obj.metadata.labels.get(QUEUEING) == "true"


def read_quotas(objects: Iterable[Manifest], oversell_rate: float) -> Quotas:
    found, covered, has_tree = Quotas(), set[str](), False
    live = (each for each in objects if is_quota(each) and not each.metadata.deletion_timestamp)
    for obj in sorted(live, key=lambda each: (_PRECEDENCE.index(kind_of(each).name), each.metadata.created, each.key)):
        kind, meta = kind_of(obj).name, obj.metadata
        if kind == _PRECEDENCE[0]:
            if has_tree or meta.namespace != TREE_NAMESPACE:
                continue
            has_tree = True
        elif meta.namespace in covered:
            continue
        quotas, problems = quotas_of(obj)
        problems += [
            ManifestError("metadata.name", "a node of the tree has it") for q in quotas if q.key in found.by_key
        ]
        namespaces = {namespace for quota in quotas for namespace in quota.namespaces}
        covered |= namespaces
        if problems:
            found.faults.append((obj, str(problems[0])))
            found.invalid |= dict.fromkeys(namespaces, f"{kind} {meta.name}")
            continue
        for quota in quotas:
            found.by_key[quota.key] = msgspec.structs.replace(quota, oversell_rate=oversell_rate)
            found.owners[quota.key] = obj
    return found


def quotas_of(obj: Manifest) -> tuple[list[UnitQuota], list[ManifestError]]:
    """With any problem, only the quotas' namespaces can be relied on."""
    meta, problems = obj.metadata, list[ManifestError]()
    if isinstance(obj, ElasticQuotaTree):
        return _Tree(obj, problems).quotas, problems
    least: Amounts = {}
    most: Amounts = {}
    if isinstance(obj, ElasticQuota):
        least, most = _bounds(obj.spec.min, obj.spec.max, "spec", problems)
    elif isinstance(obj, ResourceQuota):
        most = _amounts(dict(_requests(obj.spec.hard)), "spec.hard", problems)
        # `cpu` and `requests.cpu` may both be there, and then both hold.
        bare = _amounts({name: obj.spec.hard[name] for name in most if name in obj.spec.hard}, "spec.hard", problems)
        most |= {name: min(amount, most[name]) for name, amount in bare.items()}
    elif isinstance(obj, Unreadable):
        problems.append(ManifestError("", obj.error))
    policy = meta.labels.get(POLICY, "")
    problems += policy_problems(policy, f"metadata.labels[{POLICY}]")
    quota = UnitQuota(meta.namespace, meta.name, kind_of(obj).name, meta.name, least, most, policy=policy)
    return [msgspec.structs.replace(quota, namespaces=(meta.namespace,))], problems


def policy_problems(policy: str, at: str) -> list[ManifestError]:
    if policy in POLICIES:
        return []
    return [ManifestError(at, f"{policy[:64]!r} is no queue policy; use Round, FIFO, Priority or Block")]


class _Tree:
    def __init__(self, tree: ElasticQuotaTree, problems: list[ManifestError]) -> None:
        self.quotas: list[UnitQuota] = []
        self._meta, self._problems = tree.metadata, problems
        self._paths: set[str] = set()
        self._bound: dict[str, str] = {}
        self._visit(tree.spec.root, "spec.root", ())

    def _visit(self, node: QuotaNode, at: str, above: tuple[UnitQuota, ...]) -> None:
        parent, policy = above[-1].name if above else "", node.attributes.get(POLICY, "")
        name = f"{parent}-{node.name}" if above else node.name
        least, most = _bounds(node.min, node.max, at, self._problems, f"{name[:253]}'s ")
        quota = UnitQuota(self._meta.namespace, name, _PRECEDENCE[0], self._meta.name, least, most, parent=parent)
        quota = msgspec.structs.replace(quota, leaf=not node.children, namespaces=node.namespaces, policy=policy)
        self.quotas.append(quota)
        self._problems += policy_problems(policy, f"{at}.attributes[{POLICY}]")
        self._problems += (ManifestError(f"{at}.{part}", text) for part, text in self._faults(quota, above))
        for position, child in enumerate(node.children):
            if len(above) + 1 >= MAX_DEPTH or len(self.quotas) >= MAX_NODES:
                limit = f"a tree has at most {MAX_DEPTH} levels and {MAX_NODES} nodes"
                self._problems.append(ManifestError(f"{at}.children", limit))
                return
            below = f"{at}.children[{position}]"
            try:
                self._visit(convert(child, QuotaNode, below), below, (*above, quota))
            except ManifestError as error:
                self._problems.append(error)

    def _faults(self, quota: UnitQuota, above: tuple[UnitQuota, ...]) -> Iterator[tuple[str, str]]:
        name = quota.name[:253]
        if not is_dns_subdomain(quota.name):
            yield "name", f"{name!r} cannot name a Queue; use lower case letters, digits and inner '-'"
        elif name in self._paths:
            yield "name", f"two nodes have the path {name}; rename one"
        self._paths.add(name)
        for resource, amount in quota.max.items():
            if over := next((each for each in reversed(above) if amount > each.max.get(resource, amount)), None):
                mine, theirs = to_text(resource, amount), to_text(resource, over.max[resource])
                yield f"max.{resource}", f"{name} has {mine}, above the {theirs} of its ancestor {over.name}"
        if quota.namespaces and not quota.leaf:
            yield "namespaces", f"{name} has children, and only a leaf takes namespaces such as {quota.namespaces[0]}"
        for namespace in quota.namespaces:
            if namespace in self._bound:
                yield "namespaces", f"{namespace} is listed twice, under {self._bound[namespace]} and {name}; keep one"
            self._bound[namespace] = name


def _bounds(
    given_min: ResourceList, given_max: ResourceList, at: str, problems: list[ManifestError], whose: str = "the "
) -> tuple[Amounts, Amounts]:
    least, most = _amounts(given_min, f"{at}.min", problems), _amounts(given_max, f"{at}.max", problems)
    for name, amount in least.items():
        if amount > most.get(name, amount):
            problem = f"{whose}min of {to_text(name, amount)} is above its max of {to_text(name, most[name])}"
            problems.append(ManifestError(f"{at}.min.{name}", problem))
    return least, most


def _amounts(quantities: ResourceList, at: str, problems: list[ManifestError]) -> Amounts:
    try:
        return parse_amounts(quantities, at)
    except ManifestError as error:
        problems.append(error)
        return {}


def _requests(hard: Mapping[str, str | int | float]) -> Iterator[tuple[str, str | int | float]]:
    """The entries of a ResourceQuota that limit what pods request, those with the prefix last."""
    for key in sorted(hard, key=lambda key: key.startswith("requests.")):
        name = key.removeprefix("requests.")
        extended = "/" in name and not name.startswith(("limits.", "count/")) and ".k8s.io/" not in name
        if extended or name in (CPU, MEMORY, "ephemeral-storage") or name.startswith("hugepages-"):
            yield name, hard[key]
