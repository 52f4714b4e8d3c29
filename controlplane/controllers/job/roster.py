"""A Job's pods, each in its place."""

from collections import Counter
from collections.abc import Collection, Sequence

from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.names import JOB_VERSION
from scheduler.manifests.volcano.batch import Job
from scheduler.workloads.dependencies import is_ready
from scheduler.workloads.jobs import pod_name
from scheduler.workloads.slots import Slot, slot_of


class Roster:
    """`job` has its defaults, and `pods` are those that it owns.

    Pods that are known to have succeeded come as the slots that its ledger has, and as those `lately` seen to.
    """

    def __init__(self, job: Job, pods: Sequence[Pod], succeeded: Collection[Slot], lately: Sequence[Pod]) -> None:
        self.job, self.pods = job, pods
        self.tasks = {task.name: task for task in job.spec.tasks}
        self.placed: dict[Slot, Pod] = {}
        #: The pods that the Job has no place for, as after scaling down.
        self.surplus: list[Pod] = []
        for pod in pods:
            if slot := self._slot(pod):
                self.placed[slot] = pod
            else:
                self.surplus.append(pod)
        # A pod that is being deleted may pass through Failed or Succeeded, which says nothing about its work.
        self.staying = {slot: pod for slot, pod in self.placed.items() if not pod.metadata.deletion_timestamp}
        for pod in filter(self.is_current, lately):
            if slot := self._slot(pod):
                self.staying.setdefault(slot, pod)
        #: The pods that succeeded, and are only remembered.
        self.remembered = frozenset(slot for slot in succeeded if self.has(slot) and slot not in self.staying)
        self.succeeded = self.remembered | {
            slot for slot, pod in self.staying.items() if pod.status.phase == "Succeeded"
        }
        #: Those of them that the scheduler cannot count.
        self.gone = self.succeeded.difference(self.placed)

    def _slot(self, pod: Pod) -> Slot | None:
        slot = slot_of(self.job.metadata.name, pod.metadata.name)
        return slot if slot and self.has(slot) else None

    def has(self, slot: Slot) -> bool:
        return slot.task in self.tasks and 0 <= slot.number < self.tasks[slot.task].replicas

    def name(self, slot: Slot) -> str:
        return pod_name(self.job, self.tasks[slot.task], slot.number)

    def is_current(self, pod: Pod) -> bool:
        """Whether it was made since the Job last stopped or restarted as a whole."""
        version = pod.metadata.annotations.get(JOB_VERSION, "")
        return not (version.isdecimal() and int(version[:10]) < self.job.status.version)

    def ready(self) -> Counter[str]:
        ready = (slot for slot, pod in self.staying.items() if is_ready(pod))
        return Counter(slot.task for slot in (*ready, *self.remembered))

    def slots(self) -> frozenset[Slot]:
        return frozenset(Slot(name, number) for name, task in self.tasks.items() for number in range(task.replicas))

    def absent(self, task: str) -> list[int]:
        """The indexes that need a pod."""
        numbers = range(self.tasks[task].replicas)
        return [each for each in numbers if (task, each) not in self.placed and (task, each) not in self.succeeded]

    def has_node(self, slot: Slot) -> bool:
        """Whether its pod has got one, now or before it ended."""
        pod = self.staying.get(slot)
        return bool(pod.spec.node_name or pod.status.phase != "Pending") if pod else slot in self.remembered
