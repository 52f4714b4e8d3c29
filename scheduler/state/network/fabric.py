"""Which nodes each domain holds, as arrays: a sum over every domain of a tier is one operation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import re2

from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.selectors import requirements_of
from scheduler.manifests.volcano.topology import HyperNode
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.network.tree import Tree, quiet_options
from scheduler.state.nodes.table import NodeTable

#: The name of the one domain that holds every node. No HyperNode can have it.
WHOLE_CLUSTER = "(cluster)"
#: Patterns are matched this many at a time, which keeps each automaton small.
_SET_SIZE = 64


@dataclass(frozen=True, eq=False)
class Tier:
    number: int
    #: The tierName that its domains share, or "".
    name: str
    #: Its domains, in order of name, and the columns of each one's nodes. A node may be in two.
    domains: Sequence[str]
    members: Sequence[Ints]
    _nodes: Ints
    _owners: Ints
    _size: int

    @classmethod
    def of(cls, number: int, name: str, members: Mapping[str, Ints], size: int) -> "Tier":
        columns = list(members.values())
        owners = np.repeat(np.arange(len(columns)), [len(each) for each in columns])
        return cls(number, name, list(members), columns, np.concatenate(columns), owners, size)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self._owners, minlength=len(self.domains))

    def domains_of(self, columns: Sequence[int]) -> set[int]:
        nodes, owners = self._by_node
        starts, ends = np.searchsorted(nodes, columns), np.searchsorted(nodes, columns, side="right")
        most = int((ends - starts).max(initial=0))
        return {domain for i in range(most) for domain in owners[starts[starts + i < ends] + i].tolist()}

    @cached_property
    def _by_node(self) -> tuple[Ints, Ints]:
        order = np.argsort(self._nodes, kind="stable")
        return self._nodes[order], self._owners[order]

    def sums(self, by_node: Ints | Floats | Mask) -> Floats:
        return np.bincount(self._owners, by_node[self._nodes], len(self.domains)).astype(float, copy=False)

    def least(self, by_node: Floats) -> Floats:
        """Infinite for a domain without nodes."""
        by_domain = np.full(len(self.domains), np.inf)
        np.minimum.at(by_domain, self._owners, by_node[self._nodes])
        return by_domain

    def spread(self, by_domain: Floats | Mask, otherwise: float = 0.0) -> Floats:
        """For each node, its domain's value; the greater, if it is in two."""
        by_node = np.full(self._size, -np.inf)
        np.maximum.at(by_node, self._nodes, by_domain.astype(float)[self._owners])
        return np.where(np.isneginf(by_node), otherwise, by_node)

    def mask(self, domain: int) -> Mask:
        mask = np.zeros(self._size, bool)
        mask[self.members[domain]] = True
        return mask

    def around(self, nodes: Mask) -> Mask:
        """The nodes that share a domain with any of these."""
        mask = np.zeros(self._size, bool)
        mask[self._nodes[(self.sums(nodes) > 0)[self._owners]]] = True
        return mask


