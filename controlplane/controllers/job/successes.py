"""Pods that succeeded, as the watch showed them: the object may be gone again before its Job's turn comes."""

import threading
import time
from collections.abc import Iterable

from controlplane.controllers.job.maker import job_of
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, object_key
from scheduler.manifests.names import JOB_RETRY_COUNT
from scheduler.manifests.volcano.batch import Job
from scheduler.workloads.ledger import read_ledger
from scheduler.workloads.slots import slot_of

#: For how long a standby remembers one, in case the leader dies before storing it.
STANDBY_MEMORY_S = 600.0


class Successes:
    """By the key of their Job, until its status has them. Safe for many threads.

    A worker keeps one for as long as it runs, so that it knows what happened while no controller led.
    """

    def __init__(self) -> None:
        #: Each by its name, with when it was noticed.
        self._pods: dict[str, dict[str, tuple[float, Pod]]] = {}
        self._leading_since = 0.0
        self._lock = threading.Lock()

    def notice(self, old: Manifest | None, new: Manifest | None) -> None:
        if not (isinstance(new, Pod) and (owner := job_of(new))):
            return
        job, meta = object_key(new.metadata.namespace, owner.name), new.metadata
        # A pod that is being deleted may exit with 0 on the signal, its work undone.
        if new.status.phase == "Succeeded" and not meta.deletion_timestamp:
            with self._lock:
                self._pods.setdefault(job, {})[meta.name] = time.monotonic(), new
        elif old is None and job in self._pods:
            with self._lock:
                if (held := self._pods.get(job, {}).get(meta.name)) and held[1].metadata.uid != meta.uid:
                    self._drop(job, meta.name)

    def lead(self) -> None:
        """What was noticed until now, another controller may have stored and then restarted."""
        self._leading_since = time.monotonic()

    def heard(self, job: str) -> list[Pod]:
        return [pod for _, pod in self._held(job)]

    def of(self, job: Job) -> list[Pod]:
        held = [
            (at, pod) for at, pod in self._held(job.key) if (owner := job_of(pod)) and owner.uid == job.metadata.uid
        ]
        inherited = [pod for at, pod in held if at < self._leading_since]
        return [pod for at, pod in held if at >= self._leading_since] + (inherited and _not_restarted(job, inherited))

    def forget(self, job: str, pods: Iterable[Pod]) -> None:
        with self._lock:
            for pod in pods:
                if (held := self._pods.get(job, {}).get(pod.metadata.name)) and held[1] is pod:
                    self._drop(job, pod.metadata.name)

    def forget_old(self) -> None:
        """For a standby, which would gather them for ever."""
        oldest = time.monotonic() - STANDBY_MEMORY_S
        with self._lock:
            for job, name in [
                (job, name) for job, pods in self._pods.items() for name in pods if pods[name][0] < oldest
            ]:
                self._drop(job, name)

    def _held(self, job: str) -> list[tuple[float, Pod]]:
        with self._lock:
            return list(self._pods.get(job, {}).values())

    def _drop(self, job: str, name: str) -> None:
        del self._pods[job][name]
        if not self._pods[job]:
            del self._pods[job]


def _not_restarted(job: Job, pods: list[Pod]) -> list[Pod]:
    """A restart either spends a retry, or leaves its pods displaced until their successors run."""
    displaced, retries = read_ledger(job.status).displaced, str(job.status.retry_count)
    return [
        pod
        for pod in pods
        if pod.metadata.annotations.get(JOB_RETRY_COUNT) == retries
        and slot_of(job.metadata.name, pod.metadata.name) not in displaced
    ]
