"""What a source found, and the writes that make its HyperNodes say the same. Pure."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, count

from scheduler.manifests.codec import plain
from scheduler.manifests.meta import Json, Manifest, ObjectMeta
from scheduler.manifests.names import TOPOLOGY_SOURCE
from scheduler.manifests.volcano.topology import ExactMatch, HyperNode, HyperNodeSpec, Member, MemberSelector

_MAX_SLUG_LENGTH = 63

#: A tier, with a label or a node's name or nothing more. By these a stored HyperNode is known again.
_Sign = tuple[int, *tuple[str, ...]]


@dataclass(slots=True)
class FoundDomain:
    #: What it is called if no HyperNode stands for it yet, and the name is free.
    name: str
    tier: int
    #: The node label that it stands for, if any.
    label: tuple[str, str] | None = None
    #: Nodes' names at tier 1. Above that, the keys of other domains in the same result.
    members: set[str] = field(default_factory=set)


#: Domains by any key that is unique in the result.
Domains = Mapping[str, FoundDomain]


@dataclass(frozen=True, slots=True)
class Writes:
    #: What should be stored, each with what is, in the order in which to write them.
    puts: Sequence[tuple[HyperNode, HyperNode | None]]
    deletions: Sequence[HyperNode]

    def __bool__(self) -> bool:
        return bool(self.puts or self.deletions)


def slug(text: str) -> str:
    """The text as part of an object's name."""
    return re.sub("[^a-z0-9]+", "-", text.lower())[:_MAX_SLUG_LENGTH].strip("-")


def suffix(text: str) -> str:
    """As `slug`, but different for different texts."""
    return text if text and slug(text) == text else f"{slug(text)}-{_digest(text)}".lstrip("-")


def is_owned(obj: Manifest | None, source: str) -> bool:
    return isinstance(obj, HyperNode) and obj.metadata.labels.get(TOPOLOGY_SOURCE) == source


def writes_for(source: str, domains: Domains, stored: Iterable[Manifest]) -> Writes:
    """`stored` is every HyperNode. Only those that carry the source's label are changed or deleted."""
    everything = {each.key: each for each in stored}
    owned = {key: each for key, each in everything.items() if isinstance(each, HyperNode) and is_owned(each, source)}
    names = _names(domains, owned, taken=everything.keys() - owned.keys())
    puts = []
    for key, domain in domains.items():
        wanted, current = _hyper_node(source, names[key], domain, names), owned.pop(names[key], None)
        if current is None or patch_for(wanted, current):
            puts.append((wanted, current))
    # Those that only lose members go first, so that a child that moves is seldom in two parents at once.
    puts.sort(key=lambda put: (not _only_shrinks(*put), put[0].spec.tier, put[0].key))
    spare = [each for each in owned.values() if not each.metadata.deletion_timestamp]
    return Writes(puts, sorted(spare, key=lambda each: (-each.spec.tier, each.key)))


def patch_for(wanted: HyperNode, current: HyperNode) -> Json:
    """Empty if there is nothing to change. Other labels and all annotations stay."""
    if wanted.spec == current.spec and wanted.metadata.labels.items() <= current.metadata.labels.items():
        return {}
    return {"metadata": {"labels": wanted.metadata.labels}, "spec": {"tierName": None} | plain(wanted.spec)}


def _names(domains: Domains, owned: Mapping[str, HyperNode], taken: set[str]) -> dict[str, str]:
    """A domain keeps the name of the stored HyperNode that is most like it."""
    bearers: dict[_Sign, list[str]] = {}
    for name, hyper_node in owned.items():
        for sign in _signs_on(hyper_node):
            bearers.setdefault(sign, []).append(name)
    pairs = []
    for key, domain in domains.items():
        shared = Counter(name for sign in _signs_of(domain) for name in bearers.get(sign, ()))
        for name, signs in shared.items():
            other_label = owned[name].spec.tier_name != _tier_name(domain)
            pairs.append((-signs, other_label, owned[name].metadata.created, name != domain.name, name, key))
    names: dict[str, str] = {}
    taken = set(taken)
    for *_, name, key in sorted(pairs):
        if key not in names and name not in taken:
            names[key] = name
            taken.add(name)
    for key in sorted(domains.keys() - names.keys()):
        names[key] = next(name for name in _candidates(domains[key].name, key) if name not in taken)
        taken.add(names[key])
    return names


def _signs_of(domain: FoundDomain) -> list[_Sign]:
    if domain.label:
        return [(domain.tier, *domain.label)]
    return [(1, node) for node in domain.members] if domain.tier == 1 else [(domain.tier,)]


def _signs_on(hyper_node: HyperNode) -> set[_Sign]:
    tier, exact = hyper_node.spec.tier, (each.selector.exact_match for each in hyper_node.spec.members)
    labels: list[_Sign] = [(tier, *label) for label in hyper_node.metadata.labels.items()]
    return {(tier,), *labels, *((tier, each.name) for each in exact if each)}


def _candidates(name: str, key: str) -> Iterator[str]:
    return chain([name], (f"{name}-{_digest(f'{key} {attempt}')}" for attempt in count()))


def _hyper_node(source: str, name: str, domain: FoundDomain, names: Mapping[str, str]) -> HyperNode:
    leaf = domain.tier == 1
    members = tuple(
        Member("Node" if leaf else "HyperNode", MemberSelector(ExactMatch(member)))
        for member in sorted(domain.members if leaf else (names[key] for key in domain.members))
    )
    labels = {TOPOLOGY_SOURCE: source} | dict([domain.label] if domain.label else [])
    return HyperNode(ObjectMeta(name=name, labels=labels), HyperNodeSpec(domain.tier, _tier_name(domain), members))


def _tier_name(domain: FoundDomain) -> str:
    return domain.label[0] if domain.label else ""


def _only_shrinks(wanted: HyperNode, current: HyperNode | None) -> bool:
    if current is None:
        return False
    after, before = ({each.selector.exact_match for each in one.spec.members} for one in (wanted, current))
    return after <= before


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
