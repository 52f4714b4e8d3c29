"""A Job's pods, each in its place."""

from collections import Counter
from collections.abc import Sequence

from controlplane.controllers.job.ledger import Slot
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.names import JOB_VERSION
from scheduler.manifests.volcano.batch import Job
from scheduler.workloads.dependencies import is_ready
from scheduler.workloads.jobs import pod_name


class Roster:
    """`job` has its defaults, and `pods` are those that it owns."""

    def __init__(self, job: Job, pods: Sequence[Pod]) -> None:
        self.job, self.pods = job, pods
        self.tasks = {task.name: task for task in job.spec.tasks}
        self.placed: dict[Slot, Pod] = {}
        #: The pods that the Job has no place for, as after scaling down.
        self.surplus: list[Pod] = []
        for pod in pods:
            task, _, number = pod.metadata.name.removeprefix(f"{job.metadata.name}-").rpartition("-")
            slot = Slot(task, int(number) if number.isdecimal() else -1)
            if self.has(slot) and self.name(slot) == pod.metadata.name:
                self.placed[slot] = pod
            else:
                self.surplus.append(pod)
        # A pod that is being deleted may pass through Failed or Succeeded, which says nothing about its work.
        self.staying = {slot: pod for slot, pod in self.placed.items() if not pod.metadata.deletion_timestamp}

    def has(self, slot: Slot) -> bool:
        return slot.task in self.tasks and 0 <= slot.number < self.tasks[slot.task].replicas

    def name(self, slot: Slot) -> str:
        return pod_name(self.job, self.tasks[slot.task], slot.number)

    def is_current(self, pod: Pod) -> bool:
        """Whether it was made since the Job last stopped or restarted as a whole."""
        version = pod.metadata.annotations.get(JOB_VERSION, "")
        return not (version.isdecimal() and int(version[:10]) < self.job.status.version)

    def ready(self) -> Counter[str]:
        return Counter(slot.task for slot, pod in self.staying.items() if is_ready(pod))

    def absent(self, task: str) -> list[int]:
        return [number for number in range(self.tasks[task].replicas) if (task, number) not in self.placed]
