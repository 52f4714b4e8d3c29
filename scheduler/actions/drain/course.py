"""One hero's next step. Each step waits until the cluster shows the last, so a restart resumes anywhere."""

import math
from collections.abc import Iterator, Sequence

from scheduler.actions.drain.choosing import Chooser
from scheduler.framework.session import Session
from scheduler.framework.site import NOW
from scheduler.manifests.duration import format_duration
from scheduler.placement.bounds import unbound_batches
from scheduler.placement.confinement import confined
from scheduler.placement.gang import Gang
from scheduler.placement.holds import release
from scheduler.placement.jobs import no_room_in
from scheduler.plan.drains import UNDER_WAY, DomainChoice, DrainReport, DrainState
from scheduler.plan.plan import DrainStep
from scheduler.plugins.hero.heroes import HeroSettings, due_marks, is_hero, reserve_domain
from scheduler.reasons import Reason
from scheduler.reasons.base import counted
from scheduler.reasons.health import VictimsTooYoung
from scheduler.reasons.topology import HeroDrain
from scheduler.state.drains.record import DrainRecord, moment
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

#: Choices that are only shown are worked out again this often.
PREVIEW_SECONDS = 10
LONGEST_COOL_OFF = 7 * 24 * 3600


class Course:
    def __init__(self, session: Session, job: Job, settings: HeroSettings) -> None:
        self._session, self._job, self._settings, self._now = session, job, settings, session.now
        self._stored = self._record = session.state.drains.record(job.key, session.now)
        self._unseen = session.state.drains.unseen_until(job.key, session.now)
        # A command may name the plan that its admin saw: the domain, then its victims or, to cancel, its start.
        self._order, self._named, self._seen = [*self._record.command.split(":", 2), "", ""][:3]

    def advance(self) -> None:
        if self._unseen:
            self._session.wake_by(self._unseen)
        if self._record.domain:
            self._go_on()
        elif not is_hero(self._session.state, self._job, self._settings) or self._runs():
            self._write(DrainRecord())
        else:
            self._consider()

    def _go_on(self) -> None:
        session, job, record = self._session, self._job, self._record
        deadline = record.started + self._settings.timeout
        if self._unseen:
            self._report("tainting", f"{record.domain} is being drained for it.")
        elif self._runs() and (job.unconfirmed or any(task.fresh for task in job.tasks[Status.BOUND].values())):
            self._report("placed", f"It is placed, and {record.domain} is released once its binds have landed.")
        elif self._runs():
            self._end(DrainRecord(), "DrainCompleted", f"The job has started, and {record.domain} is released.")
        elif self._order == "cancel" and self._named in ("", record.domain) and self._seen in ("", str(record.started)):
            self._give_up(record._replace(cancelled=True), "DrainCancelled", "An admin cancelled the drain")
        elif self._now >= deadline:
            late = f"The job did not start within {format_duration(self._settings.timeout)}"
            self._give_up(record._replace(attempts=record.attempts + 1), "DrainTimedOut", late)
        elif not is_hero(session.state, job, self._settings):
            self._end(DrainRecord(), "DrainCancelled", f"{_UNQUALIFIED}, and {record.domain} is released.")
        elif job not in session.draining or not (job.has_minimum or self._qualifies()):
            self._give_up(record._replace(attempts=record.attempts + 1), "DrainCancelled", _UNQUALIFIED)
        else:
            self._evict(record._replace(attempts=0) if self._order == "retry" else record)

    def _evict(self, record: DrainRecord) -> None:
        session, job, domain = self._session, self._job, record.domain
        stored, due = session.state.drains.marks, due_marks(session)
        if not due or any(stored.get(name) != mark for name, mark in due.items() if mark.owner == job.key):
            self._write(record)
            self._report("tainting", f"{domain} is being drained for it.")
        elif job.has_minimum or Chooser(session, job, self._settings, agreed=record.victims).take(domain):
            self._write(record)
            self._report("evicting", f"{domain} is being drained for it: it starts when the evicted pods have gone.")
        elif record.victims and Chooser(session, job, self._settings).choices(domain):
            self._give_up(record._replace(cancelled=True), "DrainCancelled", _OTHER_VICTIMS)
        elif not record.victims and self._has_other_domain():
            ended = record._replace(domain="", started=0, attempts=record.attempts + 1)
            self._end(ended, "DrainCancelled", f"{domain} can no longer be cleared, and is released. Another can be.")
            if not self._pauses(ended):
                self._report("blocked", f"{domain} can no longer be cleared, so another domain is chosen next.")
        else:
            self._write(record)
            self._report("evicting", f"{domain} is being drained for it, but has pods that may not be evicted now.")

    def _has_other_domain(self) -> bool:
        """Pods that are slow to stop are waited for until the timeout, and cost no second domain its work."""
        domain = self._record.domain
        return not self._leaving(domain) and any(each.domain != domain for each in self._choices())

    def _consider(self) -> None:
        record, settings = self._record, self._settings
        if self._job.has_minimum and (record.attempts or record.cancelled) and self._job not in self._session.nominated:
            # Room that is still being freed after a drain has ended may never be, so it is not counted on.
            release(self._session, self._job)
            self._session.reasons[self._job.key] = tuple(self._lack_of_room())
        if self._order in ("start", "retry"):
            record = DrainRecord(attempts=record.attempts if self._order == "start" else 0)
        elif self._order == "cancel":
            record = record._replace(cancelled=True)
        if self._job.has_minimum or not self._qualifies():
            self._write(record)
            self._report("blocked", _BEING_FREED if self._job.has_minimum else _NOT_YET)
        elif self._seen and self._order in ("start", "retry") and not self._unseen and self._is_outdated():
            self._refuse()
        elif (self._order == "start" or (self._order == "retry" and self._named)) and not self._unseen:
            self._start(record, self._named, self._seen)
        elif self._pauses(record):
            self._write(record)
        elif settings.dry_run or self._unseen:
            self._write(record)
            self._plan_only()
        else:
            self._start(record, "")

    def _is_outdated(self) -> bool:
        """Whether the plan that the admin saw cannot be carried out. Without a domain, they saw that there was none."""
        if not self._named:
            return any(each.pods for each in self._choices()[:1])
        return not Chooser(self._session, self._job, self._settings, agreed=self._seen).choices(self._named)

    def _refuse(self) -> None:
        """The hero stays as it was, and waits for the admin to look again."""
        self._session.memo.forget("drain choices", self._job)  # What was shown is worked out again.
        self._write(
            self._stored, "DrainRefused", "The plan that an admin confirmed no longer holds, so no drain has started."
        )
        if not self._pauses(self._record):
            self._plan_only()

    def _pauses(self, record: DrainRecord) -> bool:
        self._record = record
        if record.cancelled:
            self._report("cancelled", _CANCELLED)
        elif record.attempts >= self._settings.max_attempts:
            self._report("exhausted", f"{counted(record.attempts, 'drain')} for it failed; only an admin can retry.")
        elif self._now < record.cool_off_until:
            self._report(
                "cooling-off", f"Its last drain failed, and the next may start at {moment(record.cool_off_until)}."
            )
        else:
            return False
        if self._now < record.cool_off_until:
            self._session.wake_by(record.cool_off_until)
        return True

    def _start(self, record: DrainRecord, only: str, agreed: str = "") -> None:
        session = self._session
        chooser = Chooser(session, self._job, self._settings, agreed=agreed)
        if not (choices := chooser.choices(only)):
            self._write(record)
            self._report("blocked", _NO_DOMAIN)
            told = session.reasons.get(self._job.key, ())
            if not any(isinstance(each, VictimsTooYoung) for each in told) and (young := chooser.too_young(only)):
                session.reasons[self._job.key] = (*told, young)
            return
        best = choices[0]
        message = f"Draining {best.domain} for the job: {_cost(best)} will be evicted."
        started = record._replace(domain=best.domain, started=math.ceil(self._now), victims=agreed)
        self._write(started, "DrainStarted", message, best)
        reserve_domain(session, self._job, best.domain)
        self._report("tainting", f"{best.domain} is being drained for it.")

    def _plan_only(self) -> None:
        if not (choices := self._preview()):
            self._report("blocked", _NO_DOMAIN)
            return
        best = choices[0]
        message = f"A drain would clear {best.domain} for the job, evicting {_cost(best)}."
        if self._settings.dry_run:
            self._step((), "DrainPlannedDryRun", message, best.domain, best)
        self._report("planned", message + " Drains are only planned (hero.dryRun)." * self._settings.dry_run)

    def _give_up(self, record: DrainRecord, event: str, cause: str) -> None:
        pause = min(self._settings.cool_off * 2 ** min(max(record.attempts, 1) - 1, 30), LONGEST_COOL_OFF)
        ended = record._replace(domain="", started=0, victims="", cool_off_until=math.ceil(self._now + pause))
        release(self._session, self._job)
        self._session.held_back.add(self._job)
        self._end(ended, event, f"{cause}, and {record.domain} is released.")
        self._session.reasons.pop(self._job.key, None)
        if not self._pauses(ended):
            self._report("cooling-off", f"{cause}.")

    def _end(self, record: DrainRecord, event: str, message: str) -> None:
        self._session.draining.pop(self._job, None)
        self._write(record, event, message)

    def _write(
        self, record: DrainRecord, event: str = "", message: str = "", choice: DomainChoice | None = None
    ) -> None:
        self._record = record = record._replace(command="")
        if record != self._stored and not self._unseen:
            self._step(record.patch(self._stored), event, message, record.domain or self._stored.domain, choice)

    def _step(
        self,
        patch: tuple[tuple[str, str | None], ...],
        event: str,
        message: str,
        domain: str,
        choice: DomainChoice | None,
    ) -> None:
        assert self._job.group
        meta = self._job.group.metadata
        self._session.plan.drain_steps.append(
            DrainStep(meta.namespace, meta.name, meta.uid, patch, event, message, domain, choice)
        )

    def _report(self, state: DrainState, note: str) -> None:
        session, job, record = self._session, self._job, self._record
        under_way = state in UNDER_WAY
        choices = () if under_way or state == "blocked" else tuple(self._preview())
        leaving = self._leaving(record.domain or (choices[0].domain if choices else ""))
        if under_way:
            session.wake_by(max(record.started + self._settings.timeout, self._now + 1))
        session.plan.drains[job.key] = DrainReport(
            state,
            note,
            record.attempts,
            self._settings.max_attempts,
            domain=record.domain,
            started_at=record.started if under_way else None,
            deadline=record.started + self._settings.timeout if under_way else None,
            leaving=len(leaving) * under_way,
            cool_off_until=record.cool_off_until if self._now < record.cool_off_until else None,
            choices=choices,
        )
        if under_way != (state == "placed") or (not under_way and self._qualifies()):
            slow = leaving if record.attempts else []
            reason = HeroDrain(state, record.domain, note, min(slow, default=""), len(slow))
            session.reasons[job.key] = (*session.reasons.get(job.key, ()), reason)

    def _leaving(self, domain: str) -> list[str]:
        """The keys of the pods there that were told to stop, and have not."""
        state = self._session.state
        inside = set(members.tolist()) if (members := state.network.fabric.members.get(domain)) is not None else ()
        leaving = (task for tasks in (*state.leaving.values(), self._session.stuck) for task in tasks)
        return [task.key for task in leaving if state.nodes.records[task.node].index in inside]

    def _lack_of_room(self) -> Iterator[Reason]:
        session, job = self._session, self._job
        return filter(None, [no_room_in(session, job, unbound_batches(job), confined(session, job, NOW))])

    def _runs(self) -> bool:
        return self._job.has_minimum and not self._job.tasks[Status.PIPELINED] and self._job.ready > 0

    def _qualifies(self) -> bool:
        session, job = self._session, self._job
        if not (job.admitted and job in session.jobs) or job in session.unplaceable or session.invalid(job):
            return False
        gang = Gang(session, job)
        return bool(gang.wanted) and not session.queue_limits(job, gang.asked)

    def _choices(self) -> Sequence[DomainChoice]:
        return Chooser(self._session, self._job, self._settings).choices() if self._qualifies() else ()

    def _preview(self) -> Sequence[DomainChoice]:
        version = self._job.version, self._now // PREVIEW_SECONDS
        return self._session.memo.get("drain choices", self._job, version, self._choices)


_UNQUALIFIED = "The job no longer qualifies for a drain"
_OTHER_VICTIMS = "It would take other evictions than an admin confirmed"
_CANCELLED = "An admin cancelled its drain, or the plan that one confirmed changed. Only an admin can start another."
_BEING_FREED = "It needs no drain now: pods that are shutting down will leave room for it."
_NOT_YET = "It gets a drain once its quota admits it and only other work is in its way."
_NO_DOMAIN = "No drain can help yet: every domain that could hold it has work that may not be evicted."


def _cost(choice: DomainChoice) -> str:
    return f"{counted(choice.pods, 'pod')} with {counted(choice.gpus, 'GPU')}"
