"""Which waiting jobs a session may leave out.

A job that cannot start changes nothing, so leaving it out changes no move. It is left out on one of two proofs:

- **Nothing has moved.** Since the last session only other waiting jobs have changed, and this one moves no pod either.
- **Like jobs stand for it.** One ahead of it in line and one behind are ruled out by counting, for the same reasons,
  and the session has only used room up in between.

The proofs are checked once the session has run. If one fails, the session is run again with more jobs.

Neither helps on a long line of jobs that all differ. Those sleep instead: see `sleepers`.
"""

import heapq
import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from scheduler.engine.job_cache.classes import JobClass
from scheduler.engine.job_cache.sleepers import Sifting, Sleepers, can_sleep
from scheduler.engine.schedule import Round
from scheduler.framework.equivalence import Classes
from scheduler.framework.session import Asleep, GaveWayError
from scheduler.framework.setup import CacheSettings
from scheduler.plan.plan import Plan
from scheduler.reasons import Reason
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

#: How many of the front of a class's line are looked at first, and how that grows while they all start.
FIRST_WIDTH, WIDENING = 3, 8
#: Changed numbers alone reach more than `MANY` skipped jobs at most this often, since each is then reported anew.
MANY, RETELL_S = 100, 10.0

#: By class, how many of the front of its line a session looks at, beside the last.
Widths = dict[JobClass, int]
#: Runs a session on those jobs, with sleepers that it may wake, jobs that only take room, and whether it may give way.
Run = Callable[[list[Job], Asleep | None, list[Job], bool], Round]


@dataclass(slots=True)
class CacheCounts:
    """Of jobs, in one session."""

    #: Left out.
    skips: int = 0
    #: Looked at because of an event.
    wakeups: int = 0
    #: Looked at because the watchdog's time was up.
    expiries: int = 0
    #: Whether it was for a slice of the sleepers.
    is_slice: bool = field(default=False, compare=False)


