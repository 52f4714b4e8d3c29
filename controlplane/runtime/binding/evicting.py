"""The engine frees a victim's quota when it decides. Nobody is bound on that quota until the eviction has landed."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from scheduler.manifests.amounts import Amounts, add_to
from scheduler.manifests.meta import object_key
from scheduler.plan.plan import Binding, Eviction
from scheduler.state.cluster import State


class _Debt(NamedTuple):
    queue: str
    request: Amounts


class EvictionsInDoubt:
    """`landed` is for any thread, and the rest for whoever holds the session lock."""

    def __init__(self) -> None:
        #: By the victim's uid.
        self._debts: dict[str, _Debt] = {}
        self._landed: deque[str] = deque()
        #: By job, so that a gang goes whole.
        self._held: dict[str, list[Binding]] = {}

    def expect(self, state: State, evictions: Iterable[Eviction], bindings: Iterable[Binding]) -> None:
        for each in evictions:
            if (task := state.tasks.get(object_key(each.namespace, each.name))) and each.job in state.jobs:
                self._debts[each.uid] = _Debt(state.jobs[each.job].queue, task.shape.request)
        for binding in bindings:
            self._held.setdefault(binding.job, []).append(binding)

    def landed(self, uid: str) -> bool:
        """Returns whether any binding may be waiting for it."""
        self._landed.append(uid)
        return bool(self._held)

    def take_free(self, state: State) -> list[Binding]:
        """The bindings that are within every limit even if no eviction in doubt ever lands."""
        while self._landed:
            self._debts.pop(self._landed.popleft(), None)
        owed = self._owed(state) if self._held else {}
        return self._take([job for job in self._held if not (owed and self._overdraws(state, job, owed))])

    def take_void(self, state: State, eviction: Eviction) -> list[Binding]:
        """The engine is about to forget an eviction that failed, and must forget these with it."""
        if not (debt := self._debts.get(eviction.uid)):
            return []
        path = state.queues.path(debt.queue)
        owed = {queue: amounts for queue, amounts in self._owed(state).items() if queue in path}
        del self._debts[eviction.uid]
        return self._take([job for job in self._held if self._overdraws(state, job, owed)])

    def _take(self, jobs: list[str]) -> list[Binding]:
        return [binding for job in jobs for binding in self._held.pop(job)]

    def _owed(self, state: State) -> dict[str, Amounts]:
        owed: dict[str, Amounts] = {}
        for debt in self._debts.values():
            for queue in state.queues.path(debt.queue):
                add_to(owed.setdefault(queue, {}), debt.request)
        return owed

    def _overdraws(self, state: State, key: str, owed: dict[str, Amounts]) -> bool:
        job, queues = state.jobs.get(key), state.queues
        return job is not None and any(
            name in job.allocated and queues.total(queue).allocated.get(name, 0) + amount > limit
            for queue in queues.path(job.queue)
            if queue in owed and queue in queues.records
            for name, amount in owed[queue].items()
            if (limit := queues.records[queue].capability.get(name)) is not None
        )
