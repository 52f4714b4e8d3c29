"""Writes the history from the steps that the runtime has made, and mends it from the scheduler's reports."""

import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from controlplane.db.drains.models import Drain, Outcome
from controlplane.db.mirror.models import Job, JobKind
from controlplane.db.mirror.tables import clamped, storable_name, storable_text
from scheduler.plan.drains import UNDER_WAY, DrainReport
from scheduler.plan.plan import DrainStep
from scheduler.plan.reports import Changes, JobReport

#: Steps and reports arrive a moment apart, so they are compared only once both have been still for this long.
SETTLE_S = 5.0

_OUTCOMES = {
    "DrainCompleted": Outcome.COMPLETED,
    "DrainTimedOut": Outcome.TIMED_OUT,
    "DrainCancelled": Outcome.CANCELLED,
}
_RELEASED = "The job ended or went, or the scheduler stopped before it noted how the drain ended."


class Historian:
    """For one thread at a time. What cannot be written now is kept for the next `flush`."""

    def __init__(self, tenant_of: Callable[[str], str], kind: JobKind = JobKind.POD_GROUP) -> None:
        """It leaves alone the drains of Workloads, or with that `kind` all others."""
        self._tenant_of, self._kind = tenant_of, kind
        self._own = Q(kind=JobKind.WORKLOAD) if kind == JobKind.WORKLOAD else ~Q(kind=JobKind.WORKLOAD)
        self._steps: deque[tuple[float, DrainStep]] = deque()
        self._under_way: dict[str, tuple[JobReport, DrainReport]] = {}
        #: When the drains last changed, or None if the rows have been compared with them since.
        self._changed_at: float | None = time.monotonic()

    def offer(self, changes: Changes) -> None:
        before = self._running()
        self._steps += changes.drain_steps
        for key, job in changes.jobs.items():
            if job and job.drain and job.drain.state in UNDER_WAY:
                self._under_way[key] = job, job.drain
            else:
                self._under_way.pop(key, None)
        if changes.drain_steps or self._running() != before:
            self._changed_at = time.monotonic()

    def flush(self, keep_going: Callable[[], bool]) -> None:
        while self._steps and keep_going():
            with transaction.atomic():
                self._note(*self._steps[0])
            self._steps.popleft()
        settled = self._changed_at is not None and time.monotonic() - self._changed_at >= SETTLE_S
        if settled and not self._steps and keep_going():
            with transaction.atomic():
                self._mend()
            self._changed_at = None

    def _running(self) -> set[tuple[str, str]]:
        return {(job.uid, drain.domain) for job, drain in self._under_way.values()}

    def _note(self, seconds: float, step: DrainStep) -> None:
        at, drains = datetime.fromtimestamp(seconds, UTC), Drain.objects.filter(uid=step.uid)
        message = storable_text(step.message)
        if step.event == "DrainStarted" and not drains.filter(started_at=at).exists():
            drains.filter(outcome=Outcome.UNDER_WAY).update(outcome=Outcome.RELEASED, ended_at=at, message=_RELEASED)
            hero = self._hero(step.namespace, step.name)
            drains.create(uid=step.uid, domain=step.domain, started_at=at, message=message, **hero, **_cost(step))
        elif outcome := _OUTCOMES.get(step.event):
            # `_mend` may have closed the row while this step was still being written.
            last = drains.first()
            if last and last.outcome in (Outcome.UNDER_WAY, Outcome.RELEASED) and step.domain == last.domain:
                drains.filter(pk=last.pk).update(outcome=outcome, ended_at=max(at, last.started_at), message=message)

    def _mend(self) -> None:
        """A hero that is deleted has no last step, and a worker that is killed loses those that it had yet to note."""
        now, missing = timezone.now(), self._running()
        for row in Drain.objects.filter(self._own, outcome=Outcome.UNDER_WAY):
            if (row.uid, row.domain) in missing:
                missing.remove((row.uid, row.domain))
            else:
                row.outcome, row.ended_at, row.message = Outcome.RELEASED, max(now, row.started_at), _RELEASED
                row.save()
        for job, drain in self._under_way.values():
            if (job.uid, drain.domain) in missing:
                at = datetime.fromtimestamp(drain.started_at, UTC) if drain.started_at else now
                state = {"domain": storable_name(drain.domain), "outcome": Outcome.UNDER_WAY, "ended_at": None}
                Drain.objects.update_or_create(
                    uid=job.uid, started_at=at, defaults=state | self._hero(job.namespace, job.name)
                )

    def _hero(self, namespace: str, group: str) -> dict[str, str]:
        job = Job.objects.filter(self._own, namespace=namespace, group=group).first() or Job(
            name=group, kind=self._kind
        )
        where = {"namespace": namespace, "group": group, "tenant": self._tenant_of(namespace), "queue": job.queue}
        return where | {"name": job.name, "kind": job.kind, "title": job.title}


def _cost(step: DrainStep) -> dict[str, Any]:
    if not (choice := step.choice):
        return {}
    victims = [
        {field: storable_name(value) if isinstance(value, str) else value for field, value in victim.items()}
        for victim in map(msgspec.structs.asdict, choice.victims)
    ]
    return {"nodes": choice.nodes, "gpus": clamped(choice.gpus), "pods": choice.pods, "victims": victims}
