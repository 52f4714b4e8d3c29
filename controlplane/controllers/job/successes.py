"""Pods that succeeded, as the watch showed them: the object may be gone again before its Job's turn comes."""

import threading
from collections.abc import Iterable

from scheduler.manifests.kubernetes.pod import Pod


class Successes:
    """By the key of their Job, until its status has them. Safe for many threads."""

    def __init__(self) -> None:
        self._pods: dict[str, dict[str, Pod]] = {}
        self._lock = threading.Lock()

    def notice(self, job: str, pod: Pod) -> None:
        # A pod that is being deleted may exit with 0 on the signal, its work undone.
        if pod.status.phase == "Succeeded" and not pod.metadata.deletion_timestamp:
            with self._lock:
                self._pods.setdefault(job, {})[pod.metadata.uid] = pod

    def of(self, job: str) -> list[Pod]:
        with self._lock:
            return list(self._pods.get(job, {}).values())

    def forget(self, job: str, pods: Iterable[Pod]) -> None:
        with self._lock:
            held = self._pods.get(job, {})
            for pod in pods:
                held.pop(pod.metadata.uid, None)
            if not held:
                self._pods.pop(job, None)
