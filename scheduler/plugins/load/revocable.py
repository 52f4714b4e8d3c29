"""Which pods may use nodes that are only lent."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from scheduler.manifests.annotations import is_true
from scheduler.manifests.kubernetes.pod import PodSpec, PodStatus
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import PREEMPTABLE, REVOCABLE_ZONE
from scheduler.state.books import Book

if TYPE_CHECKING:
    from scheduler.state.cluster import State
    from scheduler.state.tasks import Task


class RevocableBook(Book):
    """Knows where the revocable pods are."""

    def __init__(self, state: "State") -> None:
        super().__init__(state)
        #: By column.
        self.pods: dict[int, set[Task]] = {}

    @staticmethod
    def identity(meta: ObjectMeta, spec: PodSpec, status: PodStatus | None) -> bool:
        given = meta.annotations
        if REVOCABLE_ZONE in given:
            return given[REVOCABLE_ZONE] == "*"
        return PREEMPTABLE in given and is_true(given[PREEMPTABLE])

    @staticmethod
    def wants(meta: ObjectMeta, spec: PodSpec, status: PodStatus | None) -> Hashable | None:
        return RevocableBook.identity(meta, spec, status) or None

    def count(self, task: "Task", column: int, sign: int) -> None:
        tasks = self.pods.setdefault(column, set())
        (tasks.add if sign > 0 else tasks.discard)(task)
        if not tasks:
            del self.pods[column]
