"""One job and its unit: what they mean to the ledger, and the next write that they need.

A release is two writes, the unit's and then the job's; a timeout is the job's and then the unit's. Either way the
unit says `Dequeued` in between, and so holds its quota. The job's count of attempts tells which of the two was cut.
"""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

from scheduler.job_queueing import names
from scheduler.job_queueing.config import QueueingConfig
from scheduler.job_queueing.jobs import QueuedJob
from scheduler.job_queueing.ledger import Entry
from scheduler.job_queueing.names import DEQUEUED, ENDED, ENQUEUED, HELD, RELEASED, RUNNING
from scheduler.job_queueing.writes import Write, at_version, owned_by
from scheduler.manifests.amounts import Amounts, format_amounts, parse_amounts
from scheduler.manifests.codec import plain
from scheduler.manifests.duration import format_duration
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Json, ManifestError, ObjectMeta, ResourceList
from scheduler.manifests.queueing import ConsumerRef, QueueUnit, QueueUnitSpec, QueueUnitStatus
from scheduler.reasons import Reason
from scheduler.reasons.gang import SetAside
from scheduler.reasons.queueing import CannotRelease, StartTimedOut

#: A release that is finished later than this starts the job's clock anew.
STALE_RELEASE_S = 15.0


def is_ours(unit: QueueUnit) -> bool:
    return unit.metadata.labels.get(names.MANAGED_BY) == names.PUMICE


def is_waiting(phase: str) -> bool:
    return phase in ("", ENQUEUED)


def unit_request(unit: QueueUnit) -> tuple[Amounts, str]:
    """And why it cannot be read, or ""."""
    try:
        return parse_amounts(unit.spec.resource, "spec.resource"), ""
    except ManifestError as error:
        return {}, str(error)


def job_created(unit: QueueUnit) -> float:
    given = unit.metadata.annotations.get(names.JOB_CREATED, "")
    return float(given) if given.isascii() and given.isdecimal() and len(given) < 11 else unit.metadata.created


