"""Evicts for one claim, a node at a time, always where that is cheapest."""

import heapq
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from scheduler.eviction.candidates import Candidate, Candidates, Cost, still_there
from scheduler.eviction.offers import best_offer
from scheduler.framework.bundles import Bundle, Choice, Taken
from scheduler.framework.claim import Claim
from scheduler.framework.journal import Move
from scheduler.framework.nodes.ranking import slots_by_resource
from scheduler.framework.session import Session
from scheduler.framework.site import Cohort, GroupShortfall, Site
from scheduler.framework.stages import Granting
from scheduler.manifests.amounts import Amounts, excess, on_nodes
from scheduler.manifests.gpus import is_part, whole_key
from scheduler.placement.clashes import can_clash, clashes_on_node, holding_grants
from scheduler.reasons import Reason
from scheduler.reasons.queue import ClusterOvercommitted, QueueLimit
from scheduler.state.arrays import EVERY_NODE, Ints, Mask
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task, requests_of

#: Presuming is given up once more than this many nodes in a row have had nothing to offer.
MOST_IN_VAIN = 32


class PresumedTooMuchError(Exception):
    """It would be quicker to begin again, and have every candidate judged first."""


class _NodeLine:
    """The nodes that may be cleared for one cohort, by lower bounds of their costs."""

    def __init__(self, usable: Mask, bounds: Callable[[Ints], Iterator[tuple[Cost, int]]]) -> None:
        self._usable, self._bounds = usable, bounds
        self._heap: list[tuple[Cost, int]] = []
        self._costs: dict[int, Cost] = {}
        # Of the first bounds, only as many are read as could be the least.
        self._unread = bounds(np.flatnonzero(usable))
        self._next = next(self._unread, None)
        self._outdated: set[int] = set()
        #: Those that have changed since they were last sized up.
        self.changed: set[int] = set()

    def catch_up(self) -> None:
        columns = np.array(list(self.changed), np.int64)
        for column in self.changed:
            self._costs.pop(column, None)
        self._outdated |= self.changed
        self.changed.clear()
        for bound in self._bounds(columns[self._usable[columns]]):
            self.push(*bound)

    def push(self, cost: Cost, column: int) -> None:
        self._costs[column] = cost
        heapq.heappush(self._heap, (cost, column))

    def least(self) -> Cost | None:
        heap = self._heap
        while heap and self._costs.get(heap[0][1]) is not heap[0][0]:
            heapq.heappop(heap)
        while self._next and not (heap and heap[0] < self._next):
            if self._next[1] not in self._outdated:
                self.push(*self._next)
            self._next = next(self._unread, None)
        return heap[0][0] if heap else None

    def pop(self) -> tuple[Cost, int] | None:
        return heapq.heappop(self._heap) if self.least() else None


