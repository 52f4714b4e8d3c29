"""HyperNodes, and the network that they make of the nodes."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec
from django.db.models import QuerySet

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import HyperNode, Node, as_gpus
from controlplane.selectors.json_columns import as_text
from controlplane.selectors.redaction import LazyRedactor, redacted
from controlplane.selectors.scope import matching, namespaces_of, sees_all, teams_of, visible
from scheduler.manifests.gpus import ONE
from scheduler.reasons.redaction import IN_USE

#: The key of the group of nodes that are in no domain. No HyperNode can have it.
UNATTACHED = "(unattached)"

#: A job's key, its queue's key, its tenant, and the GPUs that it holds on a node.
Holder = tuple[str, str, str, float]

_NUMBER = re.compile(r"[0-9]+")
_HOLDERS = msgspec.json.Decoder(tuple[Holder, ...])


class MapNode(msgspec.Struct, frozen=True, gc=False):
    """Thousands are made for each view. Kept from the garbage collector, they do not set off a full collection."""

    name: str
    state: str
    gpu_model: str
    #: These four are in thousandths.
    gpus: int
    free: int
    tainted: int
    unavailable: int
    draining: bool
    drained_for: str
    holders: tuple[Holder, ...]


@dataclass(slots=True, eq=False)
class MapDomain:
    """A sound HyperNode or, without a tier, a group such as the whole cluster. Nodes are indexes into the map's."""

    key: str
    name: str
    #: Its descendants' included.
    nodes: list[int]
    tier: int | None = None
    tier_name: str = ""
    parent: "MapDomain | None" = None
    children: list["MapDomain"] = field(default_factory=list)
    #: Those that are in no child.
    own: list[int] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return "" if self.tier is None else tier_label(self.tier, self.tier_name)

    @property
    def path(self) -> list["MapDomain"]:
        """From the whole cluster down to it."""
        path = [self]
        while parent := path[-1].parent:
            path.append(parent)
        return path[::-1]

    def walk(self) -> Iterator["MapDomain"]:
        """Itself and all below it, parents first."""
        found = [self]
        for domain in found:
            found += domain.children
            yield domain


@dataclass(frozen=True, slots=True)
class NetworkMap:
    #: By name.
    nodes: Sequence[MapNode]
    root: MapDomain
    set_aside: Sequence[HyperNode]


@dataclass(frozen=True, slots=True)
class Span:
    """The domains of one tier that some nodes lie in, and how many of those nodes lie in none."""

    kind: str
    domains: list[str]
    outside: int


@lru_cache(maxsize=2**14)
def natural(name: str) -> tuple[str, str]:
    """For sorting `rack-2` before `rack-10`."""
    return _NUMBER.sub(lambda digits: digits[0].zfill(20), name), name


def tier_label(tier: int, name: str) -> str:
    """A discovered tier is named after a label's key, whose last part says enough."""
    return name.rpartition("/")[2] or f"tier {tier}"


def list_hypernodes(
    *, actor: User, tier: int | None = None, parent: str = "", set_aside: bool | None = None, search: str = ""
) -> QuerySet[HyperNode]:
    """The highest tier first, then by name."""
    rows = matching(_hypernodes(actor), parent=parent, name__icontains=search.strip())
    if tier is not None:
        rows = rows.filter(tier=tier)
    if set_aside is not None:
        rows = rows.exclude(fault="") if set_aside else rows.filter(fault="")
    return rows.order_by("-tier", "name")


def get_hypernode(*, actor: User, name: str) -> HyperNode:
    """Raises HyperNode.DoesNotExist."""
    if name and (found := matching(_hypernodes(actor), key=name).first()):
        return found
    raise HyperNode.DoesNotExist(f"There is no HyperNode {name}.")


def network(*, actor: User) -> NetworkMap:
    nodes = _map_nodes(actor)
    index = {node.name: at for at, node in enumerate(nodes)}
    root = MapDomain("", "Cluster", list(range(len(nodes))))
    rows = list(_sound(actor).values_list("name", "tier", "tier_name", "parent", "nodes"))
    rows.sort(key=lambda row: natural(row[0]))
    domains = {
        name: MapDomain(name, name, sorted(index[each] for each in inside if each in index), tier, tier_name)
        for name, tier, tier_name, _, inside in rows
    }
    for name, tier, _, parent, _ in rows:
        above = domains.get(parent)
        # The rows are written in batches, so for a moment they may be of two different trees.
        domains[name].parent = above = above if above and (above.tier or 0) > tier else root
        above.children.append(domains[name])
    for domain in (root, *domains.values()):
        below = set().union(*(child.nodes for child in domain.children))
        domain.own = [node for node in domain.nodes if node not in below]
    if root.children and root.own:
        root.children.append(MapDomain(UNATTACHED, "Unattached", root.own, parent=root, own=root.own))
        root.own = []
    return NetworkMap(nodes, root, list(list_hypernodes(actor=actor, set_aside=True).defer("nodes")))


def spans(*, actor: User, nodes: Collection[str]) -> list[Span]:
    """The highest tier first. A tier that holds none of the nodes is left out."""
    wanted, by_tier = set(nodes), dict[int, list[tuple[str, str, set[str]]]]()
    for name, tier, tier_name, inside in (
        _sound(actor).values_list("name", "tier", "tier_name", "nodes") if nodes else ()
    ):
        if shared := wanted.intersection(inside):
            by_tier.setdefault(tier, []).append((name, tier_name, shared))
    return [
        Span(
            tier_label(tier, min(found)[1]),
            sorted((name for name, _, _ in found), key=natural),
            len(wanted.difference(*(shared for _, _, shared in found))),
        )
        for tier, found in sorted(by_tier.items(), reverse=True)
    ]


def _map_nodes(actor: User) -> list[MapNode]:
    counts = ("thousandths", "thousandths_free", "thousandths_tainted", "thousandths_unavailable")
    rows: Iterable[Any] = visible(Node, actor).values_list(
        "name", "state", "gpu_model", *counts, "draining", "drained_for", as_text("holders")
    )
    nodes, everything = [], sees_all(actor)
    tenants, namespaces = {team.name for team in teams_of(actor)}, set(namespaces_of(actor))
    for *columns, hero, text in sorted(rows, key=lambda row: natural(row[0])):
        holders = _HOLDERS.decode(text)
        if everything:
            columns += hero, holders
        else:
            columns += hero if hero.partition("/")[0] in namespaces else "", _as_seen_by(holders, tenants)
        nodes.append(MapNode(*columns))
    return nodes


def _as_seen_by(holders: tuple[Holder, ...], tenants: set[str]) -> tuple[Holder, ...]:
    own, others = [], 0.0
    for holder in holders:
        if holder[2] in tenants:
            own.append(holder)
        else:
            others += holder[3]
    return (*own, (IN_USE, IN_USE, IN_USE, as_gpus(round(others * ONE)))) if others else tuple(own)


def _sound(actor: User) -> QuerySet[HyperNode]:
    return visible(HyperNode, actor).filter(fault="")


def _hypernodes(actor: User) -> QuerySet[HyperNode]:
    return redacted(visible(HyperNode, actor), actor, _hide_others)


def _hide_others(hyper_node: HyperNode, _: LazyRedactor) -> None:
    """A selector may pick the nodes that are set aside for a tenant, and a problem may quote it."""
    hyper_node.members = []
    if hyper_node.fault:
        hyper_node.problem = "An admin can see the details."
