"""Times each PodGroup's attempt, warns its owner, and ends it. It runs whatever the scheduler's config says."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from msgspec.structs import replace

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.events import shortened
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Refused
from controlplane.cluster.scope import current_scope
from controlplane.controllers.controller import COALESCE_S, Controller, Retry
from controlplane.controllers.job.maker import job_of
from controlplane.controllers.limits import asking
from controlplane.controllers.limits.course import Terms, advance, next_look, warning
from controlplane.controllers.limits.stopwatch import Stopwatch
from controlplane.controllers.writer import Complaints
from scheduler.manifests import kinds, names
from scheduler.manifests.duration import short_duration
from scheduler.manifests.kubernetes.apps import BatchJob
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, ObjectMeta, object_key
from scheduler.manifests.time.attempts import TIME_LIMIT, Attempt
from scheduler.manifests.time.limits import TimePolicy, durations_of, readable_seconds
from scheduler.manifests.volcano.batch import Job
from scheduler.manifests.volcano.scheduling import NamespaceQueue, PodGroup, Queue
from scheduler.queues.directory import Directory
from scheduler.queues.time_limits import policy_in
from scheduler.workloads.jobs import group_name
from scheduler.workloads.pods import holds_room, is_live, placed_at

#: How long a Job's own controller has to remove its pods, before they are evicted. As long again, and it is a problem.
PATIENCE_S = 30.0
#: Pods that take longer than this to stop are a problem too, whatever grace period they ask for.
LONGEST_STOP_S = 300.0
_BY_GROUP = "controllers/time-limit"
_RECORDS = {names.MAX_RUNTIME, names.RUNTIME_ATTEMPT}


@dataclass(slots=True)
class _Timing:
    """An attempt under way. It outlives its PodGroup, so that deleting that gains no time."""

    started: int
    pods: set[str]
    attempt: Attempt | None
    #: By the monotonic clock, when it started. Read only once it has a limit.
    origin: float | None = None
    queue: str = ""
    asked: float | None = None
    extension: float = 0.0
    #: By the monotonic clock, when this controller began to end it.
    ending_since: float | None = None
    #: The uids of the batch Jobs that it has failed.
    failed: set[str] = field(default_factory=set)


@dataclass(slots=True)
class _Stopping:
    """The pods of an attempt whose time is up."""

    pods: set[str]
    subject: Manifest
    #: By the monotonic clock.
    since: float = field(default_factory=time.monotonic)
    problem: str = ""


class TimeLimitController(Controller):
    """Its keys are those of the groups."""

    name = "time-limit"
    workers = 2

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._timings: dict[str, _Timing] = {}
        self._stopping_pods: dict[str, _Stopping] = {}
        #: By key, the uid of the group whose operator's object has been read.
        self._looked_up: dict[str, str] = {}
        self._queue_changes = 0
        self._known: tuple[int, Directory, bool] | None = None
        self._stopwatch, self._complaints = Stopwatch(cluster), Complaints(self.writer)
        self._queues: Store[Queue] = self.watch(kinds.QUEUE, self._queue_changed)
        self._own_queues: Store[NamespaceQueue] = self.watch(kinds.NAMESPACE_QUEUE, self._queue_changed)
        self._jobs: Store[Job] = self.watch(kinds.JOB, self._job_changed)
        self._batch_jobs: Store[BatchJob] = self.watch(kinds.BATCH_JOB)
        self._groups: Store[PodGroup] = self.watch(kinds.POD_GROUP, self._group_changed)
        self._pods: Store[Pod] = self.watch(kinds.POD, self._pod_changed)
        self._pods.add_index(_BY_GROUP, _group_keys)

    def problems(self) -> list[str]:
        stuck = [(key, each.attempt.problem) for key, each in list(self._timings.items()) if each.attempt]
        stuck += [(key, each.problem) for key, each in list(self._stopping_pods.items())]
        if not (stuck := sorted(each for each in stuck if each[1])):
            return []
        others = f" So it is with {len(stuck) - 1} more." * (len(stuck) > 1)
        return [f"PodGroup {stuck[0][0]} is past its time limit and could not be ended: {stuck[0][1]}.{others}"]

    def reconcile(self, key: str) -> None:
        if not key:
            self._look_at_all()
            return
        group, pods = self._groups.get(key), self._pods.lookup(_BY_GROUP, key)
        self._watch_stopping(key, pods)
        if group is None:
            self._looked_up.pop(key, None)
        elif not job_of(group) and self._pass_on_durations(group, pods):
            return
        stored = Attempt.of(group.metadata) if group else None
        if not (holding := [pod for pod in pods if holds_room(pod)]):
            self._timings.pop(key, None)
            if group is None:
                self._complaints.forget(key)
            self._store(key, group, replace(stored, problem="") if stored and stored.over else None)
            return
        if not (self._directory()[1] or self._may_have_limit(key)):
            return
        timing = self._timing(key, holding, stored)
        if not (timing.attempt and timing.attempt.over):
            self._advance(key, timing, group, holding)
        attempt = timing.attempt
        if attempt is None:
            del self._timings[key]
        elif attempt.over:
            self.work.add(key, PATIENCE_S)
        try:
            self._store(key, group, attempt)
        finally:
            # A group that takes no writes does not keep its room by that.
            if attempt and attempt.over:
                self._end(key, timing, [pod for pod in holding if placed_at(pod) <= attempt.over], group)

    def _timing(self, key: str, holding: Sequence[Pod], stored: Attempt | None) -> _Timing:
        """The attempt goes on while one of its pods is still there."""
        first, uids = min(map(placed_at, holding)), {pod.metadata.uid for pod in holding}
        timing = self._timings.get(key)
        if timing and not (timing.pods.isdisjoint(uids) or _is_past(timing.attempt, first)):
            timing.pods = uids
            return timing
        is_same = not timing and stored and first <= max(stored.started, stored.over)
        attempt = stored if is_same else None
        started = attempt.started if attempt else first
        timing = self._timings[key] = _Timing(started, uids, attempt)
        return timing

    def _advance(self, key: str, timing: _Timing, group: PodGroup | None, holding: Sequence[Pod]) -> None:
        namespace, directory = key.partition("/")[0], self._directory()[0]
        if group:
            wishes = (readable_seconds(each.metadata, names.MAX_RUNTIME) for each in self._askers(group))
            timing.queue, timing.asked = group.spec.queue, next(filter(None, wishes), None)
            timing.extension = readable_seconds(group.metadata, names.RUNTIME_EXTENSION) or 0.0
        queue = timing.queue
        if directory.tenancy.tenant_of(namespace):
            queue = holding[0].metadata.annotations.get(names.BOUND_IN_QUEUE, queue)
        policy = policy_in(directory, directory.tenancy.queue_for(namespace, queue))
        old = timing.attempt
        if old is None and policy.limit_for(timing.asked) == math.inf:
            return
        if timing.origin is None:
            timing.origin = self._stopwatch.origin(namespace, timing.started)
        ran = time.monotonic() - timing.origin
        new = advance(old, Terms(policy, timing.asked, timing.extension), timing.started, ran)
        if new:
            self.work.add(key, max(0.0, next_look(new) - ran))
        if new and new.warned and not (old and old.warned and old.allowed == new.allowed):
            self.writer.event(self._subject(group, holding[0]), "Warning", "TimeLimitNear", warning(new))
        elif new and ran >= new.allowed:
            new = replace(new, over=max(map(placed_at, holding)))
            if not (group and job_of(group)):
                self.writer.event(self._subject(group, holding[0]), "Warning", TIME_LIMIT, f"{new.verdict}.")
        timing.attempt = new

    def _store(self, key: str, group: PodGroup | None, attempt: Attempt | None) -> None:
        text = attempt.as_text() if attempt else None
        if group and group.metadata.annotations.get(names.RUNTIME_ATTEMPT) != text:
            requeued = {names.RUNTIME_REQUEUED: str(attempt.ends)} if attempt and attempt.over else {}
            self.writer.patch(key, group, {"metadata": {"annotations": {names.RUNTIME_ATTEMPT: text, **requeued}}})

    def _end(self, key: str, timing: _Timing, pods: Sequence[Pod], group: PodGroup | None) -> None:
        """A Volcano Job's controller reads the record, and terminates the Job."""
        assert timing.attempt
        if timing.ending_since is None:
            timing.ending_since = time.monotonic()
            self._stopping_pods[key] = _Stopping({pod.metadata.uid for pod in pods}, self._subject(group, pods[0]))
        waited, failure = time.monotonic() - timing.ending_since, ""
        for pod in pods:
            try:
                batch_job = self._batch_job_of(pod)
                if waited >= PATIENCE_S or not (batch_job or job_of(pod)):
                    meta, message = pod.metadata, f"{timing.attempt.verdict}."
                    with suppress(NotFound, Conflict):
                        self.cluster.evict(meta.namespace, meta.name, meta.uid, reason=TIME_LIMIT, message=message)
                elif batch_job and batch_job.metadata.uid not in timing.failed:
                    # Kubernetes fails a Job that is past this deadline, and deletes its pods.
                    self.writer.patch(key, batch_job, {"spec": {"activeDeadlineSeconds": 1}})
                    timing.failed.add(batch_job.metadata.uid)
            except ClusterError as error:
                failure = shortened(str(error)).rstrip(".")
        if failure and waited >= PATIENCE_S and not timing.attempt.problem:
            timing.attempt = replace(timing.attempt, problem=failure)
            message = f"{timing.attempt.verdict}, and could not be ended: {failure}."
            self.writer.event(self._subject(group, pods[0]), "Warning", "TimeLimitOverrun", message)
        if failure:
            raise Retry

    def _watch_stopping(self, key: str, pods: Sequence[Pod]) -> None:
        if not (stopping := self._stopping_pods.get(key)):
            return
        if not (left := [pod for pod in pods if pod.metadata.uid in stopping.pods and not pod.ended]):
            del self._stopping_pods[key]
            return
        self.work.add(key, min(PATIENCE_S, LONGEST_STOP_S))
        is_late = time.monotonic() - stopping.since >= LONGEST_STOP_S
        if is_late and not stopping.problem and not any(map(is_live, left)):
            stopping.problem = f"pod {left[0].metadata.name} is still stopping after {short_duration(LONGEST_STOP_S)}"
            message = f"It reached its time limit, and {stopping.problem}."
            self.writer.event(stopping.subject, "Warning", "TimeLimitOverrun", message)

    def _pass_on_durations(self, group: PodGroup, pods: Sequence[Pod]) -> bool:
        """Returns whether it has written any."""
        key, meta = group.key, group.metadata
        live = [pod for pod in pods if is_live(pod)]
        found = asking.of_pods(live)
        # A lone pod's group says what the pod says, and any other keeps what it has.
        follows = meta.controller is not None and meta.controller.kind == kinds.POD.name
        if self._looked_up.get(key) != meta.uid:
            batch_job = self._batch_job_of(group)
            found |= asking.of_operators(self.cluster, (batch_job or group).metadata)
        has = durations_of(meta)
        if news := {name: each for name, each in found.items() if name not in has or (follows and has[name] != each)}:
            try:
                self.writer.patch(key, group, {"metadata": {"annotations": news}})
            except Refused as error:
                self._complaints.make(key, group, "InvalidTimeLimit", f"Cannot pass its workload's limit on: {error}")
                news = {}
        self._looked_up[key] = meta.uid
        return bool(news)

    def _askers(self, group: PodGroup) -> list[Manifest]:
        """Its Volcano Job, if it has one, and itself."""
        owner = job_of(group)
        job = self._jobs.get(object_key(group.metadata.namespace, owner.name)) if owner else None
        return [job, group] if job and owner and job.metadata.uid == owner.uid else [group]

    def _subject(self, group: PodGroup | None, pod: Pod) -> Manifest:
        """Where its owner looks for events."""
        return self._batch_job_of(pod) or (self._askers(group)[0] if group else pod)

    def _batch_job_of(self, obj: Manifest) -> BatchJob | None:
        owner = obj.metadata.controller
        job = self._batch_jobs.get(object_key(obj.metadata.namespace, owner.name)) if owner else None
        return job if job and owner and job.metadata.uid == owner.uid else None

    def _directory(self) -> tuple[Directory, bool]:
        """With whether any queue limits its jobs."""
        known, changes = self._known, self._queue_changes
        if not known or known[0] != changes:
            queues: list[Queue | NamespaceQueue] = [*self._queues.all(), *self._own_queues.all()]
            directory = Directory({each.key: each for each in queues}, current_scope().default_queue)
            known = self._known = changes, directory, any(_limits_jobs(each.metadata) for each in queues)
        return known[1:]

    def _may_have_limit(self, key: str) -> bool:
        """It takes no lock, so a listener may ask."""
        group, known = self._groups.get(key), self._known
        is_marked = group and any(not _RECORDS.isdisjoint(each.metadata.annotations) for each in self._askers(group))
        return bool(is_marked) or key in self._timings or known is None or known[2]

    def _look_at_all(self) -> None:
        for key in self._pods.values(_BY_GROUP) if self._directory()[1] else list(self._timings):
            self.work.add(key)

    def _queue_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if _essence(old) != _essence(new):
            self._queue_changes += 1
            self.work.add("", COALESCE_S)

    def _job_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(new, Job) and old and durations_of(old.metadata) != durations_of(new.metadata):
            self.work.add(object_key(new.metadata.namespace, group_name(new)))

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if (group := new or old) and _essence(old) != _essence(new):
            self.work.add(group.key, COALESCE_S)

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if _standing(old) != _standing(new):
            for pod in (each for each in (old, new) if isinstance(each, Pod)):
                for key in _group_keys(pod):
                    if durations_of(pod.metadata) or self._may_have_limit(key):
                        self.work.add(key, COALESCE_S)


def _is_past(attempt: Attempt | None, first_placed: int) -> bool:
    return attempt is not None and 0 < attempt.over < first_placed


def _limits_jobs(meta: ObjectMeta) -> bool:
    policy = TimePolicy.along([meta])
    return bool(policy.max_runtime or policy.default_runtime)


def _essence(obj: Manifest | None) -> object:
    return obj and (obj.metadata.annotations, obj.metadata.labels, getattr(obj, "spec", None))


def _standing(pod: Manifest | None) -> object:
    """None for a pod that neither holds room nor asks for time."""
    if not isinstance(pod, Pod) or not (holds_room(pod) or durations_of(pod.metadata)):
        return None
    return holds_room(pod), _group_keys(pod), durations_of(pod.metadata)


def _group_keys(pod: Pod) -> tuple[str, ...]:
    name = pod.metadata.annotations.get(names.GROUP_NAME)
    is_ours = name and pod.spec.scheduler_name in current_scope().scheduler_names
    return (object_key(pod.metadata.namespace, name),) if name and is_ours else ()
