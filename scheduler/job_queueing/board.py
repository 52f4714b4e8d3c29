"""Everything that job queueing knows of the cluster. It is told of changes, and says what to write next."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from scheduler.job_queueing.config import QueueingConfig
from scheduler.job_queueing.decision import decide
from scheduler.job_queueing.jobs import QueuedJob
from scheduler.job_queueing.ledger import Ledger, Rules
from scheduler.job_queueing.names import ENDED, RELEASED, unit_key
from scheduler.job_queueing.quotas import Quotas, read_quotas
from scheduler.job_queueing.units import Pair, is_ours, is_waiting
from scheduler.job_queueing.writes import Write
from scheduler.manifests.amounts import Amounts, add_to, pod_request, total_of
from scheduler.manifests.kinds import RESOURCE_QUOTA
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, ManifestError, ObjectMeta
from scheduler.manifests.queueing import QueueUnit, UnitQueue
from scheduler.manifests.resizing import held_spec
from scheduler.queues.tenancy import Tenancy
from scheduler.reasons import Reason
from scheduler.reasons.redaction import redact

#: From a pod to its job: a Spark executor's is its driver's, and a JobSet's pod belongs to a Job.
_OWNER_HOPS = 4


class Board:
    """Jobs and units go by the unit's key."""

    def __init__(self, config: QueueingConfig) -> None:
        self.config, self.quotas, self.ledger = config, Quotas(), Ledger(())
        self.jobs: dict[str, QueuedJob] = {}
        self.units: dict[str, QueueUnit] = {}
        self.queues: dict[str, UnitQueue] = {}
        self.reasons: dict[str, Reason] = {}
        #: Keys that may need a write. Those in `reworded` need only other numbers or names in their message.
        self.urgent: dict[str, None] = {}
        self.routine: dict[str, None] = {}
        self.reworded: dict[str, None] = {}
        #: Whether the last decision may no longer hold, and when time alone ends it.
        self.undecided = True
        self.wake_at = math.inf
        #: Hears the key of each job that may wait for a tenant's quota, or have ceased to.
        self.on_tenants_job: Callable[[str], None] = lambda _: None
        self._tenancy = Tenancy(())
        self._classes: Mapping[str, int] = {}
        self._watched: frozenset[str] = frozenset()
        #: The request with which each was released, until the cluster shows the release.
        self._granted: dict[str, Amounts] = {}
        self._refusals: dict[str, str] = {}
        #: By namespace, what its pods take that no unit's request covers.
        self._beyond: dict[str, Amounts] = {}
        #: The jobs that other controllers' units stand for.
        self._claimed: Counter[str] = Counter()

    def configure(
        self, config: QueueingConfig, quotas: Iterable[Manifest], classes: Mapping[str, int], watched: Iterable[str]
    ) -> None:
        """`watched` names the kinds of which every job has been put."""
        before = self.config, self.quotas.by_key, self.quotas.invalid, self._classes, self._watched
        self.config, self._classes, self._watched = config, classes, frozenset(watched)
        self.quotas = read_quotas(quotas, config.oversell_rate)
        if before != (config, self.quotas.by_key, self.quotas.invalid, classes, self._watched):
            self.ledger, self.undecided = (
                self.ledger.with_quotas(self.quotas.by_key.values(), self.quotas.invalid),
                True,
            )
            for key in self.jobs.keys() | self.units.keys():
                self._refresh(key)

    def put_tenancy(self, tenancy: Tenancy) -> None:
        if tenancy is not self._tenancy:
            self._tenancy = tenancy
            for key in [key for key, job in self.jobs.items() if job.eligible]:
                self._refresh(key)
            self.routine |= dict.fromkeys((*self.reasons, *self.units))

    def put_job(self, key: str, job: QueuedJob | None) -> None:
        old = self.jobs.pop(key, None)
        if job:
            self.jobs[key] = job
        if old and job and job.metadata.uid == old.metadata.uid:
            job.ran = old.ran or not old.suspended
        elif old:
            self._granted.pop(key, None)
            self._refusals.pop(key, None)
            self.undecided |= self.ledger.put(key, None)
        self._refresh(key)

    def put_unit(self, key: str, unit: QueueUnit | None) -> None:
        old = self.units.pop(key, None)
        if unit:
            self.units[key] = unit
        for each, sign in ((old, -1), (unit, 1)):
            if each and not is_ours(each):
                job = unit_key(each.metadata.namespace, each.spec.consumer_ref.kind, each.spec.consumer_ref.name)
                self._claimed[job] += sign
                if not self._claimed[job]:
                    del self._claimed[job]
                self._refresh(job)
        self._refresh(key)

    def put_queue(self, key: str, queue: UnitQueue | None) -> None:
        self.queues.pop(key, None)
        old = self.ledger.rules.pop(key, None)
        if queue:
            self.queues[key], self.ledger.rules[key] = queue, Rules(queue.spec.queue_policy, queue.spec.priority)
        self.undecided |= old != self.ledger.rules.get(key)

    def put_pods(self, namespace: str, pods: Iterable[Pod]) -> None:
        """All the pods of a namespace that has a quota, which is charged what a unit's pods take beyond its request.

        A ResourceQuota is charged the pods of no released unit too.
        """
        by_name, by_unit = {pod.metadata.name: pod for pod in pods}, dict[str, Amounts]()
        quota = self.ledger.quotas[self.ledger.queue_of(namespace)]
        for pod in by_name.values():
            unit = self._unit_of(pod.metadata, by_name)
            if not pod.ended and unit not in self._claimed and (unit or quota.kind == RESOURCE_QUOTA.name):
                with suppress(ManifestError):
                    add_to(by_unit.setdefault(unit, {}), pod_request(held_spec(pod)))
        beyond = self._beyond[namespace] = by_unit.pop("", {})
        for unit, taken in by_unit.items():
            request = self.ledger.entries[unit].request
            add_to(beyond, {name: more for name in taken if (more := taken[name] - request.get(name, 0)) > 0})
        others = total_of([self._beyond.get(each, {}) for each in quota.namespaces])
        self.undecided |= self.ledger.put_others(quota.key, others)

    def is_tenants(self, namespace: str) -> bool:
        return namespace in self._tenancy.default_queues

    def waits_for_tenant(self, key: str) -> bool:
        """Whether the job is a tenant's quota's to release, or was released by it. It then has no unit."""
        job, namespace = self.jobs.get(key), key.partition("/")[0]
        is_covered = self.ledger.queue_of(namespace) or namespace in self.quotas.invalid
        is_open = not is_covered and self._tenancy.queues_suspended(namespace)
        return bool(job and is_open and key not in self._claimed and self._takes(key, job, covered=True))

    def highest_class(self, job: QueuedJob) -> str:
        return max(job.priority_classes, key=lambda name: self._classes.get(name, 0), default="")

    def owners_of(self, meta: ObjectMeta) -> Iterator[str]:
        """The keys of the jobs above an object, nearest first."""
        for _ in range(_OWNER_HOPS):
            if not (owner := meta.controller):
                return
            yield (key := unit_key(meta.namespace, owner.kind, owner.name))
            if not (above := self.jobs.get(key)):
                return
            meta = above.metadata

    def refuse(self, key: str, message: str) -> None:
        """The cluster refuses to change the job, which gives up its turn until this is called with no message."""
        self._refusals.pop(key, None)
        if message:
            self._granted.pop(key, None)
            self._refusals[key] = message
        self._refresh(key)

    def decide(self, now: float) -> None:
        decision = decide(self.ledger, now)
        for key in decision.released:
            self._granted[key] = self.ledger.entries[key].request
            self._refresh(key)
        for key in decision.parked:
            self.ledger.put(key, replace(self.ledger.entries[key], parked=now))
            self.routine[key] = None
        for key, reason in decision.reasons.items():
            if (old := self.reasons.get(key)) != reason:
                (self.reworded if old and old.gist == reason.gist else self.routine)[key] = None
        self.reasons, self.wake_at, self.undecided = decision.reasons, decision.wake_at, False

    def next_write(self, key: str, now: float) -> tuple[Write | None, float]:
        """And, if there is none, when time alone will call for one."""
        unit, pair = self.units.get(key), self._pair(key)
        if unit and not (pair and pair.unit):
            return (None if unit.metadata.deletion_timestamp else Write(key, "unit", "delete", unit.metadata)), math.inf
        if not pair:
            return None, math.inf
        entry = self.ledger.entries.get(key)
        namespace = key.partition("/")[0]
        redactor = self.ledger.redactor_in(namespace, self._tenancy.redactor(namespace))
        reason = redact(self.reasons.get(key), redactor)
        return pair.next_write(reason, entry.parked if entry else 0.0, now), pair.deadline

    def _refresh(self, key: str) -> None:
        pair, old = self._pair(key), self.ledger.entries.get(key)
        entry = pair.entry(old.parked if old else 0.0) if pair else None
        if pair and pair.granted:
            held = pair.job.suspended and not pair.job.problem if pair.job else is_waiting(pair.status.phase)
            if not (held and entry and entry.request == self._granted[key]):
                pair.granted = False
                entry = pair.entry(0.0)
        if not (pair and pair.granted):
            self._granted.pop(key, None)
        self.undecided |= self.ledger.put(key, entry)
        if not entry or entry.active:
            self.reasons.pop(key, None)
        if (job := self.jobs.get(key)) and (job.eligible or job.mark) and self.is_tenants(job.metadata.namespace):
            self.on_tenants_job(key)
        if pair or key in self.units:
            (self.urgent if any(each and each.active for each in (old, entry)) else self.routine)[key] = None

    def _pair(self, key: str) -> Pair | None:
        """None if there should be no unit. A pair leaves out a unit that is to be deleted."""
        job, unit, namespace = self.jobs.get(key), self.units.get(key), key.partition("/")[0]
        quota = self.ledger.quotas.get(self.ledger.queue_of(namespace))
        if unit and not (is_ours(unit) and unit.spec.consumer_ref.kind in self._watched):
            job, priority = None, unit.spec.priority
        elif self.waits_for_tenant(key):
            return None
        elif job and self._takes(key, job, covered=bool(quota) or namespace in self.quotas.invalid):
            unit = unit if unit and unit.spec.consumer_ref.uid == job.metadata.uid else None
            by_class = max((self._classes.get(name, 0) for name in job.priority_classes), default=0)
            priority = by_class if job.priority is None else job.priority
        else:
            return None
        # The path would name the quotas above a tenant's.
        queue = (quota.own_name if self._tenancy.tenant_of(namespace) else quota.name) if quota else ""
        return Pair(key, job, unit, self.config, priority, queue, key in self._granted, self._refusals.get(key, ""))

    def _takes(self, key: str, job: QueuedJob, *, covered: bool) -> bool:
        paused = job.mark == RELEASED and job.suspended and job.progress not in ENDED
        wanted = job.mark or (covered and not job.ran and key not in self._claimed)
        live = job.kind.name in self._watched and not job.metadata.deletion_timestamp
        return bool(job.eligible and wanted and live and not paused)

    def _unit_of(self, meta: ObjectMeta, pods: Mapping[str, Pod]) -> str:
        """The key of the released or claimed job that a pod belongs to, or ""."""
        for _ in range(_OWNER_HOPS):
            if not (owner := meta.controller or next(iter(meta.owner_references), None)):
                break
            key = unit_key(meta.namespace, owner.kind, owner.name)
            if ((entry := self.ledger.entries.get(key)) and entry.active) or key in self._claimed:
                return key
            if not (above := pods.get(owner.name) if owner.kind == "Pod" else self.jobs.get(key)):
                break
            meta = above.metadata
        return ""
