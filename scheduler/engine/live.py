"""The engine as a live loop uses it: events in, plans and reports out."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from scheduler.engine.assume import assume, forget
from scheduler.engine.job_cache.cache import CacheCounts, JobCache
from scheduler.engine.observing import left_undone
from scheduler.engine.planning.outlook import Outlook, Survey, outlook_of
from scheduler.engine.reporter import ChangeTracker
from scheduler.engine.schedule import Round, decide, schedule
from scheduler.framework.equivalence import classes_in
from scheduler.framework.memo import Memo
from scheduler.framework.session import Asleep, Session
from scheduler.framework.setup import Config
from scheduler.manifests.kubernetes.resource import ResourceClaim
from scheduler.manifests.meta import Manifest
from scheduler.manifests.scope import USUAL_SCOPE, Scope
from scheduler.placement.kept.keeping import kept_before
from scheduler.plan.fairshare import Account
from scheduler.plan.plan import Binding, DrainStep, Eviction, Plan
from scheduler.plan.reports import Changes, FairshareReport
from scheduler.plan.timetable import PastRun
from scheduler.plugins.books import BOOKS, KINDS
from scheduler.plugins.dra.book import ClaimBook
from scheduler.plugins.load.book import LoadBook
from scheduler.plugins.shares.fairshare import FairshareSettings
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.readings import Measurement
from scheduler.times.history import HistoryBook
from scheduler.times.windows import WindowBook

#: A plugin that does not say what it reads may read the clock, or an object whose change starts no session.
UNDECLARED_RETRY_S = 1.0


class Engine:
    """Not safe for several threads: whoever holds the session lock calls it."""

    KINDS = KINDS

    def __init__(self, config: Config, timer: Callable[[], float] | None = None, scope: Scope = USUAL_SCOPE) -> None:
        self.state = State(BOOKS, scope)
        #: How long each action of the last session took, by `timer`.
        self.action_seconds: dict[str, float] = {}
        self._timer = timer or float
        self._reporter = ChangeTracker()
        self._plan = Plan()
        self._now = 0.0
        self._first_session: float | None = None
        self.config = config

    @property
    def config(self) -> Config:
        return self._config

    @config.setter
    def config(self, config: Config) -> None:
        self._config, self._memo = config, Memo()
        self._decided_version: int | None = None
        self.state.on_change = None
        self._reporter.note(None)
        self.state.measure_by(config.gpus)
        self.state.touched.nodes.update(self.state.nodes.records)
        is_cached = config.job_cache.enabled and config.takes_shortcuts and not config.asks_outside
        classes = classes_in(self._memo, self.state, config)
        self._cache = JobCache(self.state, classes, config.job_cache) if is_cached else None

    @property
    def cache_counts(self) -> CacheCounts:
        """Of the last session."""
        return self._cache.counts if self._cache else CacheCounts()

    @property
    def stale(self) -> bool:
        """If not, a session before the last plan's `wake_at` would decide nothing."""
        return self.state.version != self._decided_version

    @property
    def is_at_rest(self) -> bool:
        """Whether it is not stale, and has put off no claim to victims."""
        return not (self.stale or (self._cache and self._cache.has_urgent_jobs))

    def put(self, obj: Manifest) -> None:
        self.state.put(obj)

    def drop(self, obj: Manifest) -> None:
        self.state.drop(obj)

    def measure(self, measurement: Measurement) -> None:
        self.state.book(LoadBook).measure(measurement)

    def learn(self, run: PastRun) -> None:
        self.state.book(HistoryBook).learn(run)

    def vouch_for(self, moment: float) -> None:
        """From the first call on, Reservations evict only if they start no later than the last such moment."""
        self.state.book(WindowBook).vouched_for = moment
        if self._plan.opening is not None and self._plan.opening <= moment:
            self._decided_version = None

    def session(self, now: float, has_arrivals: Callable[[], bool] = bool) -> Plan:
        """The plan counts as done from here on, until the watch agrees or a move is forgotten.

        A session that only sweeps the line raises GaveWayError once `has_arrivals`.
        """

        def run(
            jobs: list[Job], asleep: Asleep | None = None, woken: Iterable[Job] = (), may_give_way: bool = False
        ) -> Round:
            session = Session(self.state, self._config, now, self._memo)
            session.asleep, session.woken = asleep or session.asleep, set(woken)
            session.is_in_the_way = has_arrivals if may_give_way else bool
            return decide(session, jobs, self._timed)

        self.action_seconds = {}
        if self._first_session is None and not self.state.kept:
            self.state.keep(kept_before(self.state))
        plan = self._plan = self._cache.session(now, run) if self._cache else run(self.state.waiting_jobs()).plan
        self._reporter.note(self._cache.take_retold() if self._cache else None)
        if plan.reasons and not all(each.plugin.reads for each in self._config.plugins):
            plan.wake_at = min(plan.wake_at or math.inf, now + UNDECLARED_RETRY_S)
        has_let_go = not self.state.kept.keys() <= plan.kept.keys()
        assume(self.state, plan, now)
        self._config.after_session(self.state, now)
        self._first_session = now if self._first_session is None else self._first_session
        # What was placed or let go may change the reasons of the jobs that were tried before it, or unblock them.
        unsettled = plan.reasons and (plan.changes_anything or has_let_go or (self._cache and self._cache.is_due))
        self._now, self._decided_version = now, None if unsettled else self.state.version
        return plan

    def rehearse(self, now: float) -> Plan:
        """What a session would decide. Nothing counts as done, and `changes` reports the cluster as it is."""
        plan = schedule(self.state, self._config, now, self._memo)
        self._reporter.note(None)
        self._config.after_session(self.state, now)
        self._first_session = now if self._first_session is None else self._first_session
        self._plan, self._now, self._decided_version = left_undone(self.state, plan), now, self.state.version
        return plan

    def forget_binding(self, binding: Binding) -> None:
        forget(self.state, binding)

    def forget_eviction(self, eviction: Eviction) -> None:
        forget(self.state, eviction)

    def forget_drain_step(self, step: DrainStep) -> None:
        self.state.drains.forget(step)
        self._decided_version = None

    def take_back_claims(self, *, only_failed: bool) -> list[ResourceClaim]:
        """The device claims that were allocated for pods that are not bound after all. The caller frees them."""
        return self.state.book(ClaimBook).take_back_stranded(only_failed=only_failed)

    def changes(self) -> Changes:
        """The reports that may differ since the last call."""
        return self._reporter.changes(Session(self.state, self._config, self._now, self._memo), self._plan)

    def outlook(self) -> Outlook:
        """What `plan_ahead` needs, as of the last session. The state may change while that runs."""
        return outlook_of(self._opened(), self._plan.reasons)

    def survey(self, survey: Survey) -> Outlook | None:
        """One short step towards the outlook. Events and sessions may come between two."""
        return survey.step(self._opened(), self._plan.reasons)

    def fairshare(self, now: float) -> FairshareReport | None:
        """None if the plugin is off."""
        if not (settings := self._fairshare_settings):
            return None
        accounts = self.state.ledger.accounts(now, settings.half_life)
        return FairshareReport(accounts, settings.half_life, settings.flush_interval)

    def restore_fairshare(self, saved: Iterable[Account], now: float) -> None:
        """Adds the usage from before this engine's first session."""
        self._config.restore_accounts(self.state, saved, self.counting_since(now), now)
        self._decided_version = None

    def counting_since(self, now: float) -> float:
        return now if self._first_session is None else self._first_session

    def _opened(self) -> Session:
        session = Session(self.state, self._config, self._now, self._memo)
        session.open()
        return session

    @property
    def _fairshare_settings(self) -> FairshareSettings | None:
        setup = self._config.setup_of("fairshare")
        return setup.settings if setup and isinstance(setup.settings, FairshareSettings) else None

    @contextmanager
    def _timed(self, action: str) -> Iterator[None]:
        began = self._timer()
        yield
        self.action_seconds[action] = self.action_seconds.get(action, 0.0) + self._timer() - began
