"""Prometheus metrics. Those that Volcano has too keep its names, so its dashboards still work."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scheduler.engine.job_cache.cache import CacheCounts
from scheduler.manifests.gpus import ONE
from scheduler.plan.drains import UNDER_WAY, DrainReport
from scheduler.plan.plan import Eviction

MILLISECONDS = (1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000)
#: From a tenth of a second to a day.
JOB_MILLISECONDS = (100, 250, 500, 1000, 2500, 5000, 15e3, 30e3, 60e3, 120e3, 600e3, 1800e3, 3600e3, 14_400e3, 86_400e3)
RESULTS = ("success", "error")
_PREEMPTING = ("preempt", "gangpreempt")


def gauge(name: str, text: str, labels: list[str], values: Mapping[Any, float]) -> GaugeMetricFamily:
    """`values` is keyed by a tuple with a value for each label."""
    family = GaugeMetricFamily(name, text, labels=labels)
    for label_values, value in values.items():
        family.add_metric(label_values, value)
    return family


class _Reading(Collector):
    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read

    def collect(self) -> Iterable[Metric]:
        return self._read()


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
        self.job_latency = Histogram(
            "volcano_e2e_job_scheduling_latency_milliseconds",
            "From a PodGroup's creation until it has its minimum.",
            buckets=JOB_MILLISECONDS,
            registry=registry,
        )
        self.attempts = Counter("volcano_schedule_attempts_total", "Pods, by result.", ["result"], registry=registry)
        self._transactions = Counter(
            "volcano_eviction_transactions_total", "Jobs that pods were evicted for.", ["action"], registry=registry
        )
        self._victims = Gauge("volcano_pod_preemption_victims", "Pods of the last preemption.", registry=registry)
        # It only rises, but the library would end a counter's name with `_total`.
        self._preemptions = Gauge("volcano_total_preemption_attempts", "Attempts to preempt.", registry=registry)
        self.notices = Counter("pumice_webhook_attempts_total", "Deliveries, by result.", ["result"], registry=registry)
        self.api_wait = Counter("pumice_api_wait_seconds_total", "Waits for the API rate.", registry=registry)
        self.binds = Counter("pumice_binds_total", "Binds, by result.", ["result"], registry=registry)
        self.evictions = Counter("pumice_evictions_total", "Evictions, by result.", ["result"], registry=registry)
        self.fault_gpu_seconds = Counter(
            "pumice_fault_gpu_seconds_total", "GPU time that faults kept from work.", ["cause"], registry=registry
        )
        self._evicted_gpu_seconds = Counter(
            "pumice_evicted_gpu_seconds_total", "GPU time that evicted pods had used.", ["reason"], registry=registry
        )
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
        # `rate` misses the first rise of a series that was not there before it.
        for counter in (self.binds, self.evictions, self.attempts, self.notices):
            for result in RESULTS:
                counter.labels(result)
        #: When the last session began, how long it took, and how many there have been.
        self.last_session: tuple[float | None, float, int] = (None, 0.0, 0)

    def read_at_scrape(self, read: Callable[[], Iterable[Metric]]) -> None:
        self.registry.register(_Reading(read))

    def record_takings(self, takings: Mapping[str, Sequence[int]]) -> None:
        for action, victims in takings.items():
            taken = [count for count in victims if count]
            if victims:
                self._transactions.labels(action).inc(len(taken))
            if action in _PREEMPTING:
                self._preemptions.inc(len(victims))
                if taken:
                    self._victims.set(taken[-1])

    def record_eviction(self, eviction: Eviction, at: float) -> None:
        seconds = max(0.0, at - eviction.started) if eviction.started else 0.0
        self._evicted_gpu_seconds.labels(eviction.reason).inc(seconds * eviction.thousandths / ONE)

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
