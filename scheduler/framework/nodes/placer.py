"""Chooses nodes for pods of one shape. The result equals placing them one by one on the best score."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce

import numpy as np

from scheduler.framework.memo import Memo
from scheduler.framework.nodes.domain_sums import DomainSums
from scheduler.framework.nodes.ranking import SCORE_DIGITS, Ranking, StaticVerdict, slots_by_resource
from scheduler.framework.nodes.shortlist import best_of
from scheduler.framework.plugin import Plugins
from scheduler.framework.site import Bias, Ceiling, Cohort, Rejection, Site
from scheduler.framework.stages import Filtering, Granting, Placing, Scoring
from scheduler.reasons import Reason
from scheduler.reasons.causes import Cause, CauseCode, NodeCount
from scheduler.reasons.gang import UnsupportedRule
from scheduler.state.arrays import EVERY_NODE, Floats, Ints, Mask
from scheduler.state.cluster import State
from scheduler.state.network.fabric import Tier
from scheduler.state.nodes.fit import slots_in
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape

#: The most pods that are placed from one matrix, which has up to this many rows and columns.
MATRIX_SIZE = 256
NOT_READY = Cause(CauseCode.NOT_READY)
KEPT = Cause(CauseCode.KEPT)


class Placer:
    def __init__(
        self, state: State, plugins: Plugins, memo: Memo, sick_when: Mapping[str, str], *, by_queue: bool
    ) -> None:
        """Unless `by_queue`, all queues share their masks and scores."""
        self._by_queue, self._sick_when, self._gpus = by_queue, sick_when, state.gpus
        queues = state.queues.epoch * self._by_queue
        books = sum(book.epoch for book in state.books.values())
        #: Changes whenever a rule or score that does not depend on pods could. Storage comes last.
        self.version = (state.nodes.epoch, queues, state.network.epoch, books, state.storage.epoch)
        self._nodes, self._plugins, self._memo = state.nodes, plugins, memo
        self._this_session = Memo()
        self.domain_sums = DomainSums(state.nodes)

    def most_slots(self, queue: str, shape: Shape, site: Site) -> Ints:
        """No node takes more such pods than this, whichever victims go."""
        slots = site.clearer.most_slots(shape) if site.clearer else self._ranking(queue, shape, site.room).slots()
        for ceiling in self._ceilings(shape, Room.EMPTY if site.clearer else site.room):
            slots = np.minimum(slots, ceiling.slots)
        slots = self._beside_withheld(slots, shape, site)
        return site.limit(np.minimum(slots, 1) if self._one_per_node(shape) else slots)

    def most_slots_by_domain(self, queue: str, shape: Shape, site: Site, tier: Tier) -> Floats:
        slots = self.most_slots(queue, shape, site)
        if site.clearer or slots is not self._ranking(queue, shape, site.room).slots():
            return tier.sums(slots)
        return self.domain_sums.of(tier, (self._by_queue and queue, shape, site.room), slots)

    def goes_pod_by_pod(self, cohort: Cohort) -> bool:
        return any(plugin.goes_pod_by_pod(cohort) for plugin in self._plugins[Placing.goes_pod_by_pod])

    def is_one_per_node(self, shape: Shape) -> bool:
        return self._one_per_node(shape) is not None

    def allowed(self, queue: str, shape: Shape) -> Mask:
        """The nodes that such pods may use, whatever runs."""
        return self._verdict(queue, shape).allowed

    def barred_now(self, cohort: Cohort, room: Room) -> Mask:
        """The nodes that rules about other pods keep such pods off."""
        barred = np.zeros(self._nodes.size, bool)
        for rejection in self._rejections_now(cohort, room):
            barred |= rejection.nodes
        return barred

    def room_shared_by(self, queue: str, shape: Shape, shapes: Sequence[Shape], site: Site) -> Ints:
        """For how many of the shape's requests there is room on each node that any of the shapes may use."""
        allowed = np.logical_or.reduce([self._verdict(queue, each).allowed for each in shapes])
        return site.limit(slots_by_resource(self._nodes, site.room, shape, EVERY_NODE).min(axis=0) * allowed)

    def slots(self, queue: str, cohort: Cohort, site: Site) -> Ints:
        """How many more such pods each node takes, as things stand."""
        return site.limit(self._beside_withheld(self._slots(queue, cohort, site.room), cohort.shape, site))

    def choose(self, queue: str, cohort: Cohort, site: Site, count: int, biases: Iterable[Bias] = ()) -> list[str]:
        """Nodes for the first few of `count` pods, in order. Place those and ask again; none means no room."""
        room, names = site.room, self._nodes.names
        slots = self._beside_withheld(self._slots(queue, cohort, room), cohort.shape, site)
        is_plain = site.within is None and slots is self._ranking(queue, cohort.shape, room).slots()
        candidates = None if is_plain and not site.clearer else _with_slots(slots, site.within)
        if candidates is not None and not len(candidates):
            return []
        one_by_one = self.goes_pod_by_pod(cohort)
        if candidates is not None and not (one_by_one or self._plugins[Filtering.group_shortfalls]):
            most = np.minimum(slots[candidates], count)
            # Scores have nothing to decide on one node, or where room is cleared and all of it is needed.
            if len(candidates) == 1 or (site.clearer and most.sum() <= count):
                return sorted(names[index] for index in candidates.repeat(most).tolist())
        biases = list(biases)
        ranking = self._ranking(queue, cohort.shape, room, biased=any(each.firm for each in biases))
        count = min(count, MATRIX_SIZE) if not one_by_one else count
        if candidates is None:
            candidates = _with_slots(slots, None) if biases or one_by_one else ranking.leaders(count)
            if not len(candidates):
                return []
        points = reduce(np.add, (each.points for each in biases)).round(SCORE_DIGITS) if biases else None
        steady = [each.steady for each in biases if each.steady is not None]
        if not all(each[candidates].any() for each in steady):
            count = 1
        scores = ranking.scores()[candidates]
        if points is not None:
            scores = (scores + points[candidates]).round(SCORE_DIGITS)
        if one_by_one:
            feasible = self._led(cohort, room, site.limit(slots), count) > 0
            candidates, scores = candidates[feasible[candidates]], scores[feasible[candidates]]
            scores, count = self._with_scores_now(cohort, candidates, scores, feasible), 1
        best = best_of(candidates, scores, self._nodes.rank, count)
        if count > 1:
            best = _in_turn(ranking, best, np.minimum(slots[best], count), count, points)
        for each in steady:
            if not each[best].all():
                best = best[: np.argmin(each[best]) + 1]
        return [names[index] for index in best.tolist()]

    def blocked(self, shape: Shape) -> Reason | None:
        for book in shape.wants:
            if book.NEEDS_SERVING and not any(each.serves(book) for each in self._plugins[Granting.serves]):
                return UnsupportedRule((book.NEEDS_SERVING,))
        return next(filter(None, (plugin.blocks(shape) for plugin in self._plugins[Filtering.blocks])), None)

    def causes(self, queue: str, shape: Shape, site: Site, cohort: Cohort | None = None) -> tuple[NodeCount, ...]:
        """What stops each node from taking one more such pod once it has taken all that it can. Commonest first.

        Without a cohort, the rules that depend on other pods are left out, as they are by `most_slots`.
        """
        room = site.room
        left = self._nodes.exists.copy() if site.domain is None else self._nodes.exists & site.domain
        counts: Counter[Cause] = Counter()
        rejections_now = (*self._for_queue(queue, shape, room), *self._rejections_now(cohort, room)) if cohort else ()
        for nodes, cause in (*self._verdict(queue, shape).rejections, *site.rejections, *rejections_now):
            counts[cause] += int(np.count_nonzero(left & nodes))
            left &= ~nodes
        by_resource = slots_by_resource(self._nodes, room, shape, EVERY_NODE)
        slots = by_resource.min(axis=0)
        spared = [Ceiling(self._beside_withheld(slots, shape, site), KEPT)] if site.withheld else []
        for most, cause in (*self._ceilings(shape, room), *spared):
            counts[cause] += int(np.count_nonzero(left & (most < slots)))
            left &= most >= slots
        if only_one := self._one_per_node(shape):
            counts[only_one] += int(np.count_nonzero(left & (slots > 0)))
            left &= slots == 0
        if self._nodes.kept and room is not Room.EMPTY:
            counts[KEPT] += int(np.count_nonzero(left & (kept := self._nodes.mask_of(self._nodes.kept))))
            left &= ~kept
        for resource, enough in zip(shape.request, by_resource, strict=True):
            counts[Cause(CauseCode.INSUFFICIENT, resource)] = int(np.count_nonzero(left & (enough == slots)))
        return tuple(NodeCount(cause, nodes) for cause, nodes in counts.most_common() if nodes)

    def _slots(self, queue: str, cohort: Cohort, room: Room) -> Ints:
        slots = self._ranking(queue, cohort.shape, room).slots()
        for rejection in (*self._rejections_now(cohort, room), *self._for_queue(queue, cohort.shape, room)):
            slots = np.where(rejection.nodes, 0, slots)
        for plugin in self._plugins[Filtering.slot_limits]:
            for limit in plugin.slot_limits(cohort.shape, room):
                slots = np.minimum(slots, limit)
        return np.minimum(slots, 1) if self._one_per_node(cohort.shape) else slots

    def _beside_withheld(self, slots: Ints, shape: Shape, site: Site) -> Ints:
        for at, amounts in site.withheld:
            left = self._nodes.free(site.room)[:, at] - amounts.astype(np.int64)
            slots = slots.copy()
            slots[at] = np.minimum(slots[at], slots_in(left, self._nodes.rows, shape.request).min(axis=0))
        return slots

    def _led(self, cohort: Cohort, room: Room, slots: Ints, count: int) -> Ints:
        for plugin in self._plugins[Filtering.lead_towards]:
            better = plugin.lead_towards(cohort, room, slots, count)
            if better is not None and slots[better].any():
                slots = slots * better
        return slots

    def _with_scores_now(self, cohort: Cohort, at: Ints, scores: Floats, feasible: Mask) -> Floats:
        for plugin in self._plugins[Scoring.score_nodes_now]:
            if (points := plugin.score_nodes_now(cohort, feasible)) is not None:
                scores = (scores + points[at]).round(SCORE_DIGITS)
        return scores

    def _ranking(self, queue: str, shape: Shape, room: Room, *, biased: bool = False) -> Ranking:
        def start() -> Ranking:
            scorers = [each for each in self._plugins[Scoring.score_load] if not (biased and each.yields_to_bias)]
            return Ranking(self._nodes, room, shape, self._verdict(queue, shape), scorers)

        return self._this_session.get("ranking", (self._by_queue and queue, shape, room, biased), None, start)

    def _verdict(self, queue: str, shape: Shape) -> StaticVerdict:
        version = self.version if shape.claims else self.version[:-1]
        return self._memo.get("verdict", (self._by_queue and queue, shape), version, lambda: self._judge(queue, shape))

    def _judge(self, queue: str, shape: Shape) -> StaticVerdict:
        rejections = [Rejection(~self._nodes.ready, NOT_READY)]
        for type, status in sorted(self._nodes.conditions) if self._gpus.may_hold(shape) else ():
            if self._sick_when.get(type) == status:
                sick = self._nodes.mask_of(self._nodes.conditions[type, status])
                rejections.append(Rejection(sick, Cause(CauseCode.SICK, type)))
        if reason := self.blocked(shape):
            rejections.append(Rejection(self._nodes.exists.copy(), Cause.barred_by(reason)))
        for plugin in self._plugins[Filtering.reject_nodes]:
            rejections += plugin.reject_nodes(queue, shape)
        allowed = ~np.logical_or.reduce([each.nodes for each in rejections])
        points = np.zeros(self._nodes.size)
        for scorer in self._plugins[Scoring.score_nodes]:
            if (more := scorer.score_nodes(queue, shape, allowed)) is not None:
                points += more
        return StaticVerdict(allowed, tuple(rejections), points)

    def _rejections_now(self, cohort: Cohort, room: Room) -> Iterator[Rejection]:
        for plugin in self._plugins[Filtering.reject_nodes_now]:
            yield from plugin.reject_nodes_now(cohort, room)

    def _for_queue(self, queue: str, shape: Shape, room: Room) -> Iterator[Rejection]:
        for plugin in self._plugins[Filtering.reject_for_queue]:
            yield from plugin.reject_for_queue(queue, shape, room)

    def _ceilings(self, shape: Shape, room: Room) -> list[Ceiling]:
        plugins = self._plugins[Filtering.ceilings] if shape.wants else ()
        return [each for plugin in plugins for each in plugin.ceilings(shape, room)]

    def _one_per_node(self, shape: Shape) -> Cause | None:
        return next(
            filter(None, (plugin.one_per_node(shape) for plugin in self._plugins[Filtering.one_per_node])), None
        )


def _with_slots(slots: Ints, within: Mask | None) -> Ints:
    if within is None:
        return np.flatnonzero(slots > 0)
    columns = np.flatnonzero(within)
    return columns[slots[columns] > 0]


def _in_turn(ranking: Ranking, nodes: Ints, slots: Ints, count: int, points: Floats | None) -> Ints:
    """The node that each of `count` pods would pick in turn, from nodes in order of name.

    A node gets its kth pod only after the ones before it, so that pod's turn comes by the lowest score up to k.
    """
    depth = int(slots.max())
    added = np.arange(1.0, depth + 1)[:, None]
    scores = ranking.score(nodes, added)
    scores = np.where(
        added <= slots, scores if points is None else (scores + points[nodes]).round(SCORE_DIGITS), -np.inf
    )
    turns = np.minimum.accumulate(scores, axis=0).T.ravel()
    picks = np.argsort(-turns, kind="stable")[: min(count, int(slots.sum()))]
    return nodes[picks // depth]
