"""Nodes and Topologies, as the engine's nodes and HyperNodes."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.kueue.manifests import OWNER, REMINDER, TAINT
from scheduler.kueue.view import View
from scheduler.manifests.kubernetes.node import Node, Taint
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import DRAIN_OWNER, DRAIN_TAINT
from scheduler.manifests.volcano.topology import ExactMatch, HyperNode, HyperNodeSpec, Member, MemberSelector

#: This role's marks become the engine's own, and the scheduler's become like anyone else's.
_RENAMED = {TAINT: DRAIN_TAINT, OWNER: DRAIN_OWNER} | {key: f"({key})" for key in (DRAIN_TAINT, DRAIN_OWNER)}


def drain_taint(queue: str) -> Taint:
    """As `due_marks` words it."""
    return Taint(TAINT, queue[:63].rstrip("-."), "NoSchedule")


def is_marked(node: Node) -> bool:
    notes = node.metadata.annotations
    return OWNER in notes or REMINDER in notes or any(each.key == TAINT for each in node.spec.taints)


def engine_node(node: Node) -> Node:
    annotations = {_RENAMED.get(key, key): value for key, value in node.metadata.annotations.items()}
    taints = tuple(replace(each, key=_RENAMED.get(each.key, each.key)) for each in node.spec.taints)
    meta = replace(node.metadata, annotations=annotations)
    return replace(node, metadata=meta, spec=replace(node.spec, taints=taints))


def tier_of(levels: list[str], level: str) -> int:
    return len(levels) - levels.index(level)


def domains(view: View) -> Iterator[HyperNode]:
    """Each flavor has its own, since Kueue puts a pod set in one flavor. A name is the flavor and label values."""
    for name, flavor in view.flavors.items():
        levels = view.levels_of(name)
        members: dict[tuple[str, ...], list[Member]] = defaultdict(list)
        for key, node in sorted(view.nodes.items()) if levels else ():
            labels = node.metadata.labels
            if flavor.spec.node_labels.items() <= labels.items() and all(each in labels for each in levels):
                member = Member("Node", MemberSelector(ExactMatch(key)))
                for depth in range(1, len(levels) + 1):
                    members[tuple(labels[each] for each in levels[:depth])].append(member)
        for values, own in members.items():
            spec = HyperNodeSpec(tier_of(levels, levels[len(values) - 1]), members=tuple(own))
            yield HyperNode(ObjectMeta(name="/".join((name, *values))), spec)
