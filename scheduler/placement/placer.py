"""Chooses nodes for pods of one shape. The result equals placing them one by one on the best score."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from scheduler.arrays import EVERY_NODE, Floats, Ints
from scheduler.framework.memo import Memo
from scheduler.framework.plugin import Plugin, Rejection
from scheduler.placement.ranking import Ranking, Verdict, slots_by_resource
from scheduler.reasons.nodes import Cause, NodeCount
from scheduler.resources import PODS
from scheduler.state.nodes import NodeTable, Room
from scheduler.state.shapes import Shape

#: The most pods that are placed from one matrix, which has up to this many rows and columns.
MATRIX_SIZE = 256
NOT_READY = Cause("NotReady", "not ready")


class Placer:
    def __init__(
        self, nodes: NodeTable, plugins: Mapping[str, Sequence[Plugin[Any]]], memo: Memo, version: object
    ) -> None:
        """`version` changes whenever a rule or score that does not depend on pods could."""
        self.version = version
        self._nodes, self._plugins, self._memo = nodes, plugins, memo
        self._this_session = Memo()

    def slots(self, queue: str, shape: Shape, room: Room) -> Ints:
        """How many more such pods each node takes."""
        slots = self._ranking(queue, shape, room).slots()
        for rejection in self._rejections_now(shape, room):
            slots = np.where(rejection.nodes, 0, slots)
        return np.minimum(slots, 1) if self._one_per_node(shape) else slots

    def room_for(self, queue: str, shape: Shape, room: Room) -> int:
        """No more such pods than this can be placed."""
        slots = self._ranking(queue, shape, room).slots()
        return int(np.count_nonzero(slots) if self._one_per_node(shape) else slots.sum())

    def choose(self, queue: str, shape: Shape, room: Room, count: int) -> list[str]:
        """Nodes for the first few of `count` pods, in order. Place those and ask again; none means no room."""
        count = min(count, MATRIX_SIZE)
        slots = self.slots(queue, shape, room)
        candidates = np.flatnonzero(slots)
        if not len(candidates):
            return []
        ranking = self._ranking(queue, shape, room)
        best = self._best(candidates, ranking.scores()[candidates], count)
        if count > 1:
            best = _in_turn(ranking, best, np.minimum(slots[best], count), count)
        return [self._nodes.names[index] for index in best.tolist()]

    def causes(self, queue: str, shape: Shape, room: Room) -> tuple[NodeCount, ...]:
        """What stops each node from taking one more such pod once it has taken all that it can. Commonest first."""
        left = self._nodes.exists.copy()
        counts = []
        for nodes, cause in (*self._verdict(queue, shape).rejections, *self._rejections_now(shape, room)):
            counts.append(NodeCount(cause, int(np.count_nonzero(left & nodes))))
            left &= ~nodes
        by_resource = slots_by_resource(self._nodes, room, shape, EVERY_NODE)
        slots = by_resource.min(axis=0)
        if self._one_per_node(shape):
            counts.append(NodeCount(Cause("OnePerNode", "with its host ports in use"), int((left & (slots > 0)).sum())))
            left &= slots == 0
        for resource, enough in zip(shape.request, by_resource, strict=True):
            text = "with too many pods" if resource == PODS else f"with insufficient {resource}"
            counts.append(NodeCount(Cause("Insufficient", text, resource), int((left & (enough == slots)).sum())))
        return tuple(sorted((each for each in counts if each.nodes), key=lambda each: -each.nodes))

    def _best(self, candidates: Ints, scores: Floats, count: int) -> Ints:
        """The best `count` of the candidates, ties going to the first name. In order of name."""
        rank = self._nodes.rank
        if len(candidates) > count:
            lowest = scores.max() if count == 1 else np.partition(scores, -count)[-count]
            above, level = candidates[scores > lowest], candidates[scores == lowest]
            wanted = count - len(above)
            candidates = np.concatenate([above, level[np.argpartition(rank[level], wanted - 1)[:wanted]]])
        return candidates[np.argsort(rank[candidates])]

    def _ranking(self, queue: str, shape: Shape, room: Room) -> Ranking:
        def start() -> Ranking:
            return Ranking(self._nodes, room, shape, self._verdict(queue, shape), self._plugins["score_load"])

        return self._this_session.get("ranking", (queue, shape, room), None, start)

    def _verdict(self, queue: str, shape: Shape) -> Verdict:
        return self._memo.get("verdict", (queue, shape), self.version, lambda: self._judge(queue, shape))

    def _judge(self, queue: str, shape: Shape) -> Verdict:
        rejections = [Rejection(~self._nodes.ready, NOT_READY)]
        for plugin in self._plugins["reject_nodes"]:
            rejections += plugin.reject_nodes(queue, shape)
        allowed = ~np.logical_or.reduce([each.nodes for each in rejections])
        points = np.zeros(self._nodes.size)
        for plugin in self._plugins["score_nodes"]:
            if (more := plugin.score_nodes(queue, shape, allowed)) is not None:
                points += more
        return Verdict(allowed, tuple(rejections), points)

    def _rejections_now(self, shape: Shape, room: Room) -> Iterator[Rejection]:
        if room is not Room.EMPTY:
            for plugin in self._plugins["reject_nodes_now"]:
                yield from plugin.reject_nodes_now(shape)

    def _one_per_node(self, shape: Shape) -> bool:
        return any(plugin.one_per_node(shape) for plugin in self._plugins["one_per_node"])


def _in_turn(ranking: Ranking, nodes: Ints, slots: Ints, count: int) -> Ints:
    """The node that each of `count` pods would pick in turn, from nodes in order of name.

    A node gets its kth pod only after the ones before it, so that pod's turn comes by the lowest score up to k.
    """
    depth = int(slots.max())
    added = np.arange(1.0, depth + 1)[:, None]
    scores = np.where(added <= slots, ranking.score(nodes, added), -np.inf)
    turns = np.minimum.accumulate(scores, axis=0).T.ravel()
    picks = np.argsort(-turns, kind="stable")[: min(count, int(slots.sum()))]
    return nodes[picks // depth]
