"""State in, plan out."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from scheduler.actions.health.broken import is_broken, keep_vacated_nodes, shun_rejecting_nodes
from scheduler.actions.windows import open_windows
from scheduler.engine.all_reasons import all_reasons
from scheduler.engine.nominees import outrank_nominees
from scheduler.engine.screening import barred, cannot_start, never_fits
from scheduler.framework.journal import Move, PhaseChange
from scheduler.framework.memo import Memo
from scheduler.framework.plugin import Plugin
from scheduler.framework.session import Session
from scheduler.framework.setup import Config
from scheduler.framework.stages import Granting
from scheduler.manifests.volcano.scheduling import Phase
from scheduler.placement.holds import restore_holds
from scheduler.placement.kept.keeping import kept_for_the_plan, restore_kept_rooms
from scheduler.plan.plan import Binding, Eviction, Mark, Nomination, Plan
from scheduler.reasons import Reason
from scheduler.state.arrays import Ints
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status, Task
from scheduler.times.runs import RunBook

#: Given an action's name, a context in which it runs. The engine has no clock to time actions by itself.
AroundAction = Callable[[str], AbstractContextManager[object]]
#: How long past its deletion deadline a pod is still waited for.
PATIENCE_S = 30.0


class Round(NamedTuple):
    """A session's plan, and what it shows about the waiting jobs that it left out."""

    plan: Plan
    #: The jobs whose pods or standing it changed.
    moved: set[Job]
    #: Those that counting could not rule out.
    tried: set[Job]
    #: Those that would have taken room, had there been any.
    in_line: set[Job]
    #: Whether a job later in line may have found more room, or more victims, than one before it.
    freed_room: bool
    #: Whether it moved no pod, and would have moved none whichever other jobs waited.
    is_still: bool
    #: Whether it may have left some claims to victims for the next session.
    has_put_off: bool
    #: Those that it looked at only for free room, and what the next session will find of that.
    woken: set[Job]
    free: Ints


def schedule(state: State, config: Config, now: float, memo: Memo | None = None) -> Plan:
    """Runs one session and leaves the state as it was. The same input gives the same plan."""
    return decide(Session(state, config, now, memo or Memo()), state.waiting_jobs()).plan


def decide(session: Session, jobs: list[Job], around: AroundAction = nullcontext) -> Round:
    """As `schedule`, for those of the waiting jobs, which are in the order of their keys."""
    plan = session.plan
    # Marks that no action claims are lifted.
    plan.marks = [Mark(node, "", "") for node in sorted(session.state.drains.marks)]
    try:
        is_unseen = _give_up_on_stuck_pods(session)
        open_windows(session)
        session.open()
        standing = {job: _screen(session, job) for job in jobs}
        restore_holds(session)
        restore_kept_rooms(session, standing)
        session.asleep.begin(session, jobs)
        session.wake = partial(_wake, session, standing)
        session.soft_limits = True
        for action in session.config.actions:
            session.takings = plan.takings.setdefault(action.name, [])
            with around(action.name):
                action.run(session)
                if session.state.nominees and action.name == "allocate":
                    outrank_nominees(session)
        for action in session.config.actions:
            action.finish(session)
        session.close()
        plan.kept = kept_for_the_plan(session)
        for job, reasons in standing.items():
            if found := tuple(all_reasons(session, job, reasons)):
                plan.reasons[job.key] = found
        _record_moves(session, plan)
        if session.nominated and (plan.evictions or is_unseen):
            session.wake_by(session.now + PATIENCE_S)
        _record_nominations(session, plan, list(standing))
        _record_standings(session, plan, list(standing))
        return _round(session, plan)
    finally:
        session.journal.undo_to(0)


def _round(session: Session, plan: Plan) -> Round:
    moves = [each for each in session.journal.entries if isinstance(each, Move)][len(session.stuck) :]
    before = _standings_before(session)
    moved = {job for job in before if job not in session.on_trial or before[job] != (job.phase, job.hopeless)}
    moved.update(job for move in moves for task in move.tasks[:1] if (job := session.state.jobs.get(task.job)))
    changed_hands = plan.kept.keys() ^ session.state.kept.keys()
    moved.update(filter(None, map(session.state.jobs.get, changed_hands)))
    in_line = {job for job in session.jobs if job.admitted and job not in session.unplaceable} | session.on_trial
    freed_room = bool(session.victims_weighed) or any(move.status is not Status.PENDING for move in moves)
    freed_room |= any(_is_left_idle(session, key) for key in changed_hands if key not in plan.kept)
    is_busy = (
        moves
        or session.broken
        or session.has_deferred
        or plan.nominations
        or plan.kept != session.state.kept
        or plan.drains
        or session.state.drains.recorded()
    )
    weighs_demand = any(plugin.weighs_demand() for plugin in session.plugins[Plugin.weighs_demand])
    is_still = not (is_busy or plan.postponed or weighs_demand)
    nodes, book = session.state.nodes, session.state.book(RunBook)
    free = nodes.free(Room.FUTURE).copy()
    for task in (task for job in session.nominated for task in job.tasks[Status.PIPELINED].values()):
        free[:, nodes.records[task.node].index] += book.request_of(task.shape).astype(np.int64)
    has_started = any(task.fresh and task.nominated for job in session.nominated for task in job.placed_tasks())
    has_put_off = bool(session.victims_weighed) or has_started
    return Round(plan, moved, session.tried, in_line, freed_room, is_still, has_put_off, session.woken, free)


