"""A session's changes to the state, kept so that they can be undone."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from types import TracebackType
from typing import NamedTuple

from scheduler.manifests.volcano.scheduling import Phase
from scheduler.plan.plan import Grant
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task

_PENDING, _LEAVING = Status.PENDING, Status.LEAVING
#: Pods for which this is equal can move together.
_LIKENESS = attrgetter("job", "shape", "status", "grants")
_FRESH_AND_LIKENESS = attrgetter("fresh", "job", "shape", "status", "grants")


class Move(NamedTuple):
    """Like tasks had this status, these nodes and grants. An eviction also says why."""

    tasks: Sequence[Task]
    status: Status
    nodes: Sequence[str]
    grants: tuple[Grant, ...]
    assumed_at: float | None
    why: tuple[str, str] | None = None


class PhaseChange(NamedTuple):
    """The job had this standing."""

    job: Job
    phase: Phase
    hopeless: bool


class Journal:
    def __init__(self, state: State) -> None:
        self.entries: list[Move | PhaseChange] = []
        #: Rises whenever something is undone.
        self.rollbacks = 0
        self._state = state

    @property
    def moves(self) -> int:
        """How many entries there are up to the last one that moves pods."""
        count = len(self.entries)
        while count and not isinstance(self.entries[count - 1], Move):
            count -= 1
        return count

    def place(self, tasks: Sequence[Task], status: Status, nodes: Sequence[str], grants: tuple[Grant, ...]) -> None:
        """The tasks are pending, and of one job and shape."""
        self.entries.append(Move(tasks, Status.PENDING, [""] * len(tasks), (), None))
        self._state.move(tasks, status, nodes, grants, None)

    def evict(self, task: Task, reason: str, message: str) -> None:
        """A pod that this session has bound is only unplaced."""
        self.evict_all([task], reason, message)

    def evict_all(self, tasks: Sequence[Task], reason: str, message: str) -> None:
        """As `evict` for each, with an entry for each, but like pods move together."""
        for (fresh, *_), like in groupby(tasks, _FRESH_AND_LIKENESS):
            self._take_off(list(like), _PENDING if fresh else _LEAVING, (reason, message))

    def unplace_all(self, tasks: Sequence[Task]) -> None:
        for _, like in groupby(tasks, _LIKENESS):
            self._take_off(list(like), Status.PENDING, None)

    def unplace(self, task: Task) -> None:
        """Takes back a placing of this session."""
        self._take_off([task], Status.PENDING, None)

    def give_up_on(self, task: Task) -> None:
        """The pod is being deleted, and is not to be waited for."""
        self._note(task, None)
        self._state.move([task], Status.STUCK, [task.node], task.grants, task.assumed_at)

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
                self._undo(entry, mark)
            else:
                self._state.set_standing(*entry)

    def _take_off(self, tasks: Sequence[Task], status: Status, why: tuple[str, str] | None) -> None:
        for task in tasks:
            self._note(task, why)
        if status is _LEAVING:
            self._state.move(tasks, status, [task.node for task in tasks], tasks[0].grants, None)
        else:
            self._state.move(tasks, status, [""] * len(tasks), (), None)

    def _undo(self, move: Move, mark: int) -> None:
        """Moves of like pods that were noted one by one just before it are undone with it."""
        entries, first = self.entries, move.tasks[0]
        if len(move.tasks) > 1:
            self._state.move(move.tasks, move.status, move.nodes, move.grants, move.assumed_at)
            return
        nodes, was, now = {first: move.nodes[0]}, (move.status, move.grants, move.assumed_at), _LIKENESS(first)
        while len(entries) > mark and isinstance(last := entries[-1], Move) and len(last.tasks) == 1:
            task = last.tasks[0]
            if _LIKENESS(task) != now or task in nodes or (last.status, last.grants, last.assumed_at) != was:
                break
            nodes[task] = last.nodes[0]
            entries.pop()
        self._state.move(list(nodes), move.status, list(nodes.values()), move.grants, move.assumed_at)

    def _note(self, task: Task, why: tuple[str, str] | None) -> None:
        self.entries.append(Move([task], task.status, [task.node], task.grants, task.assumed_at, why))

    def _set_standing(self, job: Job, phase: Phase, hopeless: bool) -> None:
        if (phase, hopeless) != (job.phase, job.hopeless):
            self.entries.append(PhaseChange(job, job.phase, job.hopeless))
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
