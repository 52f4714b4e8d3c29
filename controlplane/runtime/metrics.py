"""Prometheus metrics. Those that Volcano has too keep its names, so its dashboards still work."""

from collections.abc import Collection, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from scheduler.backlog.cache import CacheCounts
from scheduler.drains.reports import UNDER_WAY, DrainReport

MILLISECONDS = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._sessions = Histogram(
            "volcano_e2e_scheduling_latency_milliseconds",
            "How long a session took.",
            buckets=MILLISECONDS,
            registry=registry,
        )
        self._actions = Histogram(
            "volcano_action_scheduling_latency_milliseconds",
            "How long one action of a session took.",
            ["action"],
            buckets=MILLISECONDS,
            registry=registry,
        )
        self.waiting_jobs = Gauge("volcano_unschedule_job_count", "Jobs that wait to start.", registry=registry)
        self.binds = Counter("pumice_binds_total", "Binds, by result.", ["result"], registry=registry)
        self.evictions = Counter("pumice_evictions_total", "Evictions, by result.", ["result"], registry=registry)
        self.binds_waiting = Gauge("pumice_binds_waiting", "Binds and evictions not yet sent.", registry=registry)
        self.ticks = Counter("pumice_ticks_total", "Ticks received from beat.", registry=registry)
        self.leading = Gauge("pumice_leading", "1 while this worker holds the Lease.", ["role"], registry=registry)
        self._skips, self._wakeups, self._expiries = (
            Counter(f"volcano_unschedulable_job_cache_{name}_total", f"Waiting jobs that {what}.", registry=registry)
            for name, what in (
                ("skips", "a session left out"),
                ("wakeups", "were looked at again after an event"),
                ("watchdog_expirations", "were looked at again because of the watchdog"),
            )
        )
        #: By the name of the event.
        self.drain_events = {
            event: Counter(f"hero_drains_{name}_total", f"Drains that {what}.", registry=registry)
            for event, name, what in (
                ("DrainStarted", "started", "began"),
                ("DrainCompleted", "completed", "ended with their hero placed"),
                ("DrainTimedOut", "timed_out", "ran out of time"),
                ("DrainCancelled", "cancelled", "were called off"),
            )
        }
        self._drains = Gauge("hero_drains_active", "Drains under way.", registry=registry)
        self._exhausted = Gauge("hero_drains_exhausted", "Heroes that are out of attempts.", registry=registry)
        self._marks = Gauge("hero_drain_marks_waiting", "Nodes whose drain taint is to change.", registry=registry)
        #: When the last session began, how long it took, and how many there have been.
        self.last_session: tuple[float | None, float, int] = (None, 0.0, 0)

    def record_session(self, at: float, seconds: float, action_seconds: Mapping[str, float]) -> None:
        for action, spent in action_seconds.items():
            self._actions.labels(action).observe(spent * 1000)
        self._sessions.observe(seconds * 1000)
        self.last_session = (at, seconds, self.last_session[2] + 1)

    def record_cache(self, counts: CacheCounts) -> None:
        self._skips.inc(counts.skips)
        self._wakeups.inc(counts.wakeups)
        self._expiries.inc(counts.expiries)

    def record_drains(self, drains: Collection[DrainReport], marks: int) -> None:
        self._drains.set(sum(drain.state in UNDER_WAY for drain in drains))
        self._exhausted.set(sum(drain.state == "exhausted" for drain in drains))
        self._marks.set(marks)
