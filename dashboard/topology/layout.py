"""Chooses how much of the network to draw: the most detail that stays within the budget of shapes."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from math import ceil
from typing import NamedTuple, TypeVar

from controlplane.selectors.hardware.topology import MapDomain, MapNode
from dashboard.topology.tally import MapTally
from scheduler.manifests.gpus import whole_gpus

T = TypeVar("T")

#: Of the 3,000 that a view may have, the rest are left for the legend and the frame.
SHAPE_BUDGET = 2800
#: A node with more slots than this, as with time-slicing, is drawn as a bar.
MOST_SLOTS = 16

#: A box costs a browser as much as twenty columns.
_MOST_BOXES = 128
_DEEPEST = 4
#: The most nodes that are legible with a cell for each GPU, and with a cell for each node.
_MOST_ROWS, _MOST_CELLS = 128, 640
#: A domain with more children or own nodes than this is cut into ranges, so that one level always fits the budget.
_MOST_PARTS = 64
_RANGE = 32


class Detail(StrEnum):
    GPUS = "gpus"
    NODES = "nodes"
    DOMAINS = "domains"


class MapLayout(NamedTuple):
    detail: Detail
    #: How many levels of boxes lie below the domain in view.
    depth: int
    #: Whether the domains of the last level are columns, not boxes.
    dense: bool = False


def cut_into_ranges(root: MapDomain, nodes: Sequence[MapNode]) -> None:
    pending = [root]
    for domain in pending:
        children, own = domain.children, domain.own
        if len(children) > _MOST_PARTS:
            domain.children = [_range_of_domains(domain, at, part) for at, part in enumerate(_parts(children))]
        if len(own) > _MOST_PARTS:
            domain.own = []
            for at, indexes in enumerate(_parts(own)):
                name = _range_name(nodes[indexes[0]].name, nodes[indexes[-1]].name)
                domain.children.append(MapDomain(f"{domain.key}~n{at}", name, indexes, parent=domain, own=indexes))
        pending += domain.children


def choose_layout(focus: MapDomain, tally: MapTally) -> MapLayout:
    levels = [[focus]]
    while len(levels) <= _DEEPEST and (below := [child for each in levels[-1] for child in each.children]):
        levels.append(below)
    boxes = [each for level in levels for each in level]
    own = [node for each in boxes for node in each.own]
    if len(boxes) <= _MOST_BOXES and len(own) <= _MOST_CELLS:
        spare = SHAPE_BUDGET - _bar_shapes(boxes, tally)
        if len(own) <= _MOST_ROWS and sum(_row_shapes(tally.nodes[node]) for node in own) <= spare:
            return MapLayout(Detail.GPUS, len(levels) - 1)
        if _cell_shapes(own, tally) <= spare:
            return MapLayout(Detail.NODES, len(levels) - 1)
    for depth in range(len(levels) - 1, 1, -1):
        boxes, last = [each for level in levels[:depth] for each in level], levels[depth]
        if len(boxes) > _MOST_BOXES or len(last) > _MOST_CELLS:
            continue
        dense = len(boxes) + len(last) > _MOST_BOXES
        # A column has a rim, and may have stripes and a number.
        extras = sum(1 + bool(sums.draining_nodes) + bool(sums.pods) for sums in map(tally.of, last)) * dense
        if _bar_shapes(boxes + last, tally) + extras + _cell_shapes(focus.own, tally) <= SHAPE_BUDGET:
            return MapLayout(Detail.DOMAINS, depth, dense)
    return MapLayout(Detail.DOMAINS, 1)


def _bar_shapes(domains: Sequence[MapDomain], tally: MapTally) -> int:
    return sum(bool(gpus) for each in domains for gpus in tally.of(each).marks)


def _cell_shapes(nodes: Sequence[int], tally: MapTally) -> int:
    return tally.runs(nodes) + sum(1 + tally.nodes[node].draining for node in nodes)


def _row_shapes(node: MapNode) -> int:
    """At most. A holder's run has a path and a label only if it is two slots wide or more."""
    parts = sum(holder[3] % 1 > 0 for holder in node.holders)
    return min(whole_gpus(node.gpus), MOST_SLOTS) * 3 // 2 + 2 + parts


def _parts(items: list[T]) -> Iterator[list[T]]:
    size = _RANGE * ceil(len(items) / _MOST_PARTS / _RANGE)
    return (items[start : start + size] for start in range(0, len(items), size))


def _range_of_domains(parent: MapDomain, at: int, part: list[MapDomain]) -> MapDomain:
    nodes = sorted({node for each in part for node in each.nodes})
    group = MapDomain(
        f"{parent.key}~d{at}", _range_name(part[0].name, part[-1].name), nodes, parent=parent, children=part
    )
    for each in part:
        each.parent = group
    return group


def _range_name(first: str, last: str) -> str:
    return first if first == last else f"{first} … {last}"
