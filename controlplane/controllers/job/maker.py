"""Makes a Job's PodGroup and pods."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor

from controlplane.cluster.cache import Store
from controlplane.cluster.port import Conflict, Refused
from controlplane.cluster.workloads import controller_of
from controlplane.controllers.writer import Writer
from scheduler.manifests.codec import plain, to_json
from scheduler.manifests.kinds import JOB, POD, POD_GROUP
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Json, Manifest, OwnerReference, object_key
from scheduler.manifests.volcano.batch import Job, TaskSpec
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.jobs import pod_manifest, pod_name

#: Each task's first pod goes alone, so that a template which is refused costs one call and not one for each replica.
WAVES = (1, 16, 128, 512)
#: After this many writes a Job lets other Jobs have the worker.
WRITES_PER_TURN = 512
#: The fields of a PodGroup that follow the Job after it is made.
_FOLLOWED = ("minMember", "minTaskMember", "minResources", "priorityClassName", "subGroupPolicy")


class PodMaker:
    def __init__(self, writer: Writer, pods: Store[Pod], pool: Executor) -> None:
        self._writer, self._pods, self._pool = writer, pods, pool

    def keep_group(self, job: Job, group: PodGroup | None, wanted: PodGroup) -> str:
        """Returns why the PodGroup was refused, if it was."""
        try:
            if not group:
                self._writer.create(job.key, POD_GROUP, to_json(wanted))
            elif changes := difference(_followed(group), _followed(wanted)):
                self._writer.patch(job.key, group, {"spec": changes})
        except Refused as error:
            return f"Cannot make the Job's PodGroup: {error}"
        return ""

    def make_pods(self, job: Job, missing: list[tuple[TaskSpec, list[int]]]) -> str:
        """Returns the first refusal, if any. A task whose pod is refused holds up no other."""
        refusals: dict[str, str] = {}
        made = start = 0
        for size in WAVES:
            open_tasks = (entry for entry in missing if entry[0].name not in refusals)
            wave = list(_slice(open_tasks, start, size))[: WRITES_PER_TURN - made]
            for (task, _), refusal in zip(
                wave, self._pool.map(lambda pod: self._make_pod(job, *pod), wave), strict=True
            ):
                if refusal:
                    refusals.setdefault(task.name, refusal)
            made, start = made + len(wave), start + size
        return next((refusals[task.name] for task, _ in missing if task.name in refusals), "")

    def _make_pod(self, job: Job, task: TaskSpec, index: int) -> str:
        name = pod_name(job, task, index)
        try:
            self._writer.create(job.key, POD, pod_manifest(job, task, index))
        except Refused as error:
            return f"Cannot make pod {name}: {error}"
        except Conflict:
            other = self._pods.get(object_key(job.metadata.namespace, name))
            if other is None or ((owner := job_of(other)) and owner.uid == job.metadata.uid):
                raise
            return f"Cannot make pod {name}: a pod that is not this Job's has that name; it must go first"
        return ""


def job_of(obj: Manifest) -> OwnerReference | None:
    return controller_of(obj.metadata, JOB)


def _slice(missing: Iterable[tuple[TaskSpec, list[int]]], start: int, size: int) -> Iterator[tuple[TaskSpec, int]]:
    return ((task, index) for task, indexes in missing for index in indexes[start : start + size])


def _followed(group: PodGroup) -> Json:
    return {field: value for field, value in plain(group.spec).items() if field in _FOLLOWED}
