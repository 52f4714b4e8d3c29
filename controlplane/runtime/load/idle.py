"""Tells a job that has left all its GPUs idle for its queue's timeout. The mark on its PodGroup is for the engine."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from controlplane.cluster.cache import Cache
from controlplane.cluster.events import EventRecorder
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound
from controlplane.cluster.scope import current_scope
from controlplane.cluster.workloads import controller_of
from controlplane.http.outbound import ExchangeFailed
from controlplane.runtime.load.gpus import peaks_by_pod
from controlplane.runtime.load.poller import GPUS_EVERY_S
from scheduler.framework.metrics_source import PROMETHEUS, MetricsSource
from scheduler.framework.setup import Config
from scheduler.manifests import kinds, names
from scheduler.manifests.amounts import is_gpu
from scheduler.manifests.duration import short_duration
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, object_key
from scheduler.manifests.time.attempts import moment_in, whole_seconds
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.queues.directory import Directory
from scheduler.queues.time_limits import policy_in
from scheduler.state.readings import IDLE_PERCENT
from scheduler.workloads.pods import holds_room, placed_at

log = logging.getLogger(__name__)


class IdleWatch:
    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        self._cluster, self._cache = cluster, cache
        self._events = EventRecorder(cluster, names.SCHEDULER_NAME)
        #: By uid and the monotonic clock, since when a marked group has had no pods.
        self._evicted: dict[str, float] = {}

    def run(self, config: Callable[[], Config], over: threading.Event) -> None:
        while not over.is_set():
            source = config().metrics
            try:
                self.look(source if source and source.type == PROMETHEUS else None, time.time())
            except Exception as error:
                log.warning("Cannot look for idle jobs: %s", error, exc_info=not isinstance(error, ClusterError))
            over.wait(GPUS_EVERY_S)

    def look(self, source: MetricsSource | None, now: float) -> None:
        """A job whose use cannot be read is not idle. Raises ClusterError."""
        queues = [*self._cache.store(kinds.QUEUE).all(), *self._cache.store(kinds.NAMESPACE_QUEUE).all()]
        directory = Directory({each.key: each for each in queues}, current_scope().default_queue)
        timeouts = {key: each for key in directory.all if source and (each := policy_in(directory, key).idle_timeout)}
        watched = [
            (group, timeouts.get(directory.tenancy.queue_for(group.metadata.namespace, group.spec.queue), 0.0))
            for group in self._cache.store(kinds.POD_GROUP).all()
            if timeouts or names.RUNTIME_IDLE in group.metadata.annotations
        ]
        holding: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in filter(holds_room, self._cache.store(kinds.POD).all()) if timeouts else ():
            holding[object_key(pod.metadata.namespace, pod.metadata.annotations.get(names.GROUP_NAME, ""))].append(pod)
        peaks: dict[float, dict[str, float]] = {}
        with suppress(ExchangeFailed):  # The poller reports that.
            for timeout in {timeout for group, timeout in watched if timeout and group.key in holding}:
                assert source
                peaks[timeout] = peaks_by_pod(source, self._cache.store(kinds.POD).get, whole_seconds(timeout))
        before, self._evicted = self._evicted, {}
        for group, timeout in watched:
            told, pods = moment_in(group.metadata, names.RUNTIME_IDLE), holding.get(group.key, [])
            if told and not pods:
                since = self._evicted[group.metadata.uid] = before.get(group.metadata.uid, time.monotonic())
                is_idle = time.monotonic() - since < timeout
            else:
                is_idle = _is_idle(pods, peaks.get(timeout, {}), now - timeout)
            with suppress(NotFound, Conflict):
                if is_idle and told < max(map(placed_at, pods), default=0):
                    self._mark(group, str(int(now)))
                    self._tell(group, timeout)
                elif not is_idle and names.RUNTIME_IDLE in group.metadata.annotations:
                    self._mark(group, None)

    def _mark(self, group: PodGroup, value: str | None) -> None:
        meta = group.metadata
        merge = {"metadata": {"uid": meta.uid, "annotations": {names.RUNTIME_IDLE: value}}}
        self._cluster.patch(kinds.POD_GROUP, meta.namespace, meta.name, merge)

    def _tell(self, group: PodGroup, timeout: float) -> None:
        subject: Manifest = group
        if owner := controller_of(group.metadata, kinds.JOB):
            subject = self._cache.store(kinds.JOB).get(object_key(group.metadata.namespace, owner.name)) or group
        message = (
            f"Its GPUs have been idle for {short_duration(timeout)}. "
            "Until it uses them, it is the first to be evicted for any job that needs its room."
        )
        self._events.record(subject, "Warning", "IdleGpus", message)


def _is_idle(pods: Sequence[Pod], peaks: dict[str, float], since: float) -> bool:
    """Every pod has been there throughout, and every one with a GPU has been measured."""
    measured = [peaks[pod.key] for pod in pods if pod.key in peaks]
    return (
        bool(measured)
        and max(measured) < IDLE_PERCENT
        and all(placed_at(pod) <= since and (pod.key in peaks or not _asks_for_gpus(pod)) for pod in pods)
    )


def _asks_for_gpus(pod: Pod) -> bool:
    return bool(pod.spec.resource_claims) or any(
        is_gpu(name) for each in pod.spec.containers for name in each.resources.limits
    )
