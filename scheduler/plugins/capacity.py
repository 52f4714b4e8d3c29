from functools import cached_property

from scheduler.framework.plugin import OrderKey, Plugin, Vote
from scheduler.reasons import Reason
from scheduler.reasons.base import scarcest_first
from scheduler.reasons.queue import QueueLimit, Shortfall
from scheduler.resources import Amounts, dominant_share, larger_of, total_of
from scheduler.state.jobs import Job
from scheduler.state.queues import QueueRecord


class Capacity(Plugin[None]):
    """A queue may grow to its real capability. The one furthest below what it deserves goes first."""

    name = "capacity"

    def queue_order(self, queue: QueueRecord) -> OrderKey:
        deserved = self._deserved(queue)
        share = dominant_share(self.state.queues.own(queue.name).allocated, deserved) if deserved else 1.0
        return -queue.manifest.spec.priority, share, not deserved

    def may_enqueue(self, job: Job) -> Vote | Reason:
        return self._over_limit(job.queue, job.still_needs(), admitting=True) or Vote.PERMIT

    def queue_limits(self, job: Job, asked: Amounts) -> Reason | None:
        return self._over_limit(job.queue, asked, admitting=False)

    def queue_ceiling(self, queue: QueueRecord) -> Amounts:
        return {resource: self._limit(queue, resource)[0] for resource in self.session.cluster_total}

    def _over_limit(self, name: str, asked: Amounts, admitting: bool) -> Reason | None:
        """Only what is asked for counts: a queue that is over its GPU limit still starts CPU work."""
        queues = self.state.queues
        queue, usage = queues.records[name], queues.own(name)
        shortfalls = []
        for resource, needs in asked.items():
            limit, limited_by = self._limit(queue, resource)
            if limited_by == "cluster" and not admitting:
                continue  # the nodes enforce that limit, and explain it better
            allocated = usage.allocated.get(resource, 0)
            inqueue = usage.inqueue.get(resource, 0) if admitting else 0
            elastic = usage.elastic.get(resource, 0) if admitting else 0
            if needs + allocated + inqueue - elastic > limit:
                shortfalls.append(Shortfall(resource, needs, limit, allocated, inqueue, elastic, limited_by))
        shortfalls.sort(key=lambda each: (each.needs <= each.limit, scarcest_first(each.resource)))
        return QueueLimit(tuple(shortfalls), name) if shortfalls else None

    def _limit(self, queue: QueueRecord, resource: str) -> tuple[int, str]:
        """The real capability, and what sets it. Other queues' guarantees are never lent."""
        total = self.session.cluster_total.get(resource, 0)
        unreserved = max(0, total - self._guaranteed.get(resource, 0)) + queue.guarantee.get(resource, 0)
        if resource in queue.capability and queue.capability[resource] <= min(unreserved, total):
            return queue.capability[resource], "capability"
        return (unreserved, "guarantees") if unreserved < total else (total, "cluster")

    def _deserved(self, queue: QueueRecord) -> Amounts:
        capped = {name: min(amount, self._limit(queue, name)[0]) for name, amount in queue.deserved.items()}
        deserved = larger_of(capped, queue.guarantee)
        return deserved if any(deserved.values()) else {}

    @cached_property
    def _guaranteed(self) -> Amounts:
        queues = self.state.queues
        return self.session.memo.get(
            "guarantees", None, queues.epoch, lambda: total_of(each.guarantee for each in queues.records.values())
        )
