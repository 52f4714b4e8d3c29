"""All that the plan over time is made from, copied out of the state, so that it can be made without holding that."""

from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from scheduler.framework.session import Session
from scheduler.framework.site import SOON, Keeping
from scheduler.manifests.amounts import Amounts
from scheduler.manifests.gpus import measure
from scheduler.placement.confinement import within_its_rules
from scheduler.placement.kept.demand import Demand, demand_of, minimum_of
from scheduler.placement.kept.keeping import as_arrays
from scheduler.placement.kept.soonest import Prospect
from scheduler.placement.models import charges_of, models_of
from scheduler.plugins.reservation.plugin import Reservations, ReservationSettings
from scheduler.reasons import Reason
from scheduler.reasons.causes import CauseCode
from scheduler.reasons.gang import PodsBeingMade
from scheduler.reasons.health import BackingOff
from scheduler.reasons.kept import RoomKept
from scheduler.reasons.nodes import RoomBeingFreed
from scheduler.reasons.queue import NamespaceQuota, QueueLimit
from scheduler.state.arrays import Mask
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status
from scheduler.times.run_times import RunTime
from scheduler.times.runs import RunBook, began
from scheduler.times.windows import Window, WindowBook

#: Of a longer line, only the first of each queue are planned.
MOST_PLANNED = 5_000
JOBS_A_STEP = 64
#: What a quota is for: a queue's key, that with a user, or a namespace in a tuple.
QuotaKey = Hashable
#: A queue, a namespace and a name.
User = tuple[str, str, str]


class Running(NamedTuple):
    key: str
    title: str
    queue: str
    began: float
    end: float
    run_time: RunTime
    held: Amounts
    accounts: tuple[QuotaKey, ...]
    #: By node, in thousandths.
    gpus: dict[str, int]
    user: User


class Waiting(NamedTuple):
    key: str
    title: str
    queue: str
    priority: int
    run_time: RunTime
    demand: Demand
    #: What it costs its queue, and where a queue has amounts by model, that for each with the model's nodes.
    asked: Amounts
    by_model: tuple[tuple[Amounts, Mask], ...]
    accounts: tuple[QuotaKey, ...]
    not_before: float
    #: Whether it has a place already, or lacks only its pods.
    is_due: bool
    #: Whether it lacks quota, which may be only what is promised or kept. Neither is counted here.
    lacks_quota: bool
    #: The windows that do not invite it.
    windows: tuple[Window, ...]
    room: Keeping | None
    user: User
    created: float


@dataclass(frozen=True)
class Outlook:
    now: float
    prospect: Prospect
    names: list[str]
    running: list[Running]
    #: Each queue's in the order of its line.
    waiting: list[Waiting]
    #: What is left of each quota.
    left: dict[QuotaKey, Amounts]
    #: By queue: its priority, and the GPUs that it holds and deserves, in thousandths.
    shares: dict[str, tuple[int, int, int]]
    #: None unless room is kept for the first in line, and waiting earns a turn.
    keeping: ReservationSettings | None


class _Needs(NamedTuple):
    """The part of `Waiting` that is dear to work out."""

    demand: Demand
    asked: Amounts
    by_model: tuple[tuple[Amounts, Mask], ...]


class Survey:
    """Makes an outlook in short steps, between which the state may change.

    What runs and what is free are read in the last step, so they agree. A job that comes meanwhile is left out.
    """

    def __init__(self) -> None:
        self._layout: object = None
        self._line: deque[str] = deque()
        self._needs: dict[Job, _Needs] = {}

    @property
    def is_nearly_done(self) -> bool:
        """Whether the next step is the last, unless nodes come meanwhile."""
        return self._layout is not None and not self._line

    def step(self, session: Session, reasons: Mapping[str, tuple[Reason, ...]]) -> Outlook | None:
        """For a session in which nothing has moved. `reasons` are those of the last plan."""
        state = session.state

        def still_waiting(keys: Iterable[str]) -> list[Job]:
            jobs = (job for key in keys if key in reasons and (job := state.jobs.get(key)))
            return [job for job in jobs if job.queue in state.queues.records and waiting_helps(job, reasons[job.key])]

        if self._layout != (layout := (tuple(state.nodes.rows), state.nodes.size)):
            self._layout, self._needs = layout, {}
            self._line = deque(job.key for job in _first_in_line(session, still_waiting(reasons)))
        elif self._line:
            for job in still_waiting([self._line.popleft() for _ in range(min(JOBS_A_STEP, len(self._line)))]):
                if needs := _needs_of(session, job):
                    self._needs[job] = needs
        else:
            jobs = still_waiting(job.key for job in self._needs)
            return _outlook(session, {job: self._needs[job] for job in jobs if job in self._needs}, reasons)
        return None


def outlook_of(session: Session, reasons: Mapping[str, tuple[Reason, ...]]) -> Outlook:
    """A whole survey at once."""
    survey = Survey()
    while not (outlook := survey.step(session, reasons)):
        pass
    return outlook


