"""Which pods have taken or given up room since the extender was last told."""

from typing import NamedTuple

from scheduler.framework.journal import Journal, Move
from scheduler.state.tasks import Status, Task


class SeenMove(NamedTuple):
    task: Task
    node: str
    allocated: bool


class Moves:
    """A trial that is rolled back before anybody looks is never seen."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        #: For each pod that the session has moved, where it was last seen to hold room, or "".
        self._seen: dict[Task, str] = {}
        self._position = self._rollbacks = 0

    def news(self) -> list[SeenMove]:
        """Room that was given up comes first."""
        journal = self._journal
        undone = self._rollbacks != journal.rollbacks
        suspects = dict.fromkeys(self._seen if undone else ())
        for entry in journal.entries[0 if undone else self._position :]:
            if isinstance(entry, Move):
                for task, node in zip(entry.tasks, entry.nodes, strict=True):
                    self._seen.setdefault(task, _held(entry.status, node))
                    suspects[task] = None
        self._position, self._rollbacks = len(journal.entries), journal.rollbacks
        changes = []
        for task in suspects:
            before, self._seen[task] = self._seen[task], _held(task.status, task.node)
            if before != self._seen[task]:
                changes += [SeenMove(task, before, False), SeenMove(task, self._seen[task], True)]
        return sorted((each for each in changes if each.node), key=lambda each: each.allocated)


def _held(status: Status, node: str) -> str:
    return node if status in (Status.BOUND, Status.PIPELINED) else ""