class Patterns:
    """Remembers which patterns each node's name matches, for as long as the patterns stay the same."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = sorted(set(patterns))
        self._sets = [_compile(self.patterns[i : i + _SET_SIZE]) for i in range(0, len(self.patterns), _SET_SIZE)]
        self._matched: dict[str, list[str]] = {}

    def columns(self, nodes: NodeTable) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {pattern: [] for pattern in self.patterns}
        if self.patterns:
            self._matched = {
                name: self._matched[name] if name in self._matched else self._match(name) for name in nodes.records
            }
        for name, patterns in self._matched.items():
            for pattern in patterns:
                found[pattern].append(nodes.records[name].index)
        return found

    def _match(self, name: str) -> list[str]:
        return [pattern for matcher in self._sets for pattern in matcher(name)]


class Fabric:
    """Holds until a HyperNode changes, or a node comes, goes or is relabelled."""

    def __init__(self, hyper_nodes: Mapping[str, HyperNode], nodes: NodeTable, patterns: Patterns | None = None):
        self.tree = tree = Tree(hyper_nodes)
        selectors = [member.selector for each in tree.sound.values() for member in each.spec.members]
        wanted = sorted({each.regex_match.pattern for each in selectors if each.regex_match})
        self.patterns = patterns if patterns and patterns.patterns == wanted else Patterns(wanted)
        self._names = nodes.names
        matched = self.patterns.columns(nodes)
        #: By name, the columns of each sound domain's nodes, its descendants' included.
        self.members: dict[str, Ints] = {}
        by_tier: dict[int, dict[str, Ints]] = {}
        for name, each in tree.sound.items():
            parts = [_own_nodes(each, nodes, matched), *(self.members[child] for child in tree.children[name])]
            columns = np.unique(np.concatenate(parts))
            self.members[name] = by_tier.setdefault(each.spec.tier, {})[name] = columns[nodes.exists[columns]]
        self._numbers: dict[str, set[int]] = {}
        for each in hyper_nodes.values():
            self._numbers.setdefault(each.spec.tier_name, set()).add(each.spec.tier)
        #: Lowest first. The last holds the whole cluster, and stays above a HyperNode that is set aside too.
        self.tiers = [Tier.of(number, self._name_of(number), own, nodes.size) for number, own in by_tier.items()]
        top = max((each.spec.tier for each in hyper_nodes.values()), default=0) + 1
        self.tiers.append(Tier.of(top, "", {WHOLE_CLUSTER: np.flatnonzero(nodes.exists)}, nodes.size))

    def numbers_of(self, tier_name: str) -> list[int]:
        """The tiers that carry the name. It means one only if there is just one."""
        return sorted(self._numbers.get(tier_name, ()))

    @property
    def tier_names(self) -> list[str]:
        return sorted(filter(None, self._numbers))

    def nodes_in(self, domain: str) -> list[str]:
        """Empty for a HyperNode that is missing or set aside."""
        return sorted(self._names[index] for index in self.members[domain].tolist()) if domain in self.members else []

    def _name_of(self, number: int) -> str:
        names = [name for name, numbers in self._numbers.items() if name and number in numbers]
        return names[0] if len(names) == 1 else ""


def fabric_of(hyper_nodes: Iterable[HyperNode], nodes: Iterable[Node], patterns: Patterns | None = None) -> Fabric:
    """For those who keep no state. Pass the last fabric's `patterns` to spare matching every name again."""
    table = NodeTable()
    for node in nodes:
        table.put(Node(node.metadata))
    return Fabric({each.key: each for each in hyper_nodes}, table, patterns)


def _own_nodes(hyper_node: HyperNode, nodes: NodeTable, matched: Mapping[str, list[int]]) -> Ints:
    columns: list[int] = []
    for selector in (each.selector for each in hyper_node.spec.members if each.type == "Node"):
        if selector.exact_match and (record := nodes.records.get(selector.exact_match.name)):
            columns.append(record.index)
        elif selector.regex_match:
            columns += matched[selector.regex_match.pattern]
        elif selector.label_match and (requirements := requirements_of(selector.label_match)):
            columns += np.flatnonzero(nodes.labels.matching(requirements)).tolist()
    return np.array(columns, np.int64)


def _compile(patterns: Sequence[str]) -> Callable[[str], list[str]]:
    together = re2.Set.SearchSet(quiet_options())
    try:
        for pattern in patterns:
            together.Add(pattern)
        together.Compile()
    except re2.error:  # too large for one automaton
        apart = [re2.compile(pattern, quiet_options()) for pattern in patterns]
        return lambda name: [pattern for pattern, each in zip(patterns, apart, strict=True) if each.search(name)]
    return lambda name: [patterns[i] for i in together.Match(name) or ()]
