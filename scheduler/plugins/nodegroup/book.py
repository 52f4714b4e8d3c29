"""What each queue holds in each node group, for the queues that have been asked about."""

from typing import TYPE_CHECKING

from scheduler.manifests.amounts import Amounts, add_to
from scheduler.state.books import Book
from scheduler.state.tasks import DELETED, Task

if TYPE_CHECKING:
    from scheduler.state.cluster import State

NODE_GROUP = "volcano.sh/nodegroup-name"
LIMITS = "volcano.sh/nodegroup-resource-limits"


class NodeGroupBook(Book):
    def __init__(self, state: "State") -> None:
        super().__init__(state)
        self._held: dict[str, dict[str, Amounts]] = {}
        self._made_for = (0, 0)

    def held_by(self, queue: str) -> dict[str, Amounts]:
        """By group. Summed when it is first asked for, and from then on kept by events."""
        holders = self.state.charges.holders
        if self._made_for != (version := (self.state.nodes.layout_epoch, self.state.requeues)):
            self._held, self._made_for = {}, version
        if queue not in self._held:
            self._held[queue], self.follows_every_pod = {}, True
            for task in (task for job in holders.get(queue, {}).values() for task in job.placed_tasks()):
                self.count(task, 0, 1)
        return self._held[queue]

    def count(self, task: Task, column: int, sign: int) -> None:
        held = self._held.get(self.state.jobs[task.job].queue) if task.job else None
        node = self.state.nodes.records[task.node].manifest
        if held is not None and node and task.status not in DELETED:
            add_to(held.setdefault(node.metadata.labels.get(NODE_GROUP, ""), {}), task.shape.request, sign)
