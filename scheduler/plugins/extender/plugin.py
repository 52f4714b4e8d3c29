from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.claim import Claim, Offer
from scheduler.framework.memo import Memo
from scheduler.framework.nodes.ranking import slots_by_resource
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Cohort, Rejection
from scheduler.framework.stages import Admission, Evictions, Filtering, Scoring, Vote
from scheduler.manifests.amounts import Amounts
from scheduler.manifests.meta import Json
from scheduler.plugins.extender import conversation as wire
from scheduler.plugins.extender.bodies import job_info, node_info, queue_info, session_info, task_id, task_info
from scheduler.plugins.extender.moves import Moves, SeenMove
from scheduler.plugins.extender.settings import ExtenderSettings
from scheduler.reasons import Reason
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.reasons.extender import ExtenderFailed, ExtenderRefused
from scheduler.state.arrays import EVERY_NODE, Floats, Mask
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status, Task

if TYPE_CHECKING:
    from scheduler.framework.session import Session

R = TypeVar("R", bound=wire.Reply)
T = TypeVar("T")

#: No event tells that the extender has changed its mind, so waiting jobs are tried again this long after a timeout.
RETRY_SECONDS = 1.0
MAX_SCORE = 1e9
#: The calls that a pod cannot be placed without.
PLACING = frozenset({"predicate", "prioritize", "allocateFunc"})
FAILED = Cause(CauseCode.EXTENDER_FAILED)


def _asked_about(settings: ExtenderSettings, job: Job, task: Task) -> Task | None:
    return None if settings.urls.keys().isdisjoint({*PLACING, "preemptable", "reclaimable"}) else task


