"""Carries out `job_plan` for each Volcano Job."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.events import shortened
from controlplane.cluster.port import Cluster, Conflict, Refused
from controlplane.controllers.controller import COALESCE_S, Controller, Retry
from controlplane.controllers.job_plan import ACTIVE_PHASES, INVALID, JobPlan, plan_job, with_reason
from controlplane.controllers.writer import merge_patch
from scheduler.manifests.batch import Job, JobStatus, TaskSpec
from scheduler.manifests.codec import plain, to_json
from scheduler.manifests.core import PriorityClass
from scheduler.manifests.kinds import JOB, POD, POD_GROUP, PRIORITY_CLASS
from scheduler.manifests.meta import Json, Manifest, OwnerReference, Unreadable, object_key
from scheduler.manifests.pod import Pod
from scheduler.manifests.scheduling import PodGroup
from scheduler.workloads.jobs import group_name, pod_manifest, pod_name, with_defaults

PARALLEL_WRITES = 16
#: Each task's first pod goes alone, so that a template which is refused costs one call and not one for each replica.
WAVES = (1, 16, 128, 512)
#: After this many writes a Job lets other Jobs have the worker.
WRITES_PER_TURN = 512
#: The fields of a PodGroup that follow the Job after it is made.
_FOLLOWED = ("minMember", "minTaskMember", "minResources", "priorityClassName")
_BY_JOB = "controllers/job"


class JobController(Controller):
    name = "job"
    workers = 4

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._jobs: Store[Job] = self.watch(JOB, self._job_changed)
        self._groups: Store[PodGroup] = self.watch(POD_GROUP, self._group_changed)
        self._pods: Store[Pod] = self.watch(POD, self._pod_changed)
        self._classes: Store[PriorityClass] = self.watch(PRIORITY_CLASS)
        self._pods.add_index(_BY_JOB, lambda pod: (owner.uid,) if (owner := _job_of(pod)) else ())
        self._pool = ThreadPoolExecutor(PARALLEL_WRITES, thread_name_prefix="job-pods")

    def stop(self) -> None:
        super().stop()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def reconcile(self, key: str) -> None:
        if unreadable := self._jobs.unreadable(key):
            self._report_unreadable(unreadable)
        stored = self._jobs.get(key)
        if stored is None or stored.metadata.deletion_timestamp:
            return
        job = with_defaults(stored)
        group = self._groups.get(object_key(job.metadata.namespace, group_name(job)))
        pods = [pod for pod in self._pods.lookup(_BY_JOB, job.metadata.uid) if _beside(pod, job)]
        priorities = {each.metadata.name: each.value for each in self._classes.all()}
        plan = plan_job(job, group, pods, priorities, datetime.now(UTC))

        if (plan.missing or (plan.group and not group)) and not self._is_active(job):
            raise Retry
        list(self._pool.map(partial(self.writer.delete, key), plan.unwanted[:WRITES_PER_TURN]))
        refusal = self._keep_group(job, group, plan) or self._make_pods(job, plan.missing)
        self._write_status(job, with_reason(plan.status, "FailedCreate", refusal) if refusal else plan.status)
        if refusal:
            raise Retry

    def _is_active(self, job: Job) -> bool:
        """Asks the cluster, since the news that pods were cleaned up may outrun the news that their Job went."""
        live = self.cluster.get(JOB, job.metadata.namespace, job.metadata.name)
        meta = live["metadata"]
        return meta["uid"] == job.metadata.uid and not meta.get("deletionTimestamp") and _phase(live) in ACTIVE_PHASES

    def _keep_group(self, job: Job, group: PodGroup | None, plan: JobPlan) -> str:
        """Returns why the PodGroup was refused, if it was."""
        try:
            if plan.group and not group:
                self.writer.create(job.key, POD_GROUP, to_json(plan.group))
            elif plan.group and group and (changes := merge_patch(_followed(group), _followed(plan.group))):
                self.writer.patch(job.key, group, {"spec": changes})
        except Refused as error:
            return f"Cannot make the Job's PodGroup: {error}"
        return ""

    def _make_pods(self, job: Job, missing: list[tuple[TaskSpec, list[int]]]) -> str:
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
            self.writer.create(job.key, POD, pod_manifest(job, task, index))
        except Refused as error:
            return f"Cannot make pod {name}: {error}"
        except Conflict:
            other = self._pods.get(object_key(job.metadata.namespace, name))
            if other is None or ((owner := _job_of(other)) and owner.uid == job.metadata.uid):
                raise
            return f"Cannot make pod {name}: a pod that is not this Job's has that name; it must go first"
        return ""

    def _write_status(self, job: Job, status: JobStatus) -> None:
        if status == job.status:
            return
        changes = merge_patch(plain(job.status), plain(status))
        self.writer.patch(job.key, job, {"status": changes}, status=True, if_unchanged=True)
        old, new = job.status.state, status.state
        if new.message and new.message != old.message:
            self.writer.event(job, "Warning", new.reason, new.message)
        elif new.phase == "Completed" != old.phase:
            self.writer.event(job, "Normal", "Completed", f"{status.succeeded} of its pods succeeded")

    def _report_unreadable(self, job: Unreadable) -> None:
        live = self.cluster.get(JOB, job.metadata.namespace, job.metadata.name)
        message = shortened(job.error)
        if _phase(live) in ACTIVE_PHASES and _state(live).get("message") != message:
            state = {"phase": _phase(live) or "Pending", "reason": INVALID, "message": message}
            self.writer.patch(job.key, job, {"status": {"state": state}}, status=True, if_unchanged=True)
            self.writer.event(job, "Warning", INVALID, message)

    def _job_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if new:
            self.work.add(new.key, COALESCE_S if old else 0.0)

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        self._wake_owner(new or old, 0.0)

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        # Most changes, binds among them, alter nothing that a Job counts.
        if not (
            isinstance(old, Pod)
            and isinstance(new, Pod)
            and old.status.phase == new.status.phase
            and old.metadata.deletion_timestamp == new.metadata.deletion_timestamp
        ):
            self._wake_owner(new or old, COALESCE_S)

    def _wake_owner(self, obj: Manifest | None, delay: float) -> None:
        if obj and (owner := _job_of(obj)):
            self.work.add(object_key(obj.metadata.namespace, owner.name), delay)


def _job_of(obj: Manifest) -> OwnerReference | None:
    for owner in obj.metadata.owner_references:
        if owner.controller and owner.kind == JOB.name and owner.api_version == JOB.api_version:
            return owner
    return None


def _beside(pod: Pod, job: Job) -> bool:
    """Anyone may write an owner's uid into a pod, but ownership does not cross namespaces."""
    return pod.metadata.namespace == job.metadata.namespace


def _slice(missing: Iterable[tuple[TaskSpec, list[int]]], start: int, size: int) -> Iterator[tuple[TaskSpec, int]]:
    return ((task, index) for task, indexes in missing for index in indexes[start : start + size])


def _followed(group: PodGroup) -> Json:
    return {field: value for field, value in plain(group.spec).items() if field in _FOLLOWED}


def _state(job: Json) -> Json:
    return (job.get("status") or {}).get("state") or {}


def _phase(job: Json) -> str | None:
    return _state(job).get("phase") or None
