from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from scheduler.eviction.running import opts_out
from scheduler.framework.arguments import Arguments, unknown
from scheduler.framework.metrics_source import period_of
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import NOW
from scheduler.framework.stages import Evictions
from scheduler.manifests.amounts import CPU, MEMORY
from scheduler.manifests.annotations import is_preemptable
from scheduler.plugins.load.book import MEASURED, Gauges, LoadBook
from scheduler.plugins.load.estimates import Pair, limits_of
from scheduler.state.arrays import Floats, Mask
from scheduler.state.cluster import State
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Task

_BALANCE, _OFFLINE_ONLY = "lowNodeUtilization", "offlineOnly"
_STRATEGIES = _BALANCE, _OFFLINE_ONLY, "lowPriorityFirst"


@dataclass(frozen=True, slots=True)
class ReschedulingSettings:
    interval: float
    #: The seconds that its means span.
    period: int
    #: In percent. A node is calm below both of the first, and busy above either of the second.
    calm: Pair
    busy: Pair
    checks_fit: bool
    offline_only: bool
    queues: frozenset[str]
    labels: dict[str, str]


class Rescheduling(Plugin[ReschedulingSettings], Evictions):
    """Names pods on busy nodes, as far as calm nodes could take their load."""

    name = "rescheduling"
    reads = Reads()

    @classmethod
    def read_settings(cls, arguments: Arguments) -> ReschedulingSettings:
        strategies = {}
        for i, item in enumerate(arguments.items("strategies")):
            entry = arguments.within(item, f"{arguments.where}: strategies[{i}]")
            if (name := entry.text("name")) not in _STRATEGIES:
                raise entry.error("name", unknown("strategy", name, _STRATEGIES))
            if name not in (_BALANCE, _OFFLINE_ONLY):
                entry.report(name, "pods always go by lowest priority, then lowest quality of service, then newest")
            strategies[name] = entry.section("params")
            entry.finish()
        params = strategies.get(_BALANCE) or Arguments(None, "")
        labels = arguments.section("labelSelector")
        settings = ReschedulingSettings(
            interval=period_of(arguments, "interval", 300.0),
            period=round(period_of(arguments, "metricsPeriod", 300.0)),
            calm=_percentages(params.section("thresholds")),
            busy=_percentages(params.section("targetThresholds")),
            checks_fit=params.flag("nodeFit", True),
            offline_only=_OFFLINE_ONLY in strategies,
            queues=frozenset(arguments.words("queueSelector")),
            labels={key: labels.text(key) for key in labels.keys()},  # noqa: SIM118
        )
        for each in strategies.values():
            each.finish()
        return settings

    @classmethod
    def after_session(cls, state: State, settings: ReschedulingSettings, now: float) -> None:
        if (book := state.book(LoadBook)).gauges(settings.period, now):
            book.note_round(cls.name, settings.interval, now)

    def unwanted(self) -> Iterator[tuple[Task, str]]:
        session, settings, book = self.session, self.settings, self.state.book(LoadBook)
        if book.held_at is not None or not (gauges := book.gauges(settings.period, session.now)):
            return
        due = book.next_round(self.name, settings.interval)
        session.wake_by(due if due > session.now else session.now + settings.interval)
        if due <= session.now:
            yield from self._relieve(gauges)

    def _relieve(self, gauges: Gauges) -> Iterator[tuple[Task, str]]:
        nodes, percent, target = self.state.nodes, gauges.percent, np.array(self.settings.busy)
        is_low = (percent < np.array(self.settings.calm)[:, None]).all(axis=0)
        calm = gauges.fresh & is_low & nodes.ready & ~nodes.cordoned
        busy = np.flatnonzero((percent > target[:, None]).any(axis=0) & ~calm)
        headroom = (np.maximum(target[:, None] - percent, 0) * gauges.capacity / 100)[:, calm].sum(axis=1)
        free = nodes.free(Room.IDLE).astype(float)
        for column in busy[np.lexsort((nodes.rank[busy], -percent.sum(axis=0)[busy]))].tolist():
            if not (headroom > 0).all():
                return
            name, load = nodes.names[column], percent[:, column].copy()
            message = (
                f"Node {name} is busy ({load[0]:.0f}% of its CPU, {load[1]:.0f}% of its memory), and others are not."
            )
            for task in sorted(filter(self._may_move, nodes.records[name].tasks.values()), key=self._lowest_first):
                if (load <= target).all():
                    break
                asks = np.array([float(task.shape.request.get(resource, 0)) for resource in MEASURED])
                if (asks <= headroom).all() and not self.session.protects([task]) and self._reserve(task, calm, free):
                    headroom -= asks
                    load -= asks * 100 / gauges.capacity[:, column]
                    yield task, message

    def _may_move(self, task: Task) -> bool:
        meta, settings = task.pod.metadata, self.settings
        if not (task.job and task.running) or opts_out(task):
            return False
        if settings.queues and self.state.jobs[task.job].queue not in settings.queues:
            return False
        is_picked = settings.labels.items() <= meta.labels.items()
        return is_picked and (is_preemptable(meta, unmarked=False) or not settings.offline_only)

    def _lowest_first(self, task: Task) -> tuple[int, int, int, float, str]:
        """By priority, then by quality of service, then the one that has run the shortest."""
        request, limits = task.shape.request, limits_of(task.pod.spec)
        asks = [request.get(resource, 0) for resource in MEASURED]
        quality = 2 if all(asks) and asks == [limits.get(resource) for resource in MEASURED] else int(any(asks))
        return self.state.priority_of(self.state.jobs[task.job]), task.priority, quality, -task.bound_at, task.key

    def _reserve(self, task: Task, calm: Mask, free: Floats) -> bool:
        """Takes the pod's request out of `free`, on a calm node that it may use. A pod that has none stays."""
        if not self.settings.checks_fit:
            return True
        nodes, session = self.state.nodes, self.session
        request = {nodes.rows[name]: float(amount) for name, amount in task.shape.request.items() if name in nodes.rows}
        rows, amounts = list(request), np.array(list(request.values()))
        slots = session.placer.slots(self.state.jobs[task.job].queue, session.cohort_of(task), NOW)
        found = np.flatnonzero(calm & (slots > 0) & (free[rows] >= amounts[:, None]).all(axis=0))
        if len(found):
            free[rows, found[np.argmin(nodes.rank[found])]] -= amounts
        return bool(len(found))


def _percentages(given: Arguments) -> Pair:
    given.ignore("pods", "no source measures them")
    pair = given.number(CPU, 100, most=100), given.number(MEMORY, 100, most=100)
    given.finish()
    return pair