def _outlook(session: Session, jobs: dict[Job, _Needs], reasons: Mapping[str, tuple[Reason, ...]]) -> Outlook:
    state, now, book = session.state, session.now, session.state.book(RunBook)
    left = _quotas_left(session, list(jobs), reasons)
    accounts = cache(partial(_accounts, session, left))
    running = [
        Running(
            *(job.key, job.title, job.queue, began(job, now), end, book.run_time_of(job), dict(job.held)),
            accounts(job.queue, job.namespace, job.user),
            _gpus_by_node(job),
            (job.queue, job.namespace, job.user),
        )
        for job, end in book.running(now).items()
    ]
    waiting = [
        _waiting(session, job, needs, reasons[job.key], accounts(job.queue, job.namespace, job.user))
        for job, needs in jobs.items()
    ]
    tree = state.queues
    shares = {
        key: (tree.records[key].manifest.spec.priority, measure(tree.total(key).allocated), measure(deserved))
        for key in {each.queue for each in waiting}
        for deserved in [session.queue_deserved(key)]
    }
    setup = session.config.setup_of(Reservations.name)
    keeping = setup.settings if setup and isinstance(setup.settings, ReservationSettings) else None
    return Outlook(now, Prospect.of(session), list(state.nodes.names), running, waiting, left, shares, keeping)


def waiting_helps(job: Job, reasons: tuple[Reason, ...]) -> bool:
    """Measured load is not foreseen."""
    if not job.group or (job.ready and job.has_minimum and not job.awaits_release):
        return False
    for each in reasons:
        if each.permanent or (each.stage in ("gang", "manifest") and not isinstance(each, BackingOff | PodsBeingMade)):
            return False
    return not is_held_by_load(reasons)


def is_held_by_load(reasons: tuple[Reason, ...]) -> bool:
    causes = {each.cause.code for reason in reasons for each in getattr(reason, "causes", ())}
    return CauseCode.LOAD in causes and CauseCode.INSUFFICIENT not in causes


def _first_in_line(session: Session, jobs: list[Job]) -> list[Job]:
    lines: dict[str, list[Job]] = {}
    for job in sorted(jobs, key=session.job_order):
        lines.setdefault(job.queue, []).append(job)
    places = ((place, queue, job) for queue, line in lines.items() for place, job in enumerate(line))
    return [job for *_, job in sorted(places, key=lambda each: each[:2])[:MOST_PLANNED]]


def _quotas_left(
    session: Session, jobs: list[Job], reasons: Mapping[str, tuple[Reason, ...]]
) -> dict[QuotaKey, Amounts]:
    """Capabilities, and any other limit that a job has been refused for."""
    tree, charges = session.state.queues, session.state.charges
    left: dict[QuotaKey, Amounts] = {}
    for queue, user in {(job.queue, job.user) for job in jobs}:
        for key in tree.path(queue):
            record = tree.records[key]
            if record.capability:
                left[key] = _less(record.capability, [tree.total(key).allocated])
            if record.user_capability and isinstance(record.user_capability, dict) and (key, user) not in left:
                below = [each for each in charges.by_namespace if key in tree.path(each)]
                held = [
                    charges.of_user(each, own, user).allocated for each in below for own in charges.by_namespace[each]
                ]
                left[key, user] = _less(record.user_capability, held)
    for job in jobs:
        for reason in reasons[job.key]:
            if isinstance(reason, QueueLimit | NamespaceQuota):
                account = reason.queue if isinstance(reason, QueueLimit) else (job.namespace,)
                for each in reason.shortfalls:
                    if each.limited_by not in ("cluster", "factor"):
                        left.setdefault(account, {}).setdefault(each.resource, each.limit - each.allocated)
    return left


def _less(limits: Amounts, held: list[Amounts]) -> Amounts:
    return {name: most - sum(each.get(name, 0) for each in held) for name, most in limits.items()}


def _accounts(
    session: Session, left: Mapping[QuotaKey, Amounts], queue: str, namespace: str, user: str
) -> tuple[QuotaKey, ...]:
    path = session.state.queues.path(queue) if left else ()
    return tuple(each for each in (*path, *[(key, user) for key in path], (namespace,)) if each in left)


def _gpus_by_node(job: Job) -> dict[str, int]:
    gpus: dict[str, int] = {}
    for task in (*job.tasks[Status.BOUND].values(), *job.pods_beside.values()):
        gpus[task.node] = gpus.get(task.node, 0) + task.holding.thousandths
    return gpus


def _needs_of(session: Session, job: Job) -> _Needs | None:
    state = session.state
    if not (minimum := minimum_of(session, job)):
        return None
    demand, batches = demand_of(session, job, minimum), [each[0] for each in minimum]
    if (within := within_its_rules(session, job, SOON).within) is not None:
        demand = demand.on(within)
    models = models_of(session, job, [each.shape for each in batches]) if state.queues.names_models else ()
    by_model = tuple(
        (charges_of(session, job, batches, each), state.gpus.numbers == state.gpus.models.index(each))
        for each in models
    )
    return _Needs(demand, charges_of(session, job, batches, None), by_model)


def _waiting(
    session: Session, job: Job, needs: _Needs, reasons: tuple[Reason, ...], accounts: tuple[QuotaKey, ...]
) -> Waiting:
    state, windows, room = session.state, session.state.book(WindowBook), session.state.kept.get(job.key)
    return Waiting(
        *(job.key, job.title, job.queue, state.priority_of(job), state.book(RunBook).run_time_of(job), *needs),
        accounts=accounts,
        not_before=max((each.until for each in reasons if isinstance(each, BackingOff)), default=0),
        is_due=any(isinstance(each, RoomBeingFreed | PodsBeingMade) for each in reasons),
        lacks_quota=any(
            isinstance(each, QueueLimit) or (isinstance(each, RoomKept) and not each.nodes) for each in reasons
        ),
        windows=tuple(each for each in windows.windows(session.now) if not windows.invites(each, job.queue)),
        room=as_arrays(session, room) if room else None,
        user=(job.queue, job.namespace, job.user),
        created=job.created or session.now,
    )
