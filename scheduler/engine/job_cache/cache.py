"""Which waiting jobs a session may leave out.

A job that cannot start changes nothing, so leaving it out changes no move. It is left out on one of two proofs:

- **Nothing has moved.** Since the last session only other waiting jobs have changed, and this one moves no pod either.
- **Its kin stand for it.** One ahead of it in line and one behind are ruled out by counting, for the same reasons,
  and the session has only used room up in between.

The proofs are checked once the session has run. If one fails, the session is run again with more jobs.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from operator import attrgetter

from scheduler.engine.job_cache.classes import Kin, kinship_of
from scheduler.engine.schedule import Round
from scheduler.framework.cache_settings import CacheSettings
from scheduler.plan.plan import Plan
from scheduler.reasons import Reason
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

#: How many of the front of a kin's line are looked at first, and how that grows while they all start.
FIRST_WIDTH, WIDENING = 3, 8
#: Changed numbers alone reach more than `MANY` skipped jobs at most this often, since each is then reported anew.
MANY, RETELL_S = 100, 10.0

#: By kin, how many of the front of its line a session looks at, beside the last.
Widths = dict[Kin, int]


@dataclass(slots=True)
class CacheCounts:
    """Of jobs, in one session."""

    #: Left out.
    skips: int = 0
    #: Looked at because of an event.
    wakeups: int = 0
    #: Looked at because the watchdog's time was up.
    expiries: int = 0


class JobCache:
    """Serves one state under one config. Its owner takes each plan as done before the next session."""

    def __init__(self, state: State, settings: CacheSettings) -> None:
        self.counts = CacheCounts()
        self._state, self._settings = state, settings
        self._kins: dict[Hashable, Kin] = {}
        self._kin_of: dict[Job, Kin] = {}
        self._reasons: dict[str, tuple[Reason, ...]] = {}
        self._changed: dict[Job, None] = dict.fromkeys(state.waiting_jobs())
        #: While the state's upheavals are as many as this, and until that time, the last session's verdicts hold.
        self._calm: tuple[int, float] | None = None
        self._standings_changed = False
        #: The kins whose pods get in each other's way. Whether they fit may turn on scores, which any job can shift.
        self._restless: dict[Kin, None] = {}
        self._watchdog_at = math.inf
        #: The kins whose skipped jobs have old numbers, and the new.
        self._to_retell: dict[Kin, tuple[Reason, ...]] = {}
        state.on_change = self._note

    def session(self, now: float, run: Callable[[list[Job]], Round]) -> Plan:
        """The plan that `run` would give for all waiting jobs, except that numbers in reasons may be older."""
        changed, expired = self._file_changed(now), self._expired(now)
        calm = self._calm if self._calm and self._calm[0] == self._state.upheavals and now < self._calm[1] else None
        widths = _first_widths([*changed, *self._restless, *self._woken(calm is not None, self._standings_changed)])
        widths |= {kin: len(kin) for kin in expired}
        while True:
            looked_at = {kin: kin.ends(width) for kin, width in widths.items()}
            result = run(sorted((job for jobs in looked_at.values() for job in jobs), key=attrgetter("key")))
            wider = {kin: width for kin, jobs in looked_at.items() if (width := _wider(kin, jobs, result))}
            calm = calm if result.is_still else None
            wider |= _first_widths(
                kin for kin in self._woken(calm is not None, bool(result.moved)) if kin not in widths
            )
            if not wider:
                break
            widths |= wider
        plan = result.plan
        until = min(math.inf if plan.wake_at is None else plan.wake_at, calm[1] if calm else math.inf)
        self._calm = (self._state.upheavals, until) if result.is_still else None
        self._standings_changed = bool(result.moved)
        self._count(looked_at, expired)
        self._remember(looked_at, result, now)
        wake_at = min(until, self._retell(now))
        plan.reasons, plan.wake_at = dict(self._reasons), None if wake_at == math.inf else wake_at
        return plan

    def _note(self, job: Job) -> None:
        self._changed[job] = None

    def _woken(self, is_calm: bool, standings_changed: bool) -> Iterable[Kin]:
        """Quota that is promised or given back matters only to jobs that have yet to be admitted."""
        if not is_calm:
            return self._kins.values()
        return [kin for kin in self._kins.values() if not kin.admitted] if standings_changed else ()

    def _file_changed(self, now: float) -> list[Kin]:
        """A job that is new stands alone for a session: most start at once, and need no kin."""
        self._state.bring_up_to_date()
        jobs, self._changed = self._changed, {}
        known = {job for job in jobs if self._unfile(job)}
        filed: dict[Kin, None] = {}
        for job in jobs:
            if job.waits and self._state.jobs.get(job.key) is job:
                kinship = kinship_of(job) if job in known else job
                if not (kin := self._kins.get(kinship)):
                    kin = self._kins[kinship] = Kin(kinship, now)
                    self._watchdog_at = min(self._watchdog_at, now + self._settings.longest_skip)
                kin.add(job)
                self._kin_of[job], filed[kin] = kin, None
                if job not in known:
                    self._note(job)
        return list(filed)

    def _unfile(self, job: Job) -> bool:
        if (kin := self._kin_of.pop(job, None)) is None:
            return False
        kin.remove(job)
        self._reasons.pop(job.key, None)
        if not kin:
            del self._kins[kin.kinship]
            self._to_retell.pop(kin, None)
            self._restless.pop(kin, None)
        return True

    def _expired(self, now: float) -> list[Kin]:
        if now < self._watchdog_at:
            return []
        longest = self._settings.longest_skip
        expired = [kin for kin in self._kins.values() if kin.all_seen_at + longest <= now]
        for kin in expired:
            kin.all_seen_at = now
        self._watchdog_at = min((kin.all_seen_at for kin in self._kins.values()), default=math.inf) + longest
        return expired

    def _count(self, looked_at: dict[Kin, list[Job]], expired: list[Kin]) -> None:
        seen, expiries = sum(map(len, looked_at.values())), sum(map(len, expired))
        new = len(self._changed)
        self.counts = CacheCounts(len(self._kin_of) - seen, seen - expiries - new, expiries)

    def _remember(self, looked_at: dict[Kin, list[Job]], result: Round, now: float) -> None:
        found = result.plan.reasons
        for kin, jobs in looked_at.items():
            kin.needs_tries = jobs[-1] in result.tried and jobs[-1] not in result.moved
            self._to_retell.pop(kin, None)
            if len(jobs) == len(kin):
                kin.all_seen_at = now
            else:
                self._tell_skipped(kin, found.get(jobs[-1].key, ()), now)
            kin.told_apart = set(jobs)
            for job in jobs:
                self._tell([job], found.get(job.key, ()))
        tried = (kin for kin, jobs in looked_at.items() if kin.needs_tries and jobs[-1].count(Status.PENDING) > 1)
        self._restless = dict.fromkeys(tried)
        self._changed |= dict.fromkeys(job for job in result.moved if job in self._kin_of)

    def _tell_skipped(self, kin: Kin, reasons: tuple[Reason, ...], now: float) -> None:
        same_gist = [each.gist for each in reasons] == [each.gist for each in kin.told]
        if reasons == kin.told:
            self._tell(kin.told_apart, kin.told)
        elif same_gist and len(kin) > MANY and now < kin.told_at + RETELL_S:
            self._tell(kin.told_apart, kin.told)
            self._to_retell[kin] = reasons
        else:
            self._tell(kin.ends(len(kin)), reasons)
            kin.told, kin.told_at = reasons, now

    def _retell(self, now: float) -> float:
        """Returns when the next are due."""
        for kin, reasons in list(self._to_retell.items()):
            if now >= kin.told_at + RETELL_S:
                self._tell((job for job in kin.ends(len(kin)) if job not in kin.told_apart), reasons)
                kin.told, kin.told_at = self._to_retell.pop(kin), now
        return min((kin.told_at + RETELL_S for kin in self._to_retell), default=math.inf)

    def _tell(self, jobs: Iterable[Job], reasons: tuple[Reason, ...]) -> None:
        for job in jobs:
            if reasons:
                self._reasons[job.key] = reasons
            else:
                self._reasons.pop(job.key, None)


def _first_widths(kins: Iterable[Kin]) -> Widths:
    return {kin: len(kin) if kin.needs_tries else FIRST_WIDTH for kin in kins}


def _wider(kin: Kin, jobs: list[Job], result: Round) -> int:
    """How many to look at instead, or 0 if these stand for the rest."""
    if len(jobs) == len(kin):
        return 0
    ahead, behind = jobs[-2:]
    if behind.key in result.plan.drains or (result.freed_room and behind in result.in_line):
        return len(kin)
    if ahead in result.moved:
        return (len(jobs) - 1) * WIDENING
    if behind in result.moved:
        return len(kin)
    codes = [[each.code for each in result.plan.reasons.get(job.key, ())] for job in (ahead, behind)]
    return len(kin) if codes[0] != codes[1] or not result.tried.isdisjoint((ahead, behind)) else 0
