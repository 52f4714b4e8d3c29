"""What `capacity` and `proportion` have in common: no queue passes its real capability."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from scheduler.framework.plugin import Plugin
from scheduler.framework.stages import Admission, Counting, Shares, Vote
from scheduler.manifests.amounts import Amounts
from scheduler.reasons import Reason
from scheduler.reasons.base import scarcest_first
from scheduler.reasons.queue import QueueLimit, Shortfall
from scheduler.state.jobs import Job
from scheduler.state.queues.limits import Level, Levels
from scheduler.state.queues.tree import QueueRecord

S = TypeVar("S")


class Limited(Plugin[S], Admission, Shares):
    def may_enqueue(self, job: Job) -> Vote | Reason:
        return self._over_limit(job, job.still_needs(), admitting=True) or Vote.PERMIT

    def queue_limits(self, job: Job, asked: Amounts) -> Reason | None:
        return self._over_limit(job, asked, admitting=False)

    def quota_left(self, queue: str, asked: Amounts) -> Amounts:
        short = (each for level in self.levels.of_jobs_in(queue) for each in self._shortfalls(level, asked, False))
        return {each.resource: each.free for each in sorted(short, key=lambda each: -each.free)}

    def queue_ceiling(self, queue: QueueRecord) -> Amounts:
        level = self.levels.of_queue(queue.name)
        return {resource: level.limit(resource).amount for resource in self.session.cluster_total}

    @cached_property
    def levels(self) -> Levels:
        tree, total = self.state.queues, self.session.cluster_total
        hierarchy = self.session.config.has_hierarchy
        return self.session.memo.get("levels", None, (tree.epoch, total), lambda: Levels(tree, total, hierarchy))

    def every_limit(self, job: Job, asked: Amounts, admitting: bool) -> list[Reason]:
        levels = self.levels.of_jobs_in(job.queue)
        found: list[Reason] = [
            QueueLimit(short, each.queue) for each in levels if (short := self._shortfalls(each, asked, admitting))
        ]
        return found if found or admitting else list(self._kept_for_siblings(levels, asked))

    def _kept_for_siblings(self, levels: Sequence[Level], asked: Amounts) -> Iterator[Reason]:
        """Each queue's limit leaves the others' guarantees free. Several queues together must do so too."""
        tree = self.state.queues
        for level in levels if self.levels.has_guarantees else ():
            held = level.usage(tree).allocated
            for name in sorted(asked, key=scarcest_first):
                is_beyond_its_own = held.get(name, 0) + asked[name] > level.guarantee.get(name, 0)
                if is_beyond_its_own and (kept := self.levels.kept_free(level, name)):
                    shared, unused = kept
                    limit, used = (
                        max(0, shared.limit(name).amount - unused),
                        tree.total(shared.queue).allocated.get(name, 0),
                    )
                    if asked[name] + used > limit:
                        yield QueueLimit((Shortfall(name, asked[name], limit, used, limited_by="kept"),), shared.queue)
                        break

    def _over_limit(self, job: Job, asked: Amounts, admitting: bool) -> Reason | None:
        """The nearest limit that binds, unless one further up could never hold the job."""
        return min(self.every_limit(job, asked, admitting), key=lambda reason: not reason.permanent, default=None)

    def _only_repeats_above(self, level: Level, resource: str) -> bool:
        """Guarantees that are all in use keep nothing free, so they forbid no more than the level above does."""
        set_by = level.limit(resource).set_by
        if set_by == "guarantees" and level is self.levels.of_queue(level.queue):
            return not self.levels.kept_free(level, resource)
        return set_by in ("parent", "cluster")

    def _shortfalls(self, level: Level, asked: Amounts, admitting: bool) -> tuple[Shortfall, ...]:
        """Only what is asked for counts: a queue that is over its GPU limit still starts CPU work."""
        shortfalls, counting = [], self.session.counting
        for resource, needs in asked.items():
            limit, set_by = level.limit(resource)
            if admitting and counting is not Counting.ALL and self._only_repeats_above(level, resource):
                if resource not in level.capability:
                    continue
                limit, set_by = level.capability[resource], "capability"
            elif set_by == "parent" or (set_by == "cluster" and not admitting):
                continue  # the level above or the nodes enforce that limit, and explain it better
            usage = level.usage(self.state.queues)
            allocated = usage.allocated.get(resource, 0)
            inqueue = usage.inqueue.get(resource, 0) if admitting else 0
            inqueue -= usage.waiting.get(resource, 0) if admitting and counting is Counting.FIRM else 0
            elastic = usage.elastic.get(resource, 0) if admitting else 0
            if needs + allocated + inqueue - elastic > limit:
                shortfalls.append(Shortfall(resource, needs, limit, allocated, inqueue, elastic, set_by))
        return tuple(sorted(shortfalls, key=lambda each: (each.needs <= each.limit, scarcest_first(each.resource))))
