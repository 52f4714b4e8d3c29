"""Sees a batch/v1 Job through an eviction, which must spend none of its `backoffLimit`.

Kubernetes counts a deleted pod as failed only while the pod has its tracking finalizer, and takes that off the pods
that it deletes itself. So does an eviction. A Job that loses all its pods is also suspended until they have stopped, so
that its next run does not start beside them. Both writes leave a mark, from which this controller finishes the work.
"""

import math
import time

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.controllers.controller import COALESCE_S, Controller
from scheduler.job_queueing import names as queueing
from scheduler.job_queueing.built_in import BATCH_JOB as QUEUED_BATCH_JOB
from scheduler.manifests.kinds import BATCH_JOB, POD
from scheduler.manifests.kubernetes.apps import BatchJob
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, Manifest, object_key
from scheduler.manifests.names import EVICTED_AT, SUSPENDED_TO_EVICT
from scheduler.workloads.pods import is_live

TRACKING = "batch.kubernetes.io/job-tracking"
#: A pod that is still there this long after it lost its finalizer was left by a scheduler that died.
ABANDONED_S = 10.0
_BY_JOB = "controllers/batch-job"


def suspension(job: BatchJob, evicted: int) -> Json | None:
    """The patch for a Job that loses so many pods. None if it keeps some, or if its `suspend` is someone else's."""
    meta, spec, owner = job.metadata, job.spec, job.metadata.controller
    left = math.inf if spec.completions is None else spec.completions - job.status.succeeded
    is_managed = (
        queueing.STATE in meta.annotations
        or queueing.KUEUE_QUEUE in meta.labels
        or spec.managed_by not in ("", QUEUED_BATCH_JOB.controller)
        or (owner is not None and owner.kind != "CronJob")
    )
    # The status may not show the newest pods yet.
    if spec.suspend or job.finished or is_managed or evicted < max(job.status.active, min(spec.parallelism, left)):
        return None
    marks = {"resourceVersion": meta.resource_version, "annotations": {SUSPENDED_TO_EVICT: "true"}}
    return {"metadata": marks, "spec": {"suspend": True}}


def resumption(version: str) -> Json:
    marks = {"resourceVersion": version, "annotations": {SUSPENDED_TO_EVICT: None}}
    return {"metadata": marks, "spec": {"suspend": False}}


def untracking(pod: Pod, now: float) -> Json | None:
    """The patch after which its Job does not count the pod's end. None for one that has ended by itself."""
    meta = pod.metadata
    if TRACKING not in meta.finalizers or not is_live(pod):
        return None
    others = [each for each in meta.finalizers if each != TRACKING]
    marks = {EVICTED_AT: str(int(now))}
    return {"metadata": {"resourceVersion": meta.resource_version, "finalizers": others, "annotations": marks}}


class BatchJobController(Controller):
    name = "batch-job"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._jobs: Store[BatchJob] = self.watch(BATCH_JOB, self._job_changed)
        self._pods: Store[Pod] = self.watch(POD, self._pod_changed)
        self._pods.add_index(_BY_JOB, _job_keys)

    def reconcile(self, key: str) -> None:
        now, job = time.time(), self._jobs.get(key)
        pods = [pod for pod in self._pods.lookup(_BY_JOB, key) if not pod.ended]
        for pod in filter(is_live, pods):
            if (since := pod.metadata.annotations.get(EVICTED_AT, "")).isdecimal():
                if (wait := int(since[:12]) + ABANDONED_S - now) > 0:
                    self.work.add(key, min(wait, ABANDONED_S))
                else:
                    self.writer.delete(key, pod)
        if job is None or SUSPENDED_TO_EVICT not in job.metadata.annotations:
            return
        if job.spec.suspend and not job.finished:
            deadlines = [pod.metadata.deletion_timestamp for pod in pods]
            if not (job.has_condition("Suspended") and all(deadlines)):
                return
            # A pod on a dead node never stops.
            if (wait := max((each.timestamp() for each in deadlines if each), default=now) - now) > 0:
                self.work.add(key, wait)
                return
        self.writer.patch(key, job, resumption(job.metadata.resource_version))

    def _job_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if new and SUSPENDED_TO_EVICT in new.metadata.annotations:
            self.work.add(new.key)

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if pod := new or old:
            for key in _job_keys(pod):
                job = self._jobs.get(key)
                if EVICTED_AT in pod.metadata.annotations or (job and SUSPENDED_TO_EVICT in job.metadata.annotations):
                    self.work.add(key, COALESCE_S)


def _job_keys(pod: Manifest) -> list[str]:
    owner = pod.metadata.controller
    is_batch = owner and (owner.api_version, owner.kind) == (BATCH_JOB.api_version, BATCH_JOB.name)
    return [object_key(pod.metadata.namespace, owner.name)] if owner and is_batch else []
