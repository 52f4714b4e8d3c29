"""The `tensorflow` plugin."""

from collections.abc import Iterator

import msgspec

from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.batch import TaskSpec
from scheduler.workloads.draft import PodDraft, set_variables
from scheduler.workloads.plugins.base import JobPlugin, container_count
from scheduler.workloads.plugins.hosts import host, hosts_length

_ROLES = ("ps", "worker", "chief", "evaluator")


class Tensorflow(JobPlugin):
    """Describes the cluster, and the pod's place in it, in `TF_CONFIG`."""

    name = "tensorflow"
    defaults = {**{role: role for role in _ROLES}, "port": 2222}
    implies = ("svc",)

    def change_pod(self, pod: PodDraft, task: TaskSpec, index: int) -> None:
        if len(self.job.spec.tasks) == 1 and task.replicas == 1:
            return
        members, port = self._members(), self.flags["port"]
        cluster = {
            role: [f"{host(self.job, member, i)}:{port}" for i in range(member.replicas)]
            for role, member in members.items()
        }
        role = next((role for role, member in members.items() if member.name == task.name), task.name)
        config = {"cluster": cluster, "task": {"type": role, "index": index}}
        set_variables(pod.containers, {"TF_CONFIG": msgspec.json.encode(config).decode()})

    def problems(self) -> Iterator[ManifestError]:
        yield from self.need_ports("port")
        frame = len(f'"":{self.flags["port"]}')
        size = sum(hosts_length(self.job, t, t.replicas) + t.replicas * frame for t in self._members().values())
        copies = max((container_count(task, "containers") for task in self.job.spec.tasks), default=0)
        yield from self.need_room("TF_CONFIG in a pod's containers", size * copies)

    def _members(self) -> dict[str, TaskSpec]:
        """The task of each role that has pods. A task that two flags name takes the first role."""
        members: dict[str, TaskSpec] = {}
        for role in _ROLES:
            if (task := self.task(role)) and task.replicas and task not in members.values():
                members[role] = task
        return members