class Extender(Plugin[ExtenderSettings], Admission, Evictions, Filtering, Scoring):
    """It uses only the hooks whose answers no session keeps for the next."""

    name = "extender"
    reads = Reads(job=lambda _, job: job, pod=_asked_about, outside=True)

    @classmethod
    def read_settings(cls, arguments: Arguments) -> ExtenderSettings:
        return ExtenderSettings.read(arguments)

    def __init__(self, session: "Session", settings: ExtenderSettings, switches: frozenset[str]) -> None:
        super().__init__(session, settings, switches)
        self._talk = wire.Conversation(settings, session.config.post)
        self._moves, self._answers = Moves(session.journal), Memo()
        #: Empty in a session that only makes reports, which is never opened.
        self._calls: frozenset[str] = frozenset()
        self._barred: dict[Task, Reason] = {}
        #: By job key, the call that failed for it.
        self._failures: dict[str, Reason] = {}

    def session_opens(self) -> None:
        self._calls = frozenset(self.settings.urls)
        reply = self._ask("onSessionOpen", lambda: session_info(self.state), wire.Reply)
        if isinstance(reply, ExtenderFailed):
            self._talk.down = reply

    def session_closes(self) -> None:
        session = self.session
        self._tell_moves()
        for job in session.jobs:
            self._confirm(job)
            if (failure := self._failures.get(job.key)) and job.tasks[Status.PENDING]:
                others = (each for each in session.reasons.get(job.key, ()) if each != failure)
                session.reasons[job.key] = (failure, *(each for each in others if not each.more_nodes_would_help))
        self._ask("onSessionClose", dict, wire.Reply)
        if session.reasons:
            session.wake_by(session.now + self.settings.timeout + RETRY_SECONDS)

    def may_enqueue(self, job: Job) -> Vote | Reason:
        ask = partial(self._ask, "jobEnqueueable", lambda: {"job": job_info(self.state, job)}, wire.VoteReply)
        reply = self._once(("admit", job), ask)
        if not isinstance(reply, wire.VoteReply):
            return reply or Vote.ABSTAIN
        if reply.status < 0:
            return ExtenderRefused("does not admit the job")
        return Vote.PERMIT if reply.status else Vote.ABSTAIN

    def enqueued(self, job: Job) -> None:
        self._ask("jobEnqueued", lambda: {"job": job_info(self.state, job)}, wire.Reply)

    def queue_limits(self, job: Job, asked: Amounts) -> Reason | None:
        if "enabledOverused" not in self.switches:
            return None
        # Only an extender that hears of allocations can change its answer. It holds for the whole of a gang.
        key = (job, self.session.soft_limits) if "allocateFunc" in self._calls else job.queue
        queue = self.state.queues.records[job.queue]
        reply = self._once(
            key, lambda: self._ask("queueOverused", lambda: {"queue": queue_info(queue)}, wire.OverusedReply)
        )
        if isinstance(reply, wire.OverusedReply):
            return ExtenderRefused("finds the job's queue overused") if reply.overused else None
        return reply

    def reject_nodes_now(self, cohort: Cohort, room: Room) -> Iterator[Rejection]:
        if not (task := self._managed(cohort)) or not self._calls & PLACING:
            return
        if self._talk.down and not self.settings.ignorable:
            self._bar(task, self._talk.down)
        if task in self._barred:
            yield Rejection(self.state.nodes.exists, FAILED)
        elif "predicate" in self._calls:
            journal = self.session.journal
            version = task, room, len(journal.entries), journal.rollbacks
            yield from self._answers.get("predicate", None, version, lambda: self._predicate(task, room))

    def goes_pod_by_pod(self, cohort: Cohort) -> bool:
        return self._managed(cohort) is not None

    def score_nodes_now(self, cohort: Cohort, feasible: Mask) -> Floats | None:
        if not (task := self._managed(cohort)) or "prioritize" not in self._calls:
            return None
        nodes = self.state.nodes
        records = [nodes.records[name] for name in self._names(feasible)]
        reply = self._ask(
            "prioritize", lambda: {"task": task_info(task), "nodes": list(map(node_info, records))}, wire.ScoresReply
        )
        if isinstance(reply, wire.ScoresReply) and not reply.error_message:
            return np.clip([reply.node_score.get(name, 0.0) for name in nodes.names], -MAX_SCORE, MAX_SCORE)
        self._bar_on_error(task, reply, "cannot score nodes for")
        return None

    def preemptable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        call = "reclaimable" if claim.reclaims else "preemptable"
        pending = filter(self.settings.manages, claim.job.tasks[Status.PENDING].values())
        if call not in self._calls or not (evictor := min(pending, key=self.session.task_order, default=None)):
            return Offer.ABSTAIN
        going = tuple(dict.fromkeys((*beside, *victims)))

        def body() -> Json:
            return {"evictor": task_info(evictor), "evictees": list(map(task_info, going))}

        reply = self._once((call, claim.job, going), lambda: self._ask(call, body, wire.VictimsReply))
        if isinstance(reply, ExtenderFailed):
            self._failures[claim.job.key] = reply
            return Offer.VETO
        if not (reply and reply.status):
            return Offer.ABSTAIN
        return Offer.OFFER if reply.uids.issuperset(map(task_id, going)) else Offer.VETO

    reclaimable = preemptable

    def _predicate(self, task: Task, room: Room) -> list[Rejection]:
        """Only the nodes that could otherwise take the pod are asked about."""
        nodes, info = self.state.nodes, task_info(task)
        allowed = self.session.placer.allowed(self.state.jobs[task.job].queue, task.shape)

        def body(name: str) -> Json:
            return {"task": info, "node": node_info(nodes.records[name])}

        refused: dict[Cause, list[int]] = {}
        for name in self._names(allowed & slots_by_resource(nodes, room, task.shape, EVERY_NODE).all(axis=0)):
            reply, index = self._ask("predicate", partial(body, name), wire.PredicateReply), nodes.records[name].index
            if isinstance(reply, ExtenderFailed):
                self._failures[task.job] = reply
                refused.setdefault(FAILED, []).append(index)
            elif reply and reply.status:
                cause = Cause(CauseCode.EXTENDER, detail=wire.quoted(reply.status))
                refused.setdefault(cause, []).append(index)
        return [Rejection(nodes.mask_of(indexes), cause) for cause, indexes in refused.items()]

    def _confirm(self, job: Job) -> None:
        """Takes back the job's new bindings that the extender objects to, and any that the gang cannot keep then."""
        session = self.session
        fresh = [task for task in job.tasks[Status.BOUND].values() if task.fresh]
        if barred := [task for task in fresh if task in self._barred]:
            self._failures[job.key] = self._barred[barred[0]]
            self._take_back(job, barred if job.can_spare(barred) else fresh)
        if (fresh := [task for task in fresh if task.fresh]) and "enableJobReady" in self.switches:
            reply = self._ask("jobReady", lambda: {"job": job_info(self.state, job)}, wire.ReadyReply)
            if reply and not (isinstance(reply, wire.ReadyReply) and reply.status):
                reason = reply if isinstance(reply, ExtenderFailed) else ExtenderRefused("finds the job not ready")
                session.reasons[job.key] = (reason,)
                self._take_back(job, fresh)

    def _take_back(self, job: Job, tasks: Sequence[Task]) -> None:
        """Room that was freed for the job stays its own, or it would evict for it again."""
        session = self.session
        for task in tasks:
            node = task.node
            session.journal.unplace(task)
            if task.nominated:
                session.journal.place([task], Status.PIPELINED, [node], ())
        if job.tasks[Status.PIPELINED] and job.key in self._failures:
            session.reasons[job.key] = (self._failures[job.key],)

    def _ask(self, call: str, body: Callable[[], Json], into: type[R]) -> R | ExtenderFailed | None:
        """None if the call has no verb, or has failed and may be ignored."""
        if call not in self._calls:
            return None
        if call not in ("allocateFunc", "deallocateFunc"):
            self._tell_moves()
        reply = self._talk.call(call, body, into)
        return None if isinstance(reply, ExtenderFailed) and self.settings.ignorable else reply

    def _tell_moves(self) -> None:
        for change in self._moves.news() if self._calls & {"allocateFunc", "deallocateFunc"} else ():
            if self.settings.manages(change.task):
                call = "allocateFunc" if change.allocated else "deallocateFunc"
                reply = self._ask(call, partial(_event, change), wire.EventReply)
                if change.allocated:
                    self._bar_on_error(change.task, reply, "refuses to allocate")

    def _bar_on_error(self, task: Task, reply: wire.EventReply | ExtenderFailed | None, verdict: str) -> None:
        if isinstance(reply, ExtenderFailed):
            self._bar(task, reply)
        elif reply and reply.error_message:
            self._bar(task, ExtenderRefused(f"{verdict} pod {task.name}: {wire.quoted(reply.error_message)}"))

    def _bar(self, task: Task, reason: Reason) -> None:
        self._barred[task] = self._failures[task.job] = reason

    def _once(self, key: Hashable, ask: Callable[[], T]) -> T:
        return self._answers.get("answers", key, None, ask, keep=100_000)

    def _managed(self, cohort: Cohort) -> Task | None:
        return cohort.task if cohort.task and self.settings.manages(cohort.task) else None

    def _names(self, mask: Mask) -> list[str]:
        return sorted(self.state.nodes.names[index] for index in np.flatnonzero(mask).tolist())


def _event(change: SeenMove) -> Json:
    return {"task": task_info(change.task) | {"NodeName": change.node}}
