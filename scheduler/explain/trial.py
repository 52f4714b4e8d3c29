"""A state that can be put back as it was, at the cost of what was changed."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from copy import copy

from scheduler.engine.all_reasons import Audience
from scheduler.manifests import kinds
from scheduler.manifests.meta import Manifest
from scheduler.manifests.scope import USUAL_SCOPE, Scope
from scheduler.manifests.volcano.scheduling import Phase
from scheduler.plan.plan import Grant, Plan
from scheduler.plugins.books import BOOKS
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.sums import Touched
from scheduler.state.tasks import Status, Task

Address = tuple[kinds.Kind, str]


def address_of(obj: Manifest) -> Address:
    return kinds.kind_of(obj), obj.key


class TrialState(State, Audience):
    def __init__(self, scope: Scope = USUAL_SCOPE) -> None:
        super().__init__(BOOKS, scope)
        self._held: dict[Address, Manifest] = {}
        #: Within a trial, what each changed address held before it.
        self._before: dict[Address, Manifest | None] | None = None
        self._hopeless: set[Job] = set()
        #: The keys of the only waiting jobs that sessions look at, or None for all.
        self.focus: Container[str] | None = None
        #: The keys of waiting jobs that count as out of the line.
        self.absent: Container[str] = ()
        #: How many waiting jobs have been looked at in all: a measure of work that needs no clock.
        self.effort = 0

    def waiting_jobs(self) -> list[Job]:
        focus, kept = self.focus, self.kept
        jobs = [job for job in super().waiting_jobs() if focus is None or job.key in focus or job.key in kept]
        return [job for job in jobs if job.key not in self.absent] if self.absent else jobs

    def every_waiting_job(self) -> list[Job]:
        return super().waiting_jobs()

    def put(self, obj: Manifest) -> None:
        self._note(address := address_of(obj))
        super().put(obj)
        self._held[address] = obj

    def drop(self, obj: Manifest) -> None:
        self._note(address := address_of(obj))
        super().drop(obj)
        self._held.pop(address, None)

    def assume_move(
        self, tasks: Sequence[Task], status: Status, nodes: Sequence[str], grants: tuple[Grant, ...], now: float
    ) -> None:
        for task in tasks:
            self._note((kinds.POD, task.key))
        super().assume_move(tasks, status, nodes, grants, now)

    def set_standing(self, job: Job, phase: Phase, hopeless: bool) -> None:
        (self._hopeless.add if hopeless else self._hopeless.discard)(job)
        super().set_standing(job, phase, hopeless)

    def note_nominations(self, plan: Plan) -> None:
        for each in plan.nominations:
            self._note((kinds.POD, f"{each.namespace}/{each.name}"))

    @contextmanager
    def trial(self) -> Iterator[None]:
        assert self._before is None
        kept, ledger, self.ledger, self._before = self.kept, self.ledger, copy(self.ledger), {}
        try:
            yield
        finally:
            before, self._before, self.ledger = self._before, None, ledger
            self.focus, self.listeners, self.absent = None, None, ()
            for address, old in before.items():
                # What the state has assumed of a pod or a group would outlast a mere update.
                if (current := self._held.get(address)) and (not old or address[0] in (kinds.POD, kinds.POD_GROUP)):
                    self.drop(current)
                if old:
                    self.put(old)
            for job in list(self._hopeless):
                if self.jobs.get(job.key) is job:
                    self.set_standing(job, job.phase, False)
            self._hopeless.clear()
            self.keep(kept)
            self.touched = Touched()

    def _note(self, address: Address) -> None:
        if self._before is not None and address not in self._before:
            self._before[address] = self._held.get(address)