def _is_left_idle(session: Session, key: str) -> bool:
    """Whether its owner has not moved into the room that was kept for it."""
    job = session.state.jobs.get(key)
    return bool(job and session.state.kept[key].amounts.keys() - {task.node for task in job.placed_tasks()})


def _give_up_on_stuck_pods(session: Session) -> bool:
    """Returns whether the watch has yet to show any victim's deadline."""
    is_unseen = False
    for task in [task for tasks in session.state.leaving.values() for task in tasks]:
        if is_stuck(task, session.now):
            session.stuck.append(task)
        elif deadline := task.pod.metadata.deletion_timestamp:
            session.wake_by(deadline.timestamp() + PATIENCE_S)
        else:
            is_unseen = True
    session.stuck.sort(key=attrgetter("key"))
    for task in session.stuck:
        session.journal.give_up_on(task)
    return is_unseen


def is_stuck(task: Task, now: float) -> bool:
    deadline = task.pod.metadata.deletion_timestamp
    return deadline is not None and now >= deadline.timestamp() + PATIENCE_S


def _screen(session: Session, job: Job) -> tuple[Reason, ...]:
    """Enters the job in the session unless it is barred. Returns the reasons that no action can lift."""
    if job.group:
        session.journal.set_phase(job, job.due_phase())
    if job.phase in ("Running", "Completed") and not job.unbound:
        return ()
    if job.told_idle and not job.tasks[Status.BOUND]:
        # It would take its room straight back from the job that it made way for.
        session.held_back.add(job)
    if is_broken(session, job):
        session.broken.append(job)
        keep_vacated_nodes(session, job)
    shun_rejecting_nodes(session, job)
    for plugin in session.plugins[Granting.prepare]:
        if unprepared := plugin.prepare(job):
            session.plan.postponed.add(job.key)
            session.wake_by(math.floor(session.now) + 1)
            return tuple(filter(None, (barred(session, job), unprepared)))
    bar = barred(session, job)
    never = never_fits(session, job) if job.group else None
    session.journal.set_hopeless(job, bool(never) or cannot_start(session, job, bar))
    if never:
        session.unplaceable.add(job)
    if not bar:
        session.jobs.append(job)
    return tuple(filter(None, (bar, never)))


def _wake(session: Session, standing: dict[Job, tuple[Reason, ...]], job: Job) -> bool:
    session.asleep.take(job)
    session.woken.add(job)
    session.soft_limits = False
    standing[job] = _screen(session, job)
    session.soft_limits = True
    return session.jobs[-1:] == [job]


def _record_moves(session: Session, plan: Plan) -> None:
    """Only where each pod has ended up counts."""
    first: dict[Task, Status] = {}
    why: dict[Task, tuple[str, str]] = {}
    for entry in session.journal.entries:
        if isinstance(entry, Move):
            for task in entry.tasks:
                first.setdefault(task, entry.status)
            if entry.why:
                why[entry.tasks[0]] = entry.why
    for task, status in first.items():
        if (status, task.status) == (Status.PENDING, Status.BOUND):
            plan.bindings.append(Binding(*_identity(task), task.grants))
        elif (status, task.status) == (Status.BOUND, Status.LEAVING):
            started = at.timestamp() if (at := task.pod.status.start_time) else 0.0
            plan.evictions.append(Eviction(*_identity(task), *why[task], task.holding.thousandths, started))


def _record_nominations(session: Session, plan: Plan, jobs: list[Job]) -> None:
    for job in jobs:
        keeps_room = job in session.nominated
        changed = [
            Nomination(*_identity(task))._replace(node=node)
            for status in (Status.PENDING, Status.PIPELINED)
            for task in job.tasks[status].values()
            if (node := task.node if keeps_room else "") != task.nominated
        ]
        plan.nominations += sorted(changed)


def _identity(task: Task) -> tuple[str, str, str, str, str]:
    meta = task.pod.metadata
    return meta.namespace, meta.name, meta.uid, task.node, task.job


def _standings_before(session: Session) -> dict[Job, tuple[Phase, bool]]:
    before: dict[Job, tuple[Phase, bool]] = {}
    for entry in session.journal.entries:
        if isinstance(entry, PhaseChange):
            before.setdefault(entry.job, (entry.phase, entry.hopeless))
    return before


def _record_standings(session: Session, plan: Plan, jobs: list[Job]) -> None:
    before = _standings_before(session)
    victims = [session.state.jobs[eviction.job] for eviction in plan.evictions]
    for job in dict.fromkeys([*jobs, *victims]):
        phase, hopeless = before.get(job, (job.phase, job.hopeless))
        if job.group and (due := job.due_phase()) != phase:
            plan.phases[job.key] = due
        if job.hopeless != hopeless:
            plan.hopeless[job.key] = job.hopeless