@dataclass(slots=True)
class Pair:
    """Without a job, the unit is another controller's, or of a kind that is not watched."""

    key: str
    job: QueuedJob | None
    unit: QueueUnit | None
    config: QueueingConfig
    priority: int = 0
    #: The name of its namespace's queue, or "".
    queue: str = ""
    #: Whether it was decided to release it, which the cluster may not show yet.
    granted: bool = False
    #: What the cluster said when it last refused to change the job.
    refusal: str = ""

    @property
    def status(self) -> QueueUnitStatus:
        return self.unit.status if self.unit else QueueUnitStatus()

    @property
    def since(self) -> float:
        return self.status.last_update_time.timestamp() if self.status.last_update_time else 0.0

    @property
    def attempts(self) -> int:
        return max(self.status.attempts, self.job.attempts if self.job else 0)

    @property
    def phase(self) -> str:
        """What the unit should say."""
        job, said = self.job, self.status.phase
        if not job:
            return (DEQUEUED if self.granted else ENQUEUED) if is_waiting(said) else said
        if job.progress in ENDED:
            return job.progress
        if not job.suspended:
            return RUNNING if RUNNING in (job.progress, said) else DEQUEUED
        return DEQUEUED if self.granted or self._release_begun(job) else ENQUEUED

    @property
    def deadline(self) -> float:
        """When a released job has had its time to start."""
        timed = self.config.start_timeout and self.phase == self.status.phase == DEQUEUED and self.since
        started = not self.job.suspended if self.job else self.unit and not is_ours(self.unit)
        return self.since + self.config.start_timeout if timed and started else math.inf

    def entry(self, parked: float) -> Entry | None:
        job, unit, phase = self.job, self.unit, self.phase
        if phase in ENDED:
            return None
        request, problem = unit_request(unit) if unit and (not job or job.problem) else ({}, "")
        if job:
            # One that an edit has made unreadable goes on holding what it held.
            request, problem = job.request or request, job.problem
            kind, name, created = job.kind.name, job.metadata.name, job.metadata.created
        else:
            assert unit
            reference = unit.spec.consumer_ref
            kind, name, created = reference.kind or "QueueUnit", reference.name or unit.metadata.name, job_created(unit)
        who = self.key, self.key.partition("/")[0], kind, name, request, self.priority, created
        if phase != ENQUEUED or self.status.phase == DEQUEUED:
            return Entry(*who, active=True)
        obstacle, until = self._obstacle(kind, name, problem)
        parked = parked or (self.status.parked_at.timestamp() if self.status.parked_at else 0.0)
        return Entry(*who, parked=parked, obstacle=obstacle, not_before=until)

    def next_write(self, reason: Reason | None, parked: float, now: float) -> Write | None:
        job, unit, phase = self.job, self.unit, self.phase
        if not job:
            if now >= self.deadline:
                return self._status(ENQUEUED, None, 0.0, now, self.attempts + 1)
            return self._status(phase, reason, parked, now) if is_waiting(self.status.phase) else self._stamp(now)
        mark = HELD if job.suspended else RELEASED
        if job.mark != mark and phase not in ENDED and not self.refusal:
            return Write(self.key, "job", "patch", job.metadata, job.mark_as(mark), job.kind.name)
        if not unit:
            return self._creation(job)
        # Were the spec to follow an edit first, a release that was cut short would go on with the new request.
        if (phase, self.status.phase) == (ENQUEUED, DEQUEUED):
            return self._status(phase, reason, parked, now)
        if phase not in ENDED and (changes := difference(plain(unit.spec), self._spec(job))):
            changes |= {"priority": self.priority}  # 0 too, which `plain` leaves out.
            return Write(self.key, "unit", "patch", unit.metadata, at_version(unit.metadata, {"spec": changes}))
        if write := self._status(phase, reason, parked, now) or self._stamp(now):
            return write
        if phase == DEQUEUED and job.suspended:
            if now - self.since > STALE_RELEASE_S:
                return self._stamp(now, anew=True)
            return Write(self.key, "job", "patch", job.metadata, job.release(), job.kind.name)
        if now >= self.deadline:
            waited = format_duration(self.config.start_timeout)
            event = f"Its pods did not start within {waited}, so it is suspended and back in queue {self.queue}"
            patch = job.hold_again(self.attempts + 1)
            return Write(self.key, "job", "patch", job.metadata, patch, job.kind.name, ("Warning", "Requeued", event))
        return None

    def _release_begun(self, job: QueuedJob) -> bool:
        if not self.unit or self.status.phase != DEQUEUED or job.problem or self.refusal:
            return False
        return job.attempts <= self.status.attempts and unit_request(self.unit)[0] == job.request

    def _obstacle(self, kind: str, name: str, problem: str) -> tuple[Reason | None, float]:
        if problem:
            return SetAside(kind, name, problem), math.inf
        if self.refusal:
            return CannotRelease(f"the cluster refused the change: {self.refusal}"), math.inf
        if not self.job and self.unit and is_ours(self.unit):
            return CannotRelease(f"{kind} is not in jobQueueing.kinds, or Pumice cannot watch it"), math.inf
        if attempts := self.status.attempts:
            delay = self.config.delay_after(attempts)
            return StartTimedOut(attempts, delay), self.since + delay
        return None, 0.0

    def _spec(self, job: QueuedJob) -> Json:
        meta, old = job.metadata, self.unit.spec if self.unit else QueueUnitSpec()
        reference = ConsumerRef(job.kind.api_version, job.kind.name, meta.namespace, meta.name, meta.uid)
        unknown = job.problem and not job.request
        resource: ResourceList = old.resource if unknown else {**format_amounts(job.request)}
        spec: Json = plain(QueueUnitSpec(reference, self.queue or old.queue, self.priority, resource))
        return spec

    def _creation(self, job: QueuedJob) -> Write:
        namespace, _, name = self.key.partition("/")
        metadata = {
            "namespace": namespace,
            "name": name,
            "labels": {names.MANAGED_BY: names.PUMICE},
            "annotations": {names.JOB_CREATED: str(int(job.metadata.created))},
            "ownerReferences": owned_by(job.kind.api_version, job.kind.name, job.metadata),
        }
        body = {"metadata": metadata, "spec": {"priority": 0} | self._spec(job)}
        return Write(self.key, "unit", "create", ObjectMeta(name=name, namespace=namespace), body)

    def _status(self, phase: str, reason: Reason | None, parked: float, now: float, attempts: int = 0) -> Write | None:
        old, attempts = self.status, attempts or self.attempts
        if not self.unit or (phase == ENQUEUED and not reason and is_waiting(old.phase)):
            return None  # The next decision brings the reason, or the release.
        data = _as_data(reason) if reason and phase == ENQUEUED else {}
        since = old.last_update_time if (old.phase, old.attempts) == (phase, attempts) else _moment(now)
        parked_at = (old.parked_at or (_moment(parked) if parked else None)) if phase == ENQUEUED else None
        new = QueueUnitStatus(phase, data.get("message", ""), attempts, since, parked_at, data)
        if new == old:
            return None
        changes = difference(plain(old), plain(new)) | {"attempts": attempts}
        return Write(
            self.key, "unit", "status", self.unit.metadata, at_version(self.unit.metadata, {"status": changes})
        )

    def _stamp(self, now: float, *, anew: bool = False) -> Write | None:
        """Starts the clock of a unit that someone else left `Dequeued` with no time."""
        if not self.unit or self.status.phase != DEQUEUED or (self.since and not anew):
            return None
        merge = at_version(self.unit.metadata, {"status": {"lastUpdateTime": plain(_moment(now))}})
        return Write(self.key, "unit", "status", self.unit.metadata, merge)


@lru_cache(maxsize=256)
def _as_data(reason: Reason) -> Json:
    return reason.as_data()


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)