class Clearing:
    def __init__(self, session: Session, claim: Claim, victims: Choice, *, presumes: bool = False) -> None:
        """One that `presumes` has victims judged only as it comes to them, so it may think a domain cheaper than it is.

        Its `clear_node` may raise PresumedTooMuchError.
        """
        self._session, self._claim = session, claim
        self._nodes, self._journal = session.state.nodes, session.journal
        self._victims = victims
        self._taken: list[Taken] = []
        self._in_vain = 0
        self.cheapest: Site | None = None
        self.candidates = Candidates(session, victims, presumes=presumes)
        # The order in a queue may change with the claimant's own pods, or with anything that a plugin does not declare.
        if claim.gives or not (claim.reclaims and session.config.takes_shortcuts):
            self.candidates.break_all_ties()
        # These hold until something is rolled back.
        self._lines: dict[tuple[Cohort, Site], _NodeLine] = {}
        self._in_line: dict[tuple[str, frozenset[str]], list[Candidate]] = {}
        self._rollbacks = self._journal.rollbacks

    def taken(self) -> list[Taken]:
        """The evictions that have not been rolled back."""
        entries = self._journal.entries
        return [
            each for each in self._taken if each.position < len(entries) and entries[each.position] is each.moves[0]
        ]

    @property
    def last_taken(self) -> Sequence[Task]:
        return self._taken[-1].bundle.tasks

    def on_nodes(self, nodes: Mask) -> list[Task]:
        columns = sorted(np.flatnonzero(nodes).tolist(), key=self._nodes.names.__getitem__)
        return [each.task for column in columns for each in self.candidates.on_node(column)]

    def most_slots(self, shape: Shape) -> Ints:
        return self._slots(shape, self.candidates.freed)

    def slots_by_rank(self, shape: Shape) -> list[Ints]:
        return [self._slots(shape, freed) for freed in self.candidates.freed_by_rank]

    def least_cost(self, ranks: int, gpus: int) -> tuple[Any, ...]:
        pods = -(-gpus // max(1, self.candidates.most_gpus))
        return (
            (self.candidates.ranks[ranks], (gpus * self.candidates.unit * self.candidates.least_price, max(1, pods)))
            if self.candidates
            else ()
        )

    def cost(self) -> tuple[Any, ...]:
        taken = self.taken()
        harm = sum(each.loss for each in taken), sum(len(each.bundle.tasks) for each in taken)
        return (max(each.bundle.rank for each in taken), harm) if taken else ()

    def clear_node(self, cohort: Cohort, site: Site) -> bool:
        self._session.give_way()
        if self._clear_one_node(cohort, site):
            return True
        shortfalls = self._session.group_shortfalls(self._claim.job.queue, cohort.shape.request)
        return any(self._clear_group(cohort, site, each) for each in shortfalls)

    def _clear_group(self, cohort: Cohort, site: Site, shortfall: GroupShortfall) -> bool:
        """Evicts the queue's own pods, anywhere in the node group, until its limit there has room for such a pod."""
        queue, jobs, lack = self._claim.job.queue, self._session.state.jobs, shortfall.lack
        if not site.limit(self.most_slots(cohort.shape))[shortfall.nodes].any():
            return False

        def counts(task: Task) -> bool:
            return jobs[task.job].queue == queue and bool(shortfall.nodes[self._nodes.records[task.node].index])

        heap = [each for each in still_there(self.candidates.in_order) if counts(each.task)]
        with self._journal.statement() as statement:
            while lack and (bundle := self._cheapest(heap, lack.keys())):
                lack = excess(lack, requests_of(filter(counts, bundle.tasks)))
                self.take(bundle)
            self._lines.clear()
            slots = self._session.placer.slots(queue, cohort, site)
            if fits := not lack and (bool(slots.any()) or self._clear_one_node(cohort, site)):
                statement.commit()
        return fits

    def _clear_one_node(self, cohort: Cohort, site: Site) -> bool:
        self._forget_if_stale()
        request = on_nodes(cohort.shape.request) if cohort.shape.wants else cohort.shape.request
        if (cohort, site) not in self._lines:
            usable = (site.limit(self.most_slots(cohort.shape)) > 0) & self.candidates.hosts
            self._lines[cohort, site] = _NodeLine(usable, partial(self.candidates.least_costs, request=request))
        line = self._lines[cohort, site]
        line.catch_up()
        barred = self._session.placer.barred_now(cohort, site.room) if can_clash(cohort) else None
        while popped := line.pop():
            bound, column = popped
            node, candidates = self._nodes.names[column], self.candidates.on_node(column)
            if (first := min([each.place for each in candidates], default=0)) > bound.place:  # a tie has been broken
                line.push(bound._replace(place=first), column)
                continue
            clashing = self._clashing(cohort, node)
            if self._session.state.wants_grants(cohort.shape) and self._session.plugins[Granting.fits_without]:
                in_order = [each.task for each in candidates]
                if (holders := holding_grants(self._session, cohort, node, in_order, clashing)) is None:
                    continue
                clashing += holders
            if barred is not None and barred[column] and not clashing:
                continue
            offer = best_offer(self._session.state, self._victims, candidates, self._lack(request, column), clashing)
            if not offer:
                self._in_vain += 1
                if self._in_vain > MOST_IN_VAIN and self.candidates.presumes:
                    raise PresumedTooMuchError
                continue
            if (rival := line.least()) and rival < offer.cost:
                line.push(offer.cost, column)
            elif self._try(cohort, site, column, offer.bundles):
                self._in_vain = 0
                return True
        return False

    def clear_quota(self, reason: Reason) -> bool:
        if not isinstance(reason, QueueLimit | ClusterOvercommitted) or reason.permanent:
            return False
        self._forget_if_stale()
        queue = reason.queue if isinstance(reason, QueueLimit) else ""
        resources = frozenset(each.resource for each in reason.shortfalls)
        if (queue, resources) not in self._in_line:
            self._in_line[queue, resources] = [
                each for each in self.candidates.in_order if self._eases(each, queue, resources)
            ]
        if bundle := self._cheapest(self._in_line[queue, resources], resources):
            self.take(bundle)
        return bundle is not None

    def _cheapest(self, heap: list[Candidate], resources: Set[str]) -> Bundle | None:
        """Pops the next victim that holds any of the resources."""
        while heap:
            candidate = heapq.heappop(heap)
            if not self._holds_any(candidate.task, resources):
                continue
            if candidate.task.status is Status.BOUND and (bundle := self._victims.bundle(candidate.task, ())):
                if bundle.rank <= candidate.rank:
                    return bundle
                heapq.heappush(heap, candidate._replace(rank=bundle.rank))
        return None

    def _slots(self, shape: Shape, freed: Ints) -> Ints:
        slots: Ints = slots_by_resource(self._nodes, Room.FUTURE, shape, EVERY_NODE, freed).min(axis=0)
        return slots * self._session.placer.allowed(self._claim.job.queue, shape)

    def _try(self, cohort: Cohort, site: Site, column: int, bundles: Sequence[Bundle]) -> bool:
        touched = {self._nodes.records[task.node].index for bundle in bundles for task in bundle.tasks}
        with self._journal.statement() as statement:
            self.take(*bundles)
            if fits := bool(self._session.placer.slots(self._claim.job.queue, cohort, site)[column]):
                statement.commit()
                self._lines[cohort, site].changed |= touched
        self._rollbacks = self._journal.rollbacks
        return fits

    def take(self, *bundles: Bundle) -> None:
        """Like pods move together, but each bundle can be taken back alone."""
        journal = self._journal
        for _, group in groupby(bundles, lambda each: each if each.is_whole else each.tasks[0].job):
            like, position = list(group), len(journal.entries)
            weight = self._victims.weight(self._session.state.jobs[like[0].tasks[0].job], like[0].is_whole)
            journal.evict_all([task for each in like for task in each.tasks], *self._victims.why(like[0]))
            for bundle in like:
                entries = journal.entries[position : position + len(bundle.tasks)]
                self._taken.append(
                    Taken(bundle, position, [each for each in entries if isinstance(each, Move)], weight * bundle.gpus)
                )
                position += len(entries)

    def _lack(self, request: Amounts, column: int) -> Amounts:
        rows, free = self._nodes.rows, self._nodes.free(Room.FUTURE)[:, column].tolist()
        return excess(request, {resource: free[rows[resource]] for resource in request if resource in rows})

    def _clashing(self, cohort: Cohort, node: str) -> list[Task]:
        others = self._nodes.records[node].tasks.values() if can_clash(cohort) else ()
        state = self._session.state
        return [each for each in others if each.status is not Status.LEAVING and clashes_on_node(state, cohort, each)]

    def _eases(self, candidate: Candidate, queue: str, resources: frozenset[str]) -> bool:
        state, task = self._session.state, candidate.task
        counts_there = not queue or queue in state.queues.path(state.jobs[task.job].queue)
        return counts_there and self._holds_any(task, resources)

    def _holds_any(self, task: Task, resources: Set[str]) -> bool:
        beside = self._session.state.jobs[task.job].claimed if task.grants else ()
        measured = (whole_key(key) if is_part(key) else key for key in task.holding.request)
        return not all(map(resources.isdisjoint, (task.shape.request, beside, measured)))

    def _forget_if_stale(self) -> None:
        if self._rollbacks != self._journal.rollbacks:
            self._lines, self._in_line, self._rollbacks = {}, {}, self._journal.rollbacks