class JobCache:
    """Serves one state under one config. Its owner takes each plan as done before the next session."""

    def __init__(self, state: State, classes: Classes, settings: CacheSettings) -> None:
        self.counts = CacheCounts()
        self._state, self._classes, self._settings = state, classes, settings
        self._lines: dict[Hashable, JobClass] = {}
        self._line_of: dict[Job, JobClass] = {}
        self._reasons: dict[str, tuple[Reason, ...]] = {}
        self._retold: set[str] = set()
        self._changed: dict[Job, None] = dict.fromkeys(state.waiting_jobs())
        #: While the state's upheavals are as many as this, and until that time, the last session's verdicts hold.
        self._calm: tuple[int, float] | None = None
        self._standings_changed = False
        #: The classes whose pods get in each other's way. Whether they fit may turn on scores, which any job can shift.
        self._restless: dict[JobClass, None] = {}
        self._watchdog_at = math.inf
        #: The classes whose skipped jobs have old numbers, and the new.
        self._to_retell: dict[JobClass, tuple[Reason, ...]] = {}
        self._sleepers = Sleepers(state, sweeps=not settings.only_room_matters)
        #: The classes whose jobs cannot sleep.
        self._wakeful: dict[JobClass, None] = {}
        #: When time alone could change something for a job that the last session did not look at.
        self._alarms: list[float] = []
        self._upheavals = 0
        state.on_change = self._note

    @property
    def is_due(self) -> bool:
        """Whether it has put work off to a session that should follow at once."""
        return self._sleepers.are_due

    @property
    def has_urgent_jobs(self) -> bool:
        return self._sleepers.are_urgent

    def session(self, now: float, run: Run) -> Plan:
        """The plan that `run` would give for all waiting jobs, except that numbers in reasons may be older.

        A session that is only for a slice of the sleepers may raise GaveWayError, and is then due again.
        """
        self._standings_changed |= any(job.admitted for job in self._changed)
        changed, expired = self._file_changed(now), self._expired(now)
        calm = self._calm if self._calm and self._calm[0] == self._state.upheavals and now < self._calm[1] else None
        swept, sifting = self._rouse(now, has_news=bool(changed))
        owners = [job for job in map(self._state.jobs.get, self._state.kept) if job in self._line_of]
        always = [line for line in (*self._restless, *map(self._line_of.get, owners)) if line and self._is_awake(line)]
        woken = self._woken(calm is not None, self._standings_changed)
        widths = _first_widths([*changed, *always, *woken, *map(self._line_of.__getitem__, swept)])
        widths |= {line: len(line) for line in expired}
        may_give_way = bool(swept) and not (changed or expired or sifting) and self._sleepers.can_give_way
        while True:
            looked_at = {line: line.ends(width) for line, width in widths.items()}
            for_room = [job for job in owners if job and sifting and self._line_of[job] not in widths]
            in_full = (job for jobs in looked_at.values() for job in jobs)
            try:
                result = run(sorted((*in_full, *for_room), key=attrgetter("key")), sifting, for_room, may_give_way)
            except GaveWayError:
                self._sleepers.note_slice(gave_way=True)
                raise
            wider = {line: width for line, jobs in looked_at.items() if (width := _wider(line, jobs, result))}
            calm = calm if result.is_still else None
            wider |= _first_widths(
                line for line in self._woken(calm is not None, bool(result.moved)) if line not in widths
            )
            # A sleeper may be ahead of a job that has just had room kept.
            if not sifting and self._sleepers.are_asleep and result.plan.kept.keys() - self._state.kept.keys():
                sifting = self._sleepers.sifting()
            elif not wider:
                break
            widths |= wider
        plan = result.plan
        until = min(math.inf if plan.wake_at is None else plan.wake_at, calm[1] if calm else math.inf)
        self._calm = (self._state.upheavals, until) if result.is_still else None
        self._standings_changed = bool(result.moved)
        self._count(looked_at, expired)
        self.counts.is_slice = bool(swept)
        if swept:
            self._sleepers.note_slice(gave_way=False)
        self._remember(looked_at, result, now)
        wake_at = min(until, self._retell(now), self._put_to_sleep(looked_at, result, was_sifted=bool(sifting)))
        plan.reasons, plan.wake_at = self._reasons.copy(), None if wake_at == math.inf else wake_at
        return plan

    def take_retold(self) -> set[str]:
        """The keys of the jobs whose reasons may have changed since the last call."""
        retold, self._retold = self._retold, set()
        return retold

    def _note(self, job: Job) -> None:
        self._changed[job] = None

    def _woken(self, is_calm: bool, standings_changed: bool) -> Iterable[JobClass]:
        """Quota that is promised or given back matters only to jobs that have yet to be admitted."""
        lines = self._wakeful if self._sleepers.are_asleep else self._lines.values()
        if not is_calm:
            return lines
        return [line for line in lines if not line.admitted] if standings_changed else ()

    def _is_awake(self, line: JobClass) -> bool:
        return line in self._wakeful or not self._sleepers.are_asleep

    def _rouse(self, now: float, *, has_news: bool) -> tuple[list[Job], Sifting | None]:
        rings = bool(self._alarms and self._alarms[0] <= now)
        while self._alarms and self._alarms[0] <= now:
            heapq.heappop(self._alarms)
        if not self._sleepers.are_asleep:
            return [], None
        if rings or self._upheavals != self._state.upheavals:
            self._sleepers.disturb(frees_room=rings)
        return self._sleepers.open(now, has_news=has_news)

    def _put_to_sleep(self, looked_at: dict[JobClass, list[Job]], result: Round, *, was_sifted: bool) -> float:
        """Returns when the sleepers next need a session."""
        plan, sleepers = result.plan, self._sleepers
        for line, jobs in looked_at.items():
            is_busy = any(job in self._changed or job.key in plan.drains or job.key in plan.postponed for job in jobs)
            if len(line) <= FIRST_WIDTH + 1 and not is_busy and all(map(can_sleep, jobs)):
                self._wakeful.pop(line, None)
                for job in jobs:
                    is_hopeless = any(each.permanent for each in plan.reasons.get(job.key, ()))
                    sleepers.add(job, is_hopeless=is_hopeless)
            else:
                self._keep_awake(line)
        if result.has_put_off:
            sleepers.hurry(job for jobs in looked_at.values() for job in jobs)
        for job in result.woken & result.moved:
            self._tell([job], plan.reasons.get(job.key, ()))
        self._upheavals = self._state.upheavals
        sleepers.close(result.free)
        kept = self._state.kept
        has_let_go = (
            kept.keys() - plan.kept.keys() if was_sifted else any(plan.kept.get(key) != kept[key] for key in kept)
        )
        has_admitted = any(not job.has_its_pods for job in result.moved & result.woken)
        if (frees_room := bool(has_let_go or has_admitted or plan.evictions or plan.nominations)) or result.moved:
            sleepers.disturb(frees_room=frees_room)
        if not sleepers.are_asleep:
            self._alarms = []
        if plan.wake_at is not None and plan.wake_at not in self._alarms:
            heapq.heappush(self._alarms, plan.wake_at)
        return min([sleepers.wake_at, *self._alarms[:1]]) if sleepers.are_asleep else math.inf

    def _keep_awake(self, line: JobClass) -> None:
        if line not in self._wakeful:
            self._wakeful[line] = None
            for job in line.ends(len(line)):
                self._sleepers.remove(job)

    def _file_changed(self, now: float) -> list[JobClass]:
        """A job that is new stands alone for a session: most start at once, and need no class."""
        self._state.bring_up_to_date()
        jobs, self._changed = self._changed, {}
        known = {job for job in jobs if self._unfile(job)}
        filed: dict[JobClass, None] = {}
        for job in jobs:
            if job.waits and self._state.jobs.get(job.key) is job:
                key = self._classes.of_job(job) if job in known else job
                if not (line := self._lines.get(key)):
                    line = self._lines[key] = JobClass(key, now)
                    self._watchdog_at = min(self._watchdog_at, now + self._settings.longest_skip)
                line.add(job)
                self._keep_awake(line)
                self._line_of[job], filed[line] = line, None
                if job not in known:
                    self._note(job)
        return list(filed)

    def _unfile(self, job: Job) -> bool:
        if (line := self._line_of.pop(job, None)) is None:
            return False
        line.remove(job)
        self._sleepers.remove(job)
        self._tell([job], ())
        if not line:
            del self._lines[line.key]
            self._to_retell.pop(line, None)
            self._restless.pop(line, None)
            self._wakeful.pop(line, None)
        return True

    def _expired(self, now: float) -> list[JobClass]:
        if now < self._watchdog_at:
            return []
        longest = self._settings.longest_skip
        expired = [line for line in self._lines.values() if line.all_seen_at + longest <= now]
        for line in expired:
            line.all_seen_at = now
        self._watchdog_at = min((line.all_seen_at for line in self._lines.values()), default=math.inf) + longest
        self._sleepers.disturb()
        return [line for line in expired if self._is_awake(line)]

    def _count(self, looked_at: dict[JobClass, list[Job]], expired: list[JobClass]) -> None:
        seen, expiries = sum(map(len, looked_at.values())), sum(map(len, expired))
        new = len(self._changed)
        self.counts = CacheCounts(len(self._line_of) - seen, seen - expiries - new, expiries)

    def _remember(self, looked_at: dict[JobClass, list[Job]], result: Round, now: float) -> None:
        found = result.plan.reasons
        for line, jobs in looked_at.items():
            line.needs_tries = jobs[-1] in result.tried and jobs[-1] not in result.moved
            self._to_retell.pop(line, None)
            if len(jobs) == len(line):
                line.all_seen_at = now
            else:
                self._tell_skipped(line, found.get(jobs[-1].key, ()), now)
            line.told_apart = set(jobs)
            for job in jobs:
                self._tell([job], found.get(job.key, ()))
        tried = (line for line, jobs in looked_at.items() if line.needs_tries and jobs[-1].count(Status.PENDING) > 1)
        self._restless = dict.fromkeys(tried)
        self._changed |= dict.fromkeys(job for job in result.moved if job in self._line_of)

    def _tell_skipped(self, line: JobClass, reasons: tuple[Reason, ...], now: float) -> None:
        same_gist = [each.gist for each in reasons] == [each.gist for each in line.told]
        if reasons == line.told:
            self._tell(line.told_apart, line.told)
        elif same_gist and len(line) > MANY and now < line.told_at + RETELL_S:
            self._tell(line.told_apart, line.told)
            self._to_retell[line] = reasons
        else:
            self._tell(line.ends(len(line)), reasons)
            line.told, line.told_at = reasons, now

    def _retell(self, now: float) -> float:
        """Returns when the next are due."""
        for line, reasons in list(self._to_retell.items()):
            if now >= line.told_at + RETELL_S:
                self._tell((job for job in line.ends(len(line)) if job not in line.told_apart), reasons)
                line.told, line.told_at = self._to_retell.pop(line), now
        return min((line.told_at + RETELL_S for line in self._to_retell), default=math.inf)

    def _tell(self, jobs: Iterable[Job], reasons: tuple[Reason, ...]) -> None:
        for job in jobs:
            self._retold.add(job.key)
            if reasons:
                self._reasons[job.key] = reasons
            else:
                self._reasons.pop(job.key, None)


def _first_widths(lines: Iterable[JobClass]) -> Widths:
    return {line: len(line) if line.needs_tries else FIRST_WIDTH for line in lines}


def _wider(line: JobClass, jobs: list[Job], result: Round) -> int:
    """How many to look at instead, or 0 if these stand for the rest."""
    if len(jobs) == len(line):
        return 0
    ahead, behind = jobs[-2:]
    if behind.key in result.plan.drains or (result.freed_room and behind in result.in_line):
        return len(line)
    if ahead in result.moved:
        return (len(jobs) - 1) * WIDENING
    if behind in result.moved:
        return len(line)
    codes = [[each.code for each in result.plan.reasons.get(job.key, ())] for job in (ahead, behind)]
    return len(line) if codes[0] != codes[1] or not result.tried.isdisjoint((ahead, behind)) else 0
