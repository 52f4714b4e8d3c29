"""Sees a batch/v1 Job through an eviction, which must spend none of its `backoffLimit`.

Kubernetes counts a deleted pod as failed only while the pod has its tracking finalizer, and takes that off the pods
that it deletes itself. So does an eviction. That leaves a mark, from which this controller finishes the work.
The Job itself is never written to: a `suspend` of Pumice's could not be told from one that its owner adds meanwhile.
"""

import time

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.cluster.workloads import controller_of
from controlplane.controllers.controller import Controller
from scheduler.manifests.annotations import count_in
from scheduler.manifests.kinds import BATCH_JOB, POD
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, Manifest
from scheduler.manifests.names import EVICTED_AT
from scheduler.workloads.pods import is_live

TRACKING = "batch.kubernetes.io/job-tracking"
#: A pod that is still there this long after it lost its finalizer was left by a scheduler that died.
ABANDONED_S = 10.0


def untracking(pod: Pod, now: float) -> Json | None:
    """The patch after which its Job does not count the pod's end. None for one that has ended by itself."""
    meta = pod.metadata
    if TRACKING not in meta.finalizers or not is_live(pod):
        return None
    others = [each for each in meta.finalizers if each != TRACKING]
    marks = {EVICTED_AT: str(int(now))}
    return {"metadata": {"resourceVersion": meta.resource_version, "finalizers": others, "annotations": marks}}


class BatchJobController(Controller):
    """Its keys are those of pods."""

    name = "batch-job"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._pods: Store[Pod] = self.watch(POD, self._pod_changed)

    def reconcile(self, key: str) -> None:
        pod = self._pods.get(key)
        if pod and is_live(pod) and (since := _untracked_at(pod)) is not None:
            if (wait := since + ABANDONED_S - time.time()) > 0:
                self.work.add(key, min(wait, ABANDONED_S))
            else:
                self.writer.delete(key, pod)

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if new and EVICTED_AT in new.metadata.annotations:
            self.work.add(new.key)


def _untracked_at(pod: Pod) -> int | None:
    since = count_in(pod.metadata.annotations.get(EVICTED_AT, ""), digits=12)
    return since if controller_of(pod.metadata, BATCH_JOB) else None
