"""A session's changes to the state, kept so that they can be undone."""

from collections.abc import Sequence
from types import TracebackType
from typing import NamedTuple

from scheduler.manifests.scheduling import Phase
from scheduler.plan import Grant
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task


class Move(NamedTuple):
    """Like tasks had this status, these nodes and grants. An eviction also says why."""

    tasks: Sequence[Task]
    status: Status
    nodes: Sequence[str]
    grants: tuple[Grant, ...]
    assumed_at: float | None
    why: tuple[str, str] | None = None


class Standing(NamedTuple):
    """The job had this standing."""

    job: Job
    phase: Phase
    hopeless: bool


class Journal:
    def __init__(self, state: State) -> None:
        self.entries: list[Move | Standing] = []
        #: Rises whenever something is undone.
        self.rollbacks = 0
        self._state = state

    def place(self, tasks: Sequence[Task], status: Status, nodes: Sequence[str], grants: tuple[Grant, ...]) -> None:
        """The tasks are pending, and of one job and shape."""
        self.entries.append(Move(tasks, Status.PENDING, [""] * len(tasks), (), None))
        self._state.move(tasks, status, nodes, grants, None)

    def evict(self, task: Task, reason: str, message: str) -> None:
        """A pod that this session has bound is only unplaced."""
        if task.fresh:
            self.unplace(task, (reason, message))
        else:
            self._note(task, (reason, message))
            self._state.move([task], Status.LEAVING, [task.node], task.grants, None)

    def unplace(self, task: Task, why: tuple[str, str] | None = None) -> None:
        """Takes back a placing of this session."""
        self._note(task, why)
        self._state.move([task], Status.PENDING, [""], (), None)

    def take_back(self, move: Move) -> None:
        """Reverses the move of one task, and leaves later ones in force."""
        self._note(move.tasks[0], None)
        self._state.move(move.tasks, move.status, move.nodes, move.grants, move.assumed_at)

    def set_phase(self, job: Job, phase: Phase) -> None:
        self._set_standing(job, phase, job.hopeless)

    def set_hopeless(self, job: Job, hopeless: bool) -> None:
        self._set_standing(job, job.phase, hopeless)

    def statement(self) -> "Statement":
        return Statement(self)

    def undo_to(self, mark: int) -> None:
        self.rollbacks += len(self.entries) > mark
        while len(self.entries) > mark:
            entry = self.entries.pop()
            if isinstance(entry, Move):
                self._state.move(entry.tasks, entry.status, entry.nodes, entry.grants, entry.assumed_at)
            else:
                self._state.set_standing(*entry)

    def _note(self, task: Task, why: tuple[str, str] | None) -> None:
        self.entries.append(Move([task], task.status, [task.node], task.grants, task.assumed_at, why))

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
