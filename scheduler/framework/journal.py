"""A session's changes to the state, kept so that they can be undone."""

from types import TracebackType
from typing import NamedTuple

from scheduler.manifests.scheduling import Phase
from scheduler.plan import ClaimBinding
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task


class Move(NamedTuple):
    """The task had this status, node and claims. An eviction also says why."""

    task: Task
    status: Status
    node: str
    claims: tuple[ClaimBinding, ...]
    why: tuple[str, str] | None = None


class Standing(NamedTuple):
    """The job had this standing."""

    job: Job
    phase: Phase
    hopeless: bool


class Journal:
    def __init__(self, state: State) -> None:
        self.entries: list[Move | Standing] = []
        self._state = state

    def place(self, task: Task, status: Status, node: str, claims: tuple[ClaimBinding, ...]) -> None:
        self.entries.append(Move(task, task.status, task.node, task.claim_bindings))
        self._state.move(task, status, node, claims)

    def evict(self, task: Task, reason: str, message: str) -> None:
        self.entries.append(Move(task, task.status, task.node, task.claim_bindings, (reason, message)))
        self._state.move(task, Status.LEAVING, task.node)

    def set_phase(self, job: Job, phase: Phase) -> None:
        self._set_standing(job, phase, job.hopeless)

    def set_hopeless(self, job: Job, hopeless: bool) -> None:
        self._set_standing(job, job.phase, hopeless)

    def statement(self) -> "Statement":
        return Statement(self)

    def undo_to(self, mark: int) -> None:
        while len(self.entries) > mark:
            entry = self.entries.pop()
            if isinstance(entry, Move):
                self._state.move(entry.task, entry.status, entry.node, entry.claims)
            else:
                self._state.set_standing(*entry)

    def _set_standing(self, job: Job, phase: Phase, hopeless: bool) -> None:
        if (phase, hopeless) != (job.phase, job.hopeless):
            self.entries.append(Standing(job, job.phase, job.hopeless))
            self._state.set_standing(job, phase, hopeless)


class Statement:
    """Tentative moves. Leaving the `with` block rolls them all back, unless `commit` was called. Statements nest."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._mark = len(journal.entries)
        self._committed = False

    def commit(self) -> None:
        self._committed = True

    def __enter__(self) -> "Statement":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if not self._committed:
            self._journal.undo_to(self._mark)
