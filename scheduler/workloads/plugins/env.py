"""The `env` plugin."""

from scheduler.manifests.volcano.batch import TaskSpec
from scheduler.workloads.draft import PodDraft, set_variables
from scheduler.workloads.plugins.base import JobPlugin


class Env(JobPlugin):
    """Tells each pod its index in its task."""

    name = "env"

    def change_pod(self, pod: PodDraft, task: TaskSpec, index: int) -> None:
        set_variables(pod.all_containers, {"VK_TASK_INDEX": index, "VC_TASK_INDEX": index})
