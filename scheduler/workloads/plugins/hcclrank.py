"""The `hcclrank` plugin."""

from scheduler.manifests.volcano.batch import TaskSpec
from scheduler.workloads.draft import PodDraft
from scheduler.workloads.plugins.base import JobPlugin

RANK_ANNOTATION = "hccl/rankIndex"


class HcclRank(JobPlugin):
    """Writes each pod's rank where Ascend's collective library looks for it."""

    name = "hcclrank"
    defaults = {"master": "master", "worker": "worker"}
    in_status = False

    def change_pod(self, pod: PodDraft, task: TaskSpec, index: int) -> None:
        annotations = pod.metadata.get("annotations") or {}
        if not annotations.get(RANK_ANNOTATION) and (rank := _given_rank(pod) or self._rank(task, index)):
            pod.metadata["annotations"] = {**annotations, RANK_ANNOTATION: rank}

    def _rank(self, task: TaskSpec, index: int) -> str:
        if task.name == self.flags["master"]:
            return str(index)
        master = self.task("master")
        return str(index + (master.replicas if master else 0)) if task.name == self.flags["worker"] else ""


def _given_rank(pod: PodDraft) -> str:
    variables = (variable for container in pod.containers for variable in container.get("env") or ())
    return next((variable.get("value") or "" for variable in variables if variable.get("name") == "RANK"), "")
