"""What the cluster records of drains: on heroes' PodGroups, and on nodes."""

from typing import NamedTuple

from scheduler.manifests import names
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.plan.plan import DrainStep, Mark
from scheduler.state.drains.record import DrainRecord

#: A record that was decided and has not shown up by then is given up for the stored one.
UNSEEN_SECONDS = 30.0
NO_RECORD = DrainRecord()


class _Unseen(NamedTuple):
    record: DrainRecord
    #: The command that it carries out.
    command: str
    until: float


class DrainBook:
    def __init__(self) -> None:
        #: By node, its taint's value and its owner's annotation, if it has either.
        self.marks: dict[str, Mark] = {}
        self._stored: dict[str, DrainRecord] = {}
        self._unseen: dict[str, _Unseen] = {}

    def recorded(self) -> list[str]:
        """The keys of the jobs that have a record."""
        return sorted(self._stored.keys() | self._unseen.keys())

    def record(self, key: str, now: float) -> DrainRecord:
        """As last decided."""
        return self._unseen[key].record if self.unseen_until(key, now) else self._stored.get(key, NO_RECORD)

    def unseen_until(self, key: str, now: float) -> float | None:
        unseen = self._unseen.get(key)
        return unseen.until if unseen and now < unseen.until else None

    def put_group(self, group: PodGroup) -> None:
        key, annotations = group.key, group.metadata.annotations
        record = DrainRecord.read(annotations) if annotations else NO_RECORD
        self._stored.pop(key, None)
        if record != NO_RECORD:
            self._stored[key] = record
        if unseen := self._unseen.get(key):
            is_done = not unseen.command or record.command != unseen.command
            if is_done and record._replace(command="") == unseen.record:
                del self._unseen[key]

    def drop_group(self, key: str) -> None:
        self._stored.pop(key, None)
        self._unseen.pop(key, None)

    def assume(self, step: DrainStep, now: float) -> None:
        key = step.job
        record = DrainRecord.read({name: value for name, value in step.annotations if value})
        self._unseen[key] = _Unseen(record, self._stored.get(key, NO_RECORD).command, now + UNSEEN_SECONDS)

    def forget(self, step: DrainStep) -> None:
        self._unseen.pop(step.job, None)

    def put_node(self, node: Node) -> bool:
        """Returns whether its marks have changed."""
        if not (self.marks or node.spec.taints or names.DRAIN_OWNER in node.metadata.annotations):
            return False
        queue = next((each.value or "?" for each in node.spec.taints if each.key == names.DRAIN_TAINT), "")
        owner = node.metadata.annotations.get(names.DRAIN_OWNER, "")
        old = self.marks.pop(node.key, None)
        if queue or owner:
            self.marks[node.key] = Mark(node.key, queue, owner)
        return old != self.marks.get(node.key)
