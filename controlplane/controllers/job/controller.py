"""Carries out the plan for each Volcano Job."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.events import EventType, shortened
from controlplane.cluster.port import Cluster, NotFound, Refused
from controlplane.cluster.scope import current_scope
from controlplane.controllers.controller import COALESCE_S, Controller, Retry
from controlplane.controllers.job import commands
from controlplane.controllers.job.incidents import restarts
from controlplane.controllers.job.maker import WRITES_PER_TURN, PodMaker, job_of
from controlplane.controllers.job.plan import ACTIVE_PHASES, JobPlan, plan_job
from controlplane.controllers.job.status import with_reason
from controlplane.controllers.job.successes import Successes
from controlplane.controllers.job_objects import SECRET_CLAIM, JobObjects
from scheduler.manifests.codec import plain
from scheduler.manifests.kinds import COMMAND, JOB, POD, POD_GROUP, PRIORITY_CLASS, Kind
from scheduler.manifests.kubernetes.core import PriorityClass
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Json, Manifest, Unreadable, object_key
from scheduler.manifests.names import FAILED_CREATE, INVALID_JOB, WAITING_FOR_OBJECTS
from scheduler.manifests.volcano.batch import FINISHED, Job, JobStatus
from scheduler.manifests.volcano.bus import Command
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads import ledger
from scheduler.workloads.dependencies import is_ready
from scheduler.workloads.jobs import group_name, with_defaults

PARALLEL_WRITES = 16
#: A far-off wake-up is taken in steps, since the queue's clock is not the one that timestamps follow.
LONGEST_SLEEP_S = 3600.0
_BY_JOB = "controllers/job"
_ROUTINE = ("CommandIssued", "TaskCompleted", "WaitingForTasks")


class JobController(Controller):
    name = "job"
    workers = 4

    def __init__(self, cluster: Cluster, cache: Cache, successes: Successes | None = None) -> None:
        super().__init__(cluster, cache)
        self._jobs: Store[Job] = self.watch(JOB, self._job_changed)
        self._groups: Store[PodGroup] = self.watch(POD_GROUP, self._group_changed)
        self._pods: Store[Pod] = self.watch(POD, self._pod_changed)
        self._commands: Store[Command] = self.watch(COMMAND, self._command_changed)
        self._classes: Store[PriorityClass] = self.watch(PRIORITY_CLASS)
        self._pods.add_index(_BY_JOB, lambda pod: (owner.uid,) if (owner := job_of(pod)) else ())
        self._commands.add_index(_BY_JOB, commands.target_keys)
        self._successes = successes or Successes()
        self._successes.lead()
        self._objects = JobObjects(cluster, cache, self.work.add)
        self.wait_for(self._objects.stores)
        self._pool = ThreadPoolExecutor(PARALLEL_WRITES, thread_name_prefix="job-pods")
        self._maker = PodMaker(self.writer, self._pods, self._pool)

    def stop(self) -> None:
        super().stop()
        self._objects.close()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def reconcile(self, key: str) -> None:
        # One that comes during the turn may be too late for its plan.
        heard = self._successes.heard(key)
        obstacle = self._take_turn(key)
        self._successes.forget(key, heard)
        if obstacle:
            raise Retry

    def _take_turn(self, key: str) -> tuple[str, str] | None:
        """Returns the reason and message of whatever stands in the way."""
        if unreadable := self._jobs.unreadable(key):
            self._report_unreadable(unreadable)
            return None
        stored = self._jobs.get(key)
        command = self._next_command(key, stored)
        if stored is None or stored.metadata.deletion_timestamp:
            return None
        job, namespace = with_defaults(stored, current_scope()), stored.metadata.namespace
        group = self._groups.get(object_key(namespace, group_name(job)))
        # Anyone may write an owner's uid into a pod, but ownership does not cross namespaces.
        pods = [pod for pod in self._pods.lookup(_BY_JOB, job.metadata.uid) if pod.metadata.namespace == namespace]
        priorities = {each.metadata.name: each.value for each in self._classes.all()}
        now = datetime.now(UTC)
        plan = plan_job(job, group, pods, priorities, now, command, self._successes.of(job))

        self._confirm(job, group, plan)
        if plan.group and self._objects.may_claim_secret(job):
            claim = {"status": {"controlledResources": SECRET_CLAIM}}
            self.writer.patch(key, job, claim, status=True, if_unchanged=True)
            raise Retry
        if plan.wake_at < math.inf:
            self.work.add(key, min(plan.wake_at - now.timestamp(), LONGEST_SLEEP_S))
        status, obstacle = plan.status, None
        if plan.release:
            left = self._objects.remove(job)
            kept = {
                name: value for name, value in status.controlled_resources.items() if not name.startswith("plugin-")
            }
            status = replace(status, controlled_resources=kept | left)
        if plan.group:
            obstacle = self._make(job, group, plan.group, plan)
            own = {name: value for name, value in status.controlled_resources.items() if name == ledger.KEY}
            status = replace(status, controlled_resources=self._objects.controlled_resources(job) | own)
        if obstacle:
            status = with_reason(status, *obstacle)
        self._write_status(job, status, relayed=plan.relayed and not obstacle)
        list(self._pool.map(partial(self.writer.delete, key), plan.unwanted[:WRITES_PER_TURN]))
        return obstacle

    def _next_command(self, key: str, job: Job | None) -> Command | None:
        """Deletes the Commands that have run or cannot, and returns the oldest of the others."""
        waiting = self._commands.lookup(_BY_JOB, key)
        last = ledger.read_ledger(job.status).command if job and waiting else ""
        for done in [each for each in waiting if each.metadata.uid == last]:
            self.writer.delete(key, done)
            waiting.remove(done)
        if not (command := commands.oldest(waiting)):
            return None
        self._require_fresh(COMMAND, command.key, command)
        if not (objection := commands.objection(command, job)):
            return command
        if command.target.kind == JOB.name and command.target.name:
            self._require_fresh(JOB, key, job)
        self.writer.delete(key, command)
        message = f"A command was not run: {objection}"
        self.writer.event(job or command, "Warning", "CommandRefused", message)
        return None

    def _confirm(self, job: Job, group: PodGroup | None, plan: JobPlan) -> None:
        """Watches run at their own pace, so the news of a pod may outrun the news of its Job, or trail it."""
        if plan.evicted:
            key = object_key(job.metadata.namespace, plan.evicted)
            self._require_fresh(POD, key, self._pods.get(key))
        makes = plan.missing or (plan.group and not group)
        if makes or ((plan.unwanted or plan.release) and job.status.state.phase not in FINISHED):
            self._require_fresh(JOB, job.key, job)

    def _require_fresh(self, kind: Kind, key: str, cached: Manifest | None) -> None:
        """Raises Retry unless the cluster has just what the cache has."""
        namespace, _, name = key.partition("/")
        version = None
        # A name that no object could have is refused rather than not found.
        with suppress(NotFound) if cached else suppress(NotFound, Refused):
            version = self.cluster.get(kind, namespace, name)["metadata"]["resourceVersion"]
        if version != (cached.metadata.resource_version if cached else None):
            raise Retry

    def _make(self, job: Job, group: PodGroup | None, wanted: PodGroup, plan: JobPlan) -> tuple[str, str] | None:
        """Returns the reason and message of whatever stands in the way."""
        try:
            if wait := self._objects.ensure(job):
                return WAITING_FOR_OBJECTS, wait
        except Refused as error:
            return FAILED_CREATE, f"Cannot make the objects of the Job's plugins and volumes: {error}"
        refusal = self._maker.keep_group(job, group, wanted) or self._maker.make_pods(job, plan.missing)
        return (FAILED_CREATE, refusal) if refusal else None

    def _write_status(self, job: Job, status: JobStatus, *, relayed: bool) -> None:
        if status == job.status:
            return
        changes = difference(plain(job.status), plain(status))
        self.writer.patch(job.key, job, {"status": changes}, status=True, if_unchanged=True)
        old, new = job.status.state, status.state
        if relayed:
            if new.reason != old.reason:
                # `vcctl job view` shows events, and not the status's message.
                self.writer.event(job, "Warning", "PodGroupPending", f"{new.reason}: {new.message}")
        elif new.message and new.message != old.message:
            type: EventType = "Normal" if new.reason in _ROUTINE else "Warning"
            self.writer.event(job, type, new.reason, new.message)
        elif new.phase == "Completed" != old.phase:
            self.writer.event(job, "Normal", "Completed", f"{status.succeeded} of its pods succeeded")

    def _report_unreadable(self, job: Unreadable) -> None:
        live = self.cluster.get(JOB, job.metadata.namespace, job.metadata.name)
        message = shortened(job.error)
        if _phase(live) in ACTIVE_PHASES and _state(live).get("message") != message:
            state = {"phase": _phase(live) or "Pending", "reason": INVALID_JOB, "message": message}
            self.writer.patch(job.key, job, {"status": {"state": state}}, status=True, if_unchanged=True)
            self.writer.event(job, "Warning", INVALID_JOB, message)

    def _job_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        # A Job that is gone may leave Commands to clear away.
        if job := new or old:
            self.work.add(job.key, COALESCE_S if old else 0.0)

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        self._wake_owner(new or old, 0.0)

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        self._successes.notice(old, new)
        # Most changes, binds among them, alter nothing that a Job heeds.
        if not (isinstance(old, Pod) and isinstance(new, Pod) and _heeded(old) == _heeded(new)):
            self._wake_owner(new or old, COALESCE_S)

    def _command_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        for key in commands.target_keys(new) if isinstance(new, Command) else ():
            self.work.add(key)

    def _wake_owner(self, obj: Manifest | None, delay: float) -> None:
        if obj and (owner := job_of(obj)):
            self.work.add(object_key(obj.metadata.namespace, owner.name), delay)


def _heeded(pod: Pod) -> tuple[object, ...]:
    scheduled = pod.condition("PodScheduled")
    why = scheduled.reason if scheduled else ""
    return pod.status.phase, pod.metadata.deletion_timestamp, is_ready(pod), restarts(pod), why


def _state(job: Json) -> Json:
    return (job.get("status") or {}).get("state") or {}


def _phase(job: Json) -> str | None:
    return _state(job).get("phase") or None
