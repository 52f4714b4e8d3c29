"""Stacks the stays of each node, so that a bar's height is its share of the node's GPUs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from controlplane.selectors.hardware.topology import MapNode
from controlplane.selectors.time.timetable import SeenStay

#: Of a row, for work that takes none of a node's GPUs. It is drawn only when it is chosen.
_SLIVER = 0.1
_ROUNDING = 1e-6


@dataclass(slots=True)
class Lane:
    """Its top and bottom count rows from the first node's."""

    stay: SeenStay
    top: float
    bottom: float
    is_sliver: bool


def is_undated(stay: SeenStay) -> bool:
    """Room that is kept from whenever it comes free."""
    return stay.start is None and stay.standing != "running"


def lanes_of(nodes: Sequence[MapNode], stays_on: dict[str, list[SeenStay]]) -> list[Lane]:
    """The parts of a stay that touch, as on whole nodes in a row, are one lane."""
    lanes: list[Lane] = []
    last: dict[object, Lane] = {}
    for row, node in enumerate(nodes):
        for stay, top, bottom in _stacked(node, stays_on.get(node.name, [])):
            key = (stay.standing, stay.start, stay.end, stay.basis) if stay.is_hidden else id(stay)
            above, is_sliver = last.get(key), bool(node.gpus) and not stay.nodes[node.name]
            if above and above.is_sliver == is_sliver and abs(above.bottom - row - top) < _ROUNDING:
                above.bottom = row + bottom
            else:
                last[key] = Lane(stay, row + top, row + bottom, is_sliver)
                lanes.append(last[key])
    return lanes


def _stacked(node: MapNode, stays: Sequence[SeenStay]) -> Iterator[tuple[SeenStay, float, float]]:
    """What runs longest lies at the top, so that room comes free in one piece."""
    whole = max(node.gpus, sum(each.nodes[node.name] for each in stays if each.standing == "running"))
    taken: list[tuple[float, float, float]] = []
    for stay in sorted(stays, key=lambda each: (_start(each), -_end(each))):
        size = min(1, stay.nodes[node.name] / whole) if whole else 1 / len(stays)
        if is_undated(stay):
            yield stay, 0, 1
        elif not size:
            yield stay, 1 - _SLIVER, 1
        else:
            taken = [each for each in taken if each[2] > _start(stay)]
            for top, bottom in _room(taken, size):
                taken.append((top, bottom, _end(stay)))
                yield stay, top, bottom


def _room(taken: list[tuple[float, float, float]], size: float) -> list[tuple[float, float]]:
    """One gap if one will do, else several. With too little room, it lies over what is there."""
    gaps, edge = [], 0.0
    for top, bottom, _ in [*sorted(taken), (1, 1, 0)]:
        if top - edge > _ROUNDING:
            gaps.append((edge, top))
        edge = max(edge, bottom)
    parts = []
    if sum(bottom - top for top, bottom in gaps) < size - _ROUNDING:
        return [(1 - size, 1)]
    for top, bottom in sorted(gaps, key=lambda gap: gap[1] - gap[0] < size - _ROUNDING):
        if size > _ROUNDING:
            parts.append((top, min(bottom, top + size)))
            size -= bottom - top
    return parts


def _start(stay: SeenStay) -> float:
    return -math.inf if stay.standing == "running" or stay.start is None else stay.start


def _end(stay: SeenStay) -> float:
    return math.inf if stay.end is None else stay.end
