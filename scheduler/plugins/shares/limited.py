"""What `capacity` and `proportion` have in common: no queue passes its real capability."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeVar

from scheduler.framework.plugin import Plugin
from scheduler.framework.stages import Admission, Counting, Shares, Vote
from scheduler.manifests.amounts import Amounts, excess, is_gpu, total_of
from scheduler.manifests.gpus import ONE, folded, is_model, is_part, parts_in, whole_gpus
from scheduler.placement.models import admission_needs
from scheduler.reasons import Reason
from scheduler.reasons.base import scarcest_first
from scheduler.reasons.gang import SetAside
from scheduler.reasons.queue import QueueLimit, Shortfall, UserLimit
from scheduler.state.jobs import Job
from scheduler.state.queues.limits import Level, Levels, Limit
from scheduler.state.queues.tree import QueueRecord, Usage

S = TypeVar("S")


class Limited(Plugin[S], Admission, Shares):
    def bars(self, job: Job) -> Reason | None:
        for key in self.levels.limiting_users(job.queue):
            if isinstance(error := self.state.queues.records[key].user_capability, str):
                return SetAside("Queue", key, error)
        return None

    def may_enqueue(self, job: Job) -> Vote | Reason:
        return self._over_limit(job, admission_needs(self.session, job), admitting=True) or Vote.PERMIT

    def queue_limits(self, job: Job, asked: Amounts) -> Reason | None:
        own = job.usage().granted if job.runs_elsewhere else None
        return self._over_limit(job, excess(asked, own) if own else asked, admitting=False)

    def quota_left(self, queue: str, asked: Amounts) -> Amounts:
        short = (each for level in self.levels.of_jobs_in(queue) for each in self._shortfalls(level, asked, False))
        return {each.resource: each.free for each in sorted(short, key=lambda each: -each.free)}

    def queue_ceiling(self, queue: QueueRecord) -> Amounts:
        level = self.levels.of_queue(queue.name)
        return {resource: level.limit(resource).amount for resource in self.session.quota_total}

    @cached_property
    def levels(self) -> Levels:
        tree, total = self.state.queues, self.session.quota_total
        hierarchy = self.session.config.has_hierarchy
        return self.session.memo.get("levels", None, (tree.epoch, total), lambda: Levels(tree, total, hierarchy))

    def every_limit(self, job: Job, asked: Amounts, admitting: bool) -> list[Reason]:
        levels = self.levels.of_jobs_in(job.queue)
        found: list[Reason] = [
            QueueLimit(short, each.queue) for each in levels if (short := self._shortfalls(each, asked, admitting))
        ]
        if self.levels.limiting_users(job.queue):
            found += self._user_limits(job, asked, admitting)
        return found if found or admitting else list(self._kept_for_siblings(levels, asked))

    def _kept_for_siblings(self, levels: Sequence[Level], asked: Amounts) -> Iterator[Reason]:
        """Each queue's limit leaves the others' guarantees free. Several queues together must do so too."""
        tree = self.state.queues
        for level in levels if self.levels.has_guarantees else ():
            after = folded(total_of((level.usage(tree).allocated, asked)), level.named)
            for name in sorted(self._judged(asked, level.named), key=scarcest_first):
                is_beyond_its_own = after.get(name, 0) > level.guarantee.get(name, 0)
                if is_beyond_its_own and (kept := self.levels.kept_free(level, name)):
                    shared, unused = kept
                    limit = Limit(max(0, shared.limit(name).amount - unused), "kept")
                    if short := self._shortfall(name, asked, tree.total(shared.queue), limit, level.named, False):
                        yield QueueLimit((short,), shared.queue)
                        break

    def _over_limit(self, job: Job, asked: Amounts, admitting: bool) -> Reason | None:
        """The nearest limit that binds, unless one further up could never hold the job."""
        limits = self.every_limit(job, asked, admitting)
        return min(limits, key=lambda reason: not reason.permanent) if limits else None

    def _only_repeats_above(self, level: Level, resource: str) -> bool:
        """Guarantees that are all in use keep nothing free, so they forbid no more than the level above does."""
        set_by = level.limit(resource).set_by
        if set_by == "guarantees" and level is self.levels.of_queue(level.queue):
            return not self.levels.kept_free(level, resource)
        return set_by in ("parent", "cluster")

    def _may_overlap(self, level: Level, resource: str, asked: Amounts) -> bool:
        """Shares can count for more than their cards, so what guarantees leave of the cards does not bound them."""
        if not (self.state.gpus.has_parts and level.limit(resource).set_by == "guarantees"):
            return False
        held = level.usage(self.state.queues).allocated
        return (is_gpu(resource) or is_model(resource)) and any(map(is_part, (*asked, *held)))

    def _shortfalls(self, level: Level, asked: Amounts, admitting: bool) -> tuple[Shortfall, ...]:
        """Only what is asked for counts: a queue that is over its GPU limit still starts CPU work."""
        shortfalls, usage = [], level.usage(self.state.queues)
        counts_all = self.session.counting is Counting.ALL
        for resource in self._judged(asked, level.named):
            limit, set_by = level.limit(resource)
            is_loose = not counts_all if admitting else self._may_overlap(level, resource, asked)
            if is_loose and self._only_repeats_above(level, resource):
                if resource not in level.capability:
                    continue
                limit, set_by = level.capability[resource], "capability"
            elif set_by == "parent" or (set_by == "cluster" and (is_model(resource) or not admitting)):
                continue  # the level above or the nodes enforce that limit, and explain it better
            if short := self._shortfall(resource, asked, usage, Limit(limit, set_by), level.named, admitting):
                shortfalls.append(short)
        return _worst_first(shortfalls) if shortfalls else ()

    def _judged(self, asked: Amounts, named: frozenset[str]) -> Iterable[str]:
        return folded(asked, named) if self.state.gpus.has_parts else asked

    def _shortfall(
        self, resource: str, asked: Amounts, usage: Usage, limit: Limit, named: frozenset[str], admitting: bool
    ) -> Shortfall | None:
        needs, allocated, inqueue, elastic = asked.get(resource, 0), usage.allocated.get(resource, 0), 0, 0
        if admitting and not is_model(resource):
            inqueue, elastic = usage.inqueue.get(resource, 0), usage.elastic.get(resource, 0)
            if resource in usage.waiting and self.session.counting is Counting.FIRM:
                inqueue -= usage.waiting[resource]
        elif usage.granted:
            inqueue = usage.granted.get(resource, 0)
        left, exactly = limit.amount - inqueue + elastic, None
        if self.state.gpus.has_parts and any(
            parts := [parts_in(each, named).get(resource, 0) for each in (asked, usage.allocated)]
        ):
            exactly = needs * ONE + parts[0], allocated * ONE + parts[1]
            if sum(exactly) <= left * ONE:
                return None
            needs, allocated = map(whole_gpus, exactly)
        elif needs + allocated <= left:
            return None
        return Shortfall(resource, needs, limit.amount, allocated, inqueue, elastic, limit.set_by, exactly)

    def _user_limits(self, job: Job, asked: Amounts, admitting: bool) -> Iterator[Reason]:
        tree, charges = self.state.queues, self.state.charges
        for key in self.levels.limiting_users(job.queue):
            record, usage = tree.records[key], Usage()
            most = record.user_capability if isinstance(record.user_capability, dict) else {}
            for queue in (
                (each for each in charges.by_namespace if key in tree.path(each)) if tree.children(key) else [key]
            ):
                for namespace in charges.by_namespace.get(queue, ()):
                    usage.add(charges.of_user(queue, namespace, job.user))
            found = (
                self._shortfall(name, asked, usage, Limit(most[name], "capability"), frozenset(most), admitting)
                for name in self._judged(asked, frozenset(most))
                if name in most
            )
            if short := _worst_first(filter(None, found)):
                yield UserLimit(short, key, job.user)


def _worst_first(shortfalls: Iterable[Shortfall]) -> tuple[Shortfall, ...]:
    return tuple(sorted(shortfalls, key=lambda each: (each.needs <= each.limit, scarcest_first(each.resource))))
