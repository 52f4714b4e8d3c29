"""Gives waiting jobs their expected starts, from a thread of its own."""

import logging
import math
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from scheduler.engine.planning.outlook import Outlook, Survey
from scheduler.engine.planning.planner import plan_ahead
from scheduler.plan.reports import Changes, JobReport
from scheduler.plan.timetable import Forecast, Timetable

log = logging.getLogger(__name__)

#: The share of the time that goes into timetables.
DUTY = 0.01
SHORTEST_REST_S = 2.0
RETRY_S = 60.0
#: Between two holds of the session lock, so that a session that waits for it gets it.
BREATH_S = 0.02
#: A start is told again once it has moved by this share of the wait that is left, and by this many seconds.
WORTHWHILE, WORTHWHILE_S = 0.1, 60.0


class Forecaster:
    """`run` is for one thread, and `annotate` for one other."""

    def __init__(self, survey: Callable[[Survey], Outlook | None], version: Callable[[], int]) -> None:
        """`survey` takes one step of it under the session lock. `version` is the state's."""
        self._survey, self._version = survey, version
        self._lock = threading.Lock()
        #: The last report of each job that waits, as it was passed on.
        self._waiting: dict[str, JobReport] = {}
        self._news: set[str] = set()
        self._planned_version: int | None = None
        self._holds_until = 0.0

    @property
    def has_news(self) -> bool:
        return bool(self._news)

    def annotate(self, changes: Changes) -> Changes:
        """Puts forecasts into the engine's reports, and adds the reports of jobs that only have a new forecast."""
        with self._lock:
            for key, report in changes.jobs.items():
                before = self._waiting.pop(key, None)
                if report and report.reasons and not report.started:
                    forecast = before.forecast if before and before.uid == report.uid else None
                    self._waiting[key] = changes.jobs[key] = replace(report, forecast=forecast)
                    if not forecast:
                        self._planned_version = None
            changes.jobs.update({key: self._waiting[key] for key in self._news if key in self._waiting})
            self._news.clear()
        return changes

    def is_due(self, now: float) -> bool:
        return bool(self._waiting) and (self._version() != self._planned_version or now >= self._holds_until)

    def run(self, over: threading.Event, turn: Callable[[], bool]) -> None:
        def give_way() -> None:
            while not (turn() or over.wait(BREATH_S)):
                pass

        rest = SHORTEST_REST_S
        while not over.wait(rest):
            began, rest = time.thread_time(), SHORTEST_REST_S
            try:
                if self.is_due(time.time()):
                    self._planned_version, survey = self._version(), Survey()
                    give_way()
                    while not (outlook := self._survey(survey)):
                        if over.wait(BREATH_S):
                            return
                        give_way()
                    self.take(plan_ahead(outlook, give_way))
            except Exception:
                log.exception("Could not work out the expected starts; scheduling goes on")
                self._planned_version, rest = None, RETRY_S
            rest = max(rest, (time.thread_time() - began) / DUTY)

    def take(self, timetable: Timetable) -> None:
        fresh = {each.job: Forecast.of(each) for each in timetable.stays if each.standing != "running"}
        # With no event at all, a job can outlive its estimate.
        moments = (each.end if each.standing == "running" else each.start for each in timetable.stays)
        soonest = min(filter(None, moments), default=math.inf)
        self._holds_until = max(soonest, timetable.at + WORTHWHILE_S)
        with self._lock:
            for key, report in self._waiting.items():
                if (told := _to_tell(report.forecast, fresh.get(key, Forecast()), timetable.at)) != report.forecast:
                    self._waiting[key] = replace(report, forecast=told)
                    self._news.add(key)


def _to_tell(old: Forecast | None, new: Forecast, now: float) -> Forecast:
    if not old or _has_moved(old.start, new.start, now) or _has_moved(old.latest, new.latest, now):
        return new
    return replace(old, kept=new.kept)


def _has_moved(old: float | None, new: float | None, now: float) -> bool:
    if old is None or new is None:
        return old != new
    return abs(new - old) >= max(WORTHWHILE_S, WORTHWHILE * (min(old, new) - now))
