"""Runs the sandbox's batch/v1 Jobs, as kube-controller-manager would. A Job's pods are named by their number."""

import time
from collections import Counter

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.controllers.controller import Controller
from scheduler.job_queueing.job_kinds import count_at, dig
from scheduler.job_queueing.writes import owned_by
from scheduler.manifests.kinds import BATCH_JOB, POD
from scheduler.manifests.kubernetes.apps import BatchJob
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Json, Manifest, object_key
from scheduler.workloads.inheritance import user_of, with_user

DEFAULT_BACKOFF_LIMIT = 6
#: Pods made for one Job before the others have a turn.
BATCH = 100

_BY_OWNER = "sandbox/batch-job"


class SandboxJobController(Controller):
    name = "sandbox-job"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._jobs: Store[BatchJob] = self.watch(BATCH_JOB, self._job_changed)
        self._pods: Store[Pod] = self.watch(POD, self._pod_changed)
        self._pods.add_index(_BY_OWNER, lambda pod: [owner.uid for owner in pod.metadata.owner_references])

    def reconcile(self, key: str) -> None:
        if not (job := self._jobs.get(key)) or job.finished or job.metadata.deletion_timestamp:
            return
        live = self.cluster.get(BATCH_JOB, job.metadata.namespace, job.metadata.name)
        pods = self._pods.lookup(_BY_OWNER, job.metadata.uid)
        active = [pod for pod in pods if not (pod.ended or pod.metadata.deletion_timestamp)]
        phases = Counter(pod.status.phase for pod in pods if not pod.metadata.deletion_timestamp)
        wanted, done = 0 if dig(live, "spec.suspend") else job.spec.parallelism, phases["Succeeded"]
        if (completions := dig(live, "spec.completions")) is not None:
            wanted, complete = min(wanted, completions - done), done >= completions
        else:
            wanted, complete = min(wanted, len(active)) if done else wanted, bool(done and not active)
        failed = phases["Failed"] > count_at(live, "spec.backoffLimit", DEFAULT_BACKOFF_LIMIT)
        if (deadline := count_at(live, "spec.activeDeadlineSeconds", 0)) and not (complete or job.spec.suspend):
            if (left := job.metadata.created + deadline - time.time()) > 0:
                self.work.add(key, left)
            failed = failed or left <= 0
        wanted = 0 if complete or failed else wanted
        for pod in active[wanted:]:
            self.writer.delete(key, pod)
        taken, number = {pod.metadata.name for pod in pods}, 0
        for _ in range(min(wanted - len(active), BATCH)):
            while (name := f"{job.metadata.name}-{job.metadata.uid[:5]}-{number}") in taken:
                number += 1
            taken.add(name)
            self.writer.create(key, POD, _pod(job, name, dig(live, "spec.template", {})))
        status: Json = {
            "active": len(active),
            "ready": phases["Running"],
            "succeeded": done,
            "failed": phases["Failed"],
        }
        if complete or failed:
            status["conditions"] = [{"type": "Failed" if failed else "Complete", "status": "True"}]
        elif job.spec.suspend and not active:
            status["conditions"] = [{"type": "Suspended", "status": "True"}]
        if changes := difference(live.get("status", {}), status):
            self.writer.patch(key, job, {"status": changes}, status=True)

    def _job_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if new:
            self.work.add(new.key)

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        pod = new or old
        if pod and (owner := pod.metadata.controller) and owner.api_version == BATCH_JOB.api_version:
            self.work.add(object_key(pod.metadata.namespace, owner.name))


def _pod(job: BatchJob, name: str, template: Json) -> Json:
    owners = owned_by(BATCH_JOB.api_version, BATCH_JOB.name, job.metadata)
    identity = {"name": name, "namespace": job.metadata.namespace, "ownerReferences": owners}
    annotations = with_user(dig(template, "metadata.annotations", {}), user_of(job.metadata))
    return {
        "metadata": dig(template, "metadata", {}) | identity | {"annotations": annotations},
        "spec": dig(template, "spec", {}),
    }
