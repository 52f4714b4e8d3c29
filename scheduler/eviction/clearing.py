"""Evicts for one claim, a node at a time, always where that is cheapest."""

import heapq
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.arrays import EVERY_NODE, INT64_MAX, Ints
from scheduler.eviction.clashes import can_clash, clashes_on_node
from scheduler.eviction.offers import Candidate, Cost, best_offer, least_cost, still_there
from scheduler.eviction.victims import Bundle, Rules, Victims
from scheduler.eviction.wording import eviction_message
from scheduler.framework.claim import Claim
from scheduler.framework.journal import Move
from scheduler.framework.session import Session
from scheduler.placement.cohort import Cohort
from scheduler.placement.ranking import slots_by_resource
from scheduler.placement.site import Site
from scheduler.reasons import Reason
from scheduler.reasons.queue import ClusterOvercommitted, QueueLimit
from scheduler.resources import Amounts, excess
from scheduler.state.nodes import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task, requests_of

#: The reason that kube-scheduler gives its victims, which Job controllers' failure policies look for.
PREEMPTION = "PreemptionByScheduler"


class Taken(NamedTuple):
    bundle: Bundle
    #: Where its moves stand in the journal, and what they are.
    position: int
    moves: list[Move]


class _Entry(NamedTuple):
    cost: Cost
    node: str


class Clearing:
    def __init__(self, session: Session, claim: Claim, rules: Rules) -> None:
        self._session, self._claim = session, claim
        self._nodes, self._journal = session.state.nodes, session.journal
        self._victims = Victims(session, claim, rules)
        self._taken: list[Taken] = []
        self._by_node: dict[str, list[Candidate]] = {}
        self.candidates = self._find_candidates()
        for candidate in self.candidates:
            self._by_node.setdefault(candidate.task.node, []).append(candidate)
        # Heaps of lower bounds. They hold until something is rolled back.
        self._heaps: dict[tuple[Cohort, Site], list[_Entry]] = {}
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

    def most_slots(self, shape: Shape) -> Ints:
        slots: Ints = slots_by_resource(self._nodes, Room.FUTURE, shape, EVERY_NODE, self._evictable).min(axis=0)
        return slots * self._session.placer.allowed(self._claim.job.queue, shape)

    def clear_node(self, cohort: Cohort, site: Site) -> bool:
        self._forget_if_stale()
        if (cohort, site) not in self._heaps:
            names = (self._nodes.names[index] for index in np.flatnonzero(self.most_slots(cohort.shape)).tolist())
            self._heaps[cohort, site] = sorted(self._entries(cohort, names))
        heap = self._heaps[cohort, site]
        barred = self._session.placer.barred_now(cohort, site.room) if can_clash(cohort) else None
        while heap:
            node = heapq.heappop(heap).node
            clashing = self._clashing(cohort, node)
            if barred is not None and barred[self._nodes.records[node].index] and not clashing:
                continue
            candidates = still_there(self._by_node[node])
            if not (offer := best_offer(self._victims, candidates, self._lack(cohort.shape, node), clashing)):
                continue
            if heap and heap[0].cost < offer.cost:
                heapq.heappush(heap, _Entry(offer.cost, node))
            elif self._try(cohort, site, node, offer.bundles):
                return True
        return False

    def clear_quota(self, reason: Reason) -> bool:
        if not isinstance(reason, QueueLimit | ClusterOvercommitted) or reason.permanent:
            return False
        self._forget_if_stale()
        queue = reason.queue if isinstance(reason, QueueLimit) else ""
        resources = frozenset(each.resource for each in reason.shortfalls)
        if (queue, resources) not in self._in_line:
            self._in_line[queue, resources] = [each for each in self.candidates if self._eases(each, queue, resources)]
        heap = self._in_line[queue, resources]
        while heap:
            candidate = heapq.heappop(heap)
            if candidate.task.status is Status.BOUND and (bundle := self._victims.bundle(candidate.task, ())):
                if bundle.rank <= candidate.rank:
                    self._take(bundle)
                    return True
                heapq.heappush(heap, candidate._replace(rank=bundle.rank))
        return False

    def _find_candidates(self) -> list[Candidate]:
        found: list[Candidate] = []
        for job in self._victims.jobs():
            offered = {
                task: bundle for task in job.tasks[Status.BOUND].values() if (bundle := self._victims.roughly(task))
            }
            for task in sorted(offered, key=self._session.task_order, reverse=True):
                found.append(Candidate(offered[task].rank, len(found), task, len(offered[task].tasks)))
        return sorted(found)

    @cached_property
    def _evictable(self) -> Ints:
        """Resources by nodes."""
        nodes = self._nodes
        freed = np.zeros_like(nodes.free(Room.EMPTY))
        for node, candidates in self._by_node.items():
            index = nodes.records[node].index
            for resource, amount in requests_of(each.task for each in candidates).items():
                if resource in nodes.rows:
                    freed[nodes.rows[resource], index] = min(amount, INT64_MAX)
        return freed

    def _entries(self, cohort: Cohort, nodes: Iterable[str]) -> Iterable[_Entry]:
        for node in nodes:
            candidates = still_there(self._by_node.get(node, ()))
            if cost := least_cost(candidates, self._lack(cohort.shape, node)):
                yield _Entry(cost, node)

    def _try(self, cohort: Cohort, site: Site, node: str, bundles: Sequence[Bundle]) -> bool:
        touched = {task.node for bundle in bundles for task in bundle.tasks}
        with self._journal.statement() as statement:
            for bundle in bundles:
                self._take(bundle)
            slots = self._session.placer.slots(self._claim.job.queue, cohort, site.room)
            if fits := bool(slots[self._nodes.records[node].index]):
                statement.commit()
        self._rollbacks = self._journal.rollbacks
        if fits:
            # These nodes have changed, so they go to the front, to be costed afresh when the next pod asks.
            most = self.most_slots(cohort.shape)
            for name in sorted(
                name for name in touched if name in self._by_node and most[self._nodes.records[name].index]
            ):
                heapq.heappush(self._heaps[cohort, site], _Entry(Cost(self.candidates[0].rank, 0, 0, 0), name))
        return fits

    def _take(self, bundle: Bundle) -> None:
        position, journal = len(self._journal.entries), self._journal
        message = eviction_message(self._session.state, self._claim, bundle)
        for task in bundle.tasks:
            journal.evict(task, PREEMPTION, message)
        self._taken.append(
            Taken(bundle, position, [each for each in journal.entries[position:] if isinstance(each, Move)])
        )

    def _lack(self, shape: Shape, node: str) -> Amounts:
        rows = self._nodes.rows
        free = self._nodes.free(Room.FUTURE)[:, self._nodes.records[node].index].tolist()
        return excess(shape.request, {resource: free[rows[resource]] for resource in shape.request})

    def _clashing(self, cohort: Cohort, node: str) -> list[Task]:
        others = self._nodes.records[node].tasks.values() if can_clash(cohort) else ()
        state = self._session.state
        return [each for each in others if each.status is not Status.LEAVING and clashes_on_node(state, cohort, each)]

    def _eases(self, candidate: Candidate, queue: str, resources: frozenset[str]) -> bool:
        state, task = self._session.state, candidate.task
        counts_there = not queue or queue in state.queues.path(state.jobs[task.job].queue)
        return counts_there and not resources.isdisjoint(task.shape.request)

    def _forget_if_stale(self) -> None:
        if self._rollbacks != self._journal.rollbacks:
            self._heaps, self._in_line, self._rollbacks = {}, {}, self._journal.rollbacks
