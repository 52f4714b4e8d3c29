"""A trace by its own clock: jobs arrive, wait, run and end. One that loses a pod starts again from nothing."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from scheduler.engine.config import Config
from scheduler.engine.settle import MAX_SESSIONS
from scheduler.replay.meter import Meter, Seat
from scheduler.replay.stage import START, ReplayedCluster, number_of
from scheduler.replay.trace import Fleet, TraceJob

#: A job that was evicted so often is given up, so that a config that evicts in circles comes to an end.
MAX_EVICTIONS = 100
#: Between two arrivals or ends, the engine is woken no more often than this.
MAX_WAKES = 100


@dataclass(slots=True)
class Run:
    """What became of a job. Times are in seconds from the first arrival."""

    job: TraceJob
    #: Its queue or, if the trace has only one, its namespace.
    team: str
    #: When its present or last attempt began.
    started: float | None = None
    ended: float | None = None
    evictions: int = 0
    #: How long the attempts that were evicted had run.
    lost: float = 0
    #: Why it never ended, if so.
    reason: str = ""
    seats: list[Seat] = field(default_factory=list)

    @property
    def waited(self) -> float | None:
        """In all, before and between its attempts. None unless it ran to its end."""
        return None if self.ended is None or self.started is None else self.started - self.job.submitted - self.lost


class Moment(NamedTuple):
    """What holds from then until the next one. GPUs are in thousandths."""

    at: float
    allocated: int
    fragmented: int
    waiting: int
    fairness: float
    #: So far.
    evictions: int


@dataclass(frozen=True)
class Played:
    #: In thousandths.
    gpus: int
    runs: list[Run]
    moments: list[Moment]
    #: "queue" or "namespace".
    team_kind: str


def play(jobs: Sequence[TraceJob], fleet: Fleet, config: Config, tick: Callable[[], None] = lambda: None) -> Played:
    """`tick` is called for each job as it ends."""
    first, kind = min(job.submitted for job in jobs), "queue" if len({job.queue for job in jobs}) > 1 else "namespace"
    in_order = sorted((replace(job, submitted=job.submitted - first) for job in jobs), key=lambda job: job.submitted)
    runs = [Run(job, getattr(job, kind)) for job in in_order]
    return Played(fleet.gpus, runs, _Player(runs, fleet, config, tick).play(), kind)


def fairness(asked: Counter[str], held: Counter[str], gpus: int) -> float:
    """Jain's index of how much of its max-min fair share each team holds: 1 if all fare alike, 1/n if one has all."""
    demands = sorted((amount, team) for team, amount in asked.items() if amount)
    left, parts = float(gpus), []
    for i, (amount, team) in enumerate(demands):
        share = min(amount, left / (len(demands) - i))
        left -= share
        parts.append(min(1, held[team] / share) if share else 1)
    return sum(parts) ** 2 / (len(parts) * sum(part * part for part in parts)) if any(parts) else 1.0


class _Player:
    def __init__(self, runs: list[Run], fleet: Fleet, config: Config, tick: Callable[[], None]) -> None:
        jobs = [run.job for run in runs]
        self._runs, self._gpus, self._tick = runs, fleet.gpus, tick
        self._stage, self._meter = ReplayedCluster(fleet, jobs, config), Meter(fleet, jobs)
        self._arrivals = deque(range(len(runs)))
        #: A heap of when, which job, and after how many evictions.
        self._ends: list[tuple[float, int, int]] = []
        self._asked: Counter[str] = Counter()
        self._held: Counter[str] = Counter()
        self._evictions = 0

    def play(self) -> list[Moment]:
        moments, wake, wakes = [], math.inf, 0
        while (due := self._next_event()) < math.inf:
            now, wakes = (wake, wakes + 1) if wake < due and wakes < MAX_WAKES else (due, 0)
            self._take_events(now)
            wake = self._decide(now)
            meter, waiting = self._meter, self._asked.total() - self._meter.allocated
            fair = fairness(self._asked, self._held, self._gpus) if waiting else 1.0
            moments.append(Moment(now, meter.allocated, meter.fragmented, waiting, fair, self._evictions))
        for key, reasons in self._stage.engine.session(START + moments[-1].at).reasons.items():
            self._runs[number_of(key)].reason = reasons[0].message
        return moments

    def _next_event(self) -> float:
        while self._ends and self._ends[0][2] != self._runs[self._ends[0][1]].evictions:
            heapq.heappop(self._ends)
        arrival = self._runs[self._arrivals[0]].job.submitted if self._arrivals else math.inf
        return min(arrival, self._ends[0][0] if self._ends else math.inf)

    def _take_events(self, now: float) -> None:
        while self._ends and self._ends[0][0] <= now:
            _, number, evictions = heapq.heappop(self._ends)
            if evictions == self._runs[number].evictions:
                self._runs[number].ended = now
                self._remove(number)
                self._tick()
        while self._arrivals and self._runs[self._arrivals[0]].job.submitted <= now:
            self._submit(self._arrivals.popleft())

    def _decide(self, now: float) -> float:
        """Returns when the engine wants to be woken."""
        engine = self._stage.engine
        for _ in range(MAX_SESSIONS):
            plan = engine.session(START + now)
            for binding in plan.bindings:
                run = self._runs[number := number_of(binding.job)]
                run.seats.append(self._meter.take(binding, run.job.needs))
                self._held[run.team] += run.job.needs.gpus
                if len(run.seats) == run.job.pods:
                    run.started = now
                    heapq.heappush(self._ends, (now + run.job.duration, number, run.evictions))
            for number in sorted({number_of(each.job) for each in plan.evictions}):
                self._evict(number, now)
            if not engine.stale:
                break
        return plan.wake_at - START if plan.wake_at and plan.wake_at > START + now else math.inf

    def _evict(self, number: int, now: float) -> None:
        run = self._runs[number]
        run.lost += 0 if run.started is None else now - run.started
        run.started, run.evictions = None, run.evictions + 1
        self._evictions += 1
        self._remove(number)
        if run.evictions < MAX_EVICTIONS:
            self._submit(number)
        else:
            run.reason = f"It was evicted {MAX_EVICTIONS} times."

    def _submit(self, number: int) -> None:
        run = self._runs[number]
        self._stage.submit(number, run.job)
        self._asked[run.team] += run.job.gpus

    def _remove(self, number: int) -> None:
        run = self._runs[number]
        self._stage.remove(number)
        self._asked[run.team] -= run.job.gpus
        self._held[run.team] -= len(run.seats) * run.job.needs.gpus
        while run.seats:
            self._meter.release(run.seats.pop(), run.job.needs)
