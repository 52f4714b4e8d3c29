"""Evicts for one claim, a node at a time, always where that is cheapest."""

import heapq
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from scheduler.arrays import EVERY_NODE, Ints, Mask
from scheduler.eviction.clashes import can_clash, clashes_on_node, holding_grants
from scheduler.eviction.offers import Candidate, Cost, best_offer, least_cost, still_there
from scheduler.eviction.stock import freed_by
from scheduler.eviction.victims import Bundle, Victims
from scheduler.framework.claim import Claim
from scheduler.framework.journal import Move
from scheduler.framework.session import Session
from scheduler.placement.cohort import Cohort
from scheduler.placement.ranking import slots_by_resource
from scheduler.placement.site import GroupShortfall, Site
from scheduler.reasons import Reason
from scheduler.reasons.queue import ClusterOvercommitted, QueueLimit
from scheduler.resources import Amounts, excess, gpus_in, on_nodes
from scheduler.state.nodes import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task, requests_of

#: Domains are told apart by this many ranks of victims; all dearer ones count as the last.
COMPARED_RANKS = 6


class Taken(NamedTuple):
    bundle: Bundle
    #: Where its moves stand in the journal, and what they are.
    position: int
    moves: list[Move]


class _Entry(NamedTuple):
    cost: Cost
    node: str


class Clearing:
    def __init__(self, session: Session, claim: Claim, victims: Victims) -> None:
        self._session, self._claim = session, claim
        self._nodes, self._journal = session.state.nodes, session.journal
        self._victims = victims
        self._taken: list[Taken] = []
        self._by_node: dict[str, list[Candidate]] = {}
        self.candidates = self._find_candidates()
        for candidate in self.candidates:
            self._by_node.setdefault(candidate.task.node, []).append(candidate)
        # Heaps of lower bounds. They hold until something is rolled back.
        self._heaps: dict[tuple[Cohort, Site], list[_Entry]] = {}
        self._usable: dict[tuple[Cohort, Site], set[str]] = {}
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
        names = sorted(self._nodes.names[index] for index in np.flatnonzero(nodes).tolist())
        return [each.task for name in names for each in still_there(self._by_node.get(name, ()))]

    def most_slots(self, shape: Shape) -> Ints:
        return self._slots(shape, len(self._evictable))

    def slots_by_rank(self, shape: Shape) -> list[Ints]:
        return [self._slots(shape, ranks) for ranks in range(1, len(self._evictable) + 1)]

    def cost(self) -> tuple[Any, ...]:
        taken = self.taken()
        tasks = [task for each in taken for task in each.bundle.tasks]
        harm = self._victims.harm(len(tasks), gpus_in(requests_of(tasks)))
        return (max(each.bundle.rank for each in taken), harm) if taken else ()

    def clear_node(self, cohort: Cohort, site: Site) -> bool:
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

        heap = [each for each in still_there(self.candidates) if counts(each.task)]
        with self._journal.statement() as statement:
            while lack and (bundle := self._cheapest(heap, lack.keys())):
                lack = excess(lack, requests_of(filter(counts, bundle.tasks)))
                self.take(bundle)
            self._heaps.clear()
            slots = self._session.placer.slots(queue, cohort, site)
            if fits := not lack and (bool(slots.any()) or self._clear_one_node(cohort, site)):
                statement.commit()
        return fits

    def _clear_one_node(self, cohort: Cohort, site: Site) -> bool:
        self._forget_if_stale()
        if (cohort, site) not in self._heaps:
            columns = np.flatnonzero(site.limit(self.most_slots(cohort.shape))).tolist()
            names = self._usable[cohort, site] = self._by_node.keys() & {self._nodes.names[index] for index in columns}
            self._heaps[cohort, site] = sorted(self._entries(cohort, names))
        heap = self._heaps[cohort, site]
        barred = self._session.placer.barred_now(cohort, site.room) if can_clash(cohort) else None
        while heap:
            node = heapq.heappop(heap).node
            clashing = self._clashing(cohort, node)
            if cohort.shape.wants and self._session.plugins["fits_without"]:
                in_order = [each.task for each in still_there(self._by_node[node])]
                if (holders := holding_grants(self._session, cohort, node, in_order, clashing)) is None:
                    continue
                clashing += holders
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

    def _find_candidates(self) -> list[Candidate]:
        found: list[Candidate] = []
        for job in self._victims.jobs():
            offered = {
                task: bundle for task in job.tasks[Status.BOUND].values() if (bundle := self._victims.roughly(task))
            }
            for task in sorted(offered, key=self._session.task_order, reverse=True):
                found.append(Candidate(offered[task].rank, len(found), task, len(offered[task].tasks)))
        return sorted(found)

    def _slots(self, shape: Shape, ranks: int) -> Ints:
        slots: Ints = slots_by_resource(self._nodes, Room.FUTURE, shape, EVERY_NODE, self._evictable[ranks - 1]).min(
            axis=0
        )
        return slots * self._session.placer.allowed(self._claim.job.queue, shape)

    @cached_property
    def _evictable(self) -> list[Ints]:
        """Resources by nodes: of the cheapest rank of candidates, of the two cheapest, and so on up to all."""
        by_rank = groupby(self.candidates, lambda each: each.rank)
        return freed_by(self._nodes, ((each.task for each in ranked) for _, ranked in by_rank), COMPARED_RANKS)

    def _entries(self, cohort: Cohort, nodes: Iterable[str]) -> Iterable[_Entry]:
        for node in nodes:
            candidates = still_there(self._by_node.get(node, ()))
            if cost := least_cost(self._victims, candidates, self._lack(cohort.shape, node)):
                yield _Entry(cost, node)

    def _try(self, cohort: Cohort, site: Site, node: str, bundles: Sequence[Bundle]) -> bool:
        touched = {task.node for bundle in bundles for task in bundle.tasks}
        with self._journal.statement() as statement:
            for bundle in bundles:
                self.take(bundle)
            slots = self._session.placer.slots(self._claim.job.queue, cohort, site)
            if fits := bool(slots[self._nodes.records[node].index]):
                statement.commit()
        self._rollbacks = self._journal.rollbacks
        if fits:
            # These nodes have changed, so they go to the front, to be costed afresh when the next pod asks.
            for name in sorted(touched & self._usable[cohort, site]):
                heapq.heappush(self._heaps[cohort, site], _Entry(Cost(self.candidates[0].rank, (0, 0), 0), name))
        return fits

    def take(self, bundle: Bundle) -> None:
        position, journal = len(self._journal.entries), self._journal
        reason, message = self._victims.why(bundle)
        for task in bundle.tasks:
            journal.evict(task, reason, message)
        self._taken.append(
            Taken(bundle, position, [each for each in journal.entries[position:] if isinstance(each, Move)])
        )

    def _lack(self, shape: Shape, node: str) -> Amounts:
        rows = self._nodes.rows
        free = self._nodes.free(Room.FUTURE)[:, self._nodes.records[node].index].tolist()
        request = on_nodes(shape.request) if shape.wants else shape.request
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
        return not (resources.isdisjoint(task.shape.request) and resources.isdisjoint(beside))

    def _forget_if_stale(self) -> None:
        if self._rollbacks != self._journal.rollbacks:
            self._heaps, self._usable, self._in_line, self._rollbacks = {}, {}, {}, self._journal.rollbacks
