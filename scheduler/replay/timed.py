"""A trace by its own clock: jobs arrive, wait, run and end. One that loses a pod starts again from nothing."""

import heapq
import math
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from scheduler.engine.config import Config
from scheduler.engine.live import Engine
from scheduler.engine.settle import MAX_SESSIONS
from scheduler.replay.failures import RECOVERY_S, Failure, Outages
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
    #: How long its present or last attempt lasts: its duration, or else its limit.
    length: float = 0
    evictions: int = 0
    attempt: int = 0
    #: When a node of its present attempt died, if one has.
    hit_at: float | None = None
    #: The GPUs that it held on healthy nodes after such failures, in thousandths, times the seconds.
    stranded: float = 0
    #: How long the attempts that did not end had held their GPUs.
    lost: float = 0
    #: Why it never ended, if so.
    reason: str = ""
    seats: list[Seat] = field(default_factory=list)

    @property
    def timed_out(self) -> bool:
        return self.ended is not None and self.length < self.job.duration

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
    #: None if no node was to fail.
    failures: int | None = None


def play(
    jobs: Sequence[TraceJob],
    fleet: Fleet,
    config: Config,
    tick: Callable[[], None] = lambda: None,
    *,
    failures: Sequence[Failure] | None = None,
    recovery: float = RECOVERY_S,
    watch: Callable[[Engine], None] = lambda _: None,
) -> Played:
    """`tick` is called for each job as it ends. A job whose node dies is submitted again `recovery` seconds later.

    `watch` is called whenever the engine has decided all that it can for the moment.
    """
    first, kind = min(job.submitted for job in jobs), "queue" if len({job.queue for job in jobs}) > 1 else "namespace"
    in_order = sorted((replace(job, submitted=job.submitted - first) for job in jobs), key=lambda job: job.submitted)
    runs = [Run(job, getattr(job, kind)) for job in in_order]
    shifted = [each._replace(at=each.at - first) for each in failures or ()]
    moments = _Player(runs, fleet, config, tick, Outages(shifted, len(fleet.machines)), recovery).play(watch)
    seen = sum(each.at <= moments[-1].at and each.at + each.duration >= 0 for each in shifted)
    return Played(fleet.gpus, runs, moments, kind, None if failures is None else seen)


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
    def __init__(
        self, runs: list[Run], fleet: Fleet, config: Config, tick: Callable[[], None], outages: Outages, recovery: float
    ) -> None:
        jobs = [run.job for run in runs]
        self._runs, self._gpus, self._tick = runs, fleet.gpus, tick
        self._stage, self._meter = ReplayedCluster(fleet, jobs, config), Meter(fleet, jobs)
        self._arrivals = deque(range(len(runs)))
        #: A heap of when, which job, and which attempt.
        self._ends: list[tuple[float, int, int]] = []
        self._asked: Counter[str] = Counter()
        self._held: Counter[str] = Counter()
        self._evictions = 0
        self._outages, self._recovery = outages, recovery
        #: The jobs whose present attempt has lost a node.
        self._hit: set[int] = set()
        self._now = 0.0

    def play(self, watch: Callable[[Engine], None]) -> list[Moment]:
        moments, wake, wakes = [], math.inf, 0
        while (due := self._next_event()) < math.inf:
            now, wakes = (wake, wakes + 1) if wake < due and wakes < MAX_WAKES else (due, 0)
            self._take_events(now)
            wake = self._decide(now)
            watch(self._stage.engine)
            meter, waiting = self._meter, self._asked.total() - self._meter.allocated
            fair = fairness(self._asked, self._held, self._gpus) if waiting else 1.0
            moments.append(Moment(now, meter.allocated, meter.fragmented, waiting, fair, self._evictions))
        for key, reasons in self._stage.engine.session(START + moments[-1].at).reasons.items():
            self._runs[number_of(key)].reason = reasons[0].message
        return moments

    def _next_event(self) -> float:
        while self._ends and self._ends[0][2] != self._runs[self._ends[0][1]].attempt:
            heapq.heappop(self._ends)
        arrival = self._runs[self._arrivals[0]].job.submitted if self._arrivals else math.inf
        hit = () if self._outages.are_widespread else (self._runs[number].hit_at or 0 for number in self._hit)
        due = min(arrival, self._ends[0][0] if self._ends else math.inf, *(at + self._recovery for at in hit))
        has_work = due < math.inf or self._hit or (self._outages.down and self._asked.total())
        return min(due, max(0.0, self._outages.next_at)) if has_work else math.inf

    def _take_events(self, now: float) -> None:
        while self._ends and self._ends[0][0] <= now:
            _, number, attempt = heapq.heappop(self._ends)
            if attempt == (run := self._runs[number]).attempt:
                run.ended = now
                if run.timed_out or not run.job.cut_short:
                    self._stage.learn_from(number, run.length)
                self._remove(number)
                self._tick()
        self._take_failures(now)
        while self._arrivals and self._runs[self._arrivals[0]].job.submitted <= now:
            self._submit(self._arrivals.popleft())

    def _take_failures(self, now: float) -> None:
        down = self._outages.down
        for run in (self._runs[number] for number in self._hit):
            run.stranded += (now - self._now) * run.job.needs.gpus * sum(each.node not in down for each in run.seats)
        self._now = now
        for node in self._outages.until(now):
            self._stage.set_ready(node, node not in down)
            for number in self._stage.jobs_on(node) - self._hit if node in down else ():
                run = self._runs[number]
                run.hit_at, run.attempt = now, run.attempt + 1
                self._hit.add(number)
        for number in sorted(self._hit):
            run = self._runs[number]
            is_given_up = now >= (run.hit_at or 0) + self._recovery and not self._outages.are_widespread
            if is_given_up or all(each.node not in down for each in run.seats):
                self._break_off(number, now)
                self._submit(number)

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
                    run.started, run.length = now, min(run.job.duration, self._stage.limit_of(number))
                    heapq.heappush(self._ends, (now + run.length, number, run.attempt))
            for number in sorted({number_of(each.job) for each in plan.evictions}):
                self._evict(number, now)
            if not engine.stale:
                break
        return plan.wake_at - START if plan.wake_at and plan.wake_at > START + now else math.inf

    def _evict(self, number: int, now: float) -> None:
        run = self._runs[number]
        run.evictions += 1
        self._evictions += 1
        self._break_off(number, now)
        if run.evictions < MAX_EVICTIONS:
            self._submit(number)
        else:
            run.reason = f"It was evicted {MAX_EVICTIONS} times."

    def _break_off(self, number: int, now: float) -> None:
        run = self._runs[number]
        run.lost += 0 if run.started is None else now - run.started
        run.started, run.hit_at, run.attempt = None, None, run.attempt + 1
        self._hit.discard(number)
        self._remove(number)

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
