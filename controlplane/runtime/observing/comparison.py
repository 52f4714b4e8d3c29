"""Where Pumice's plans and Volcano's deeds differ."""

from collections import Counter, deque
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Gauge
from prometheus_client import Counter as Total

from scheduler.engine.observing import admissions
from scheduler.plan.plan import Plan
from scheduler.reasons.base import counted
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

#: Of those that have ended, how many wait for the database.
MOST_ENDED = 1000
#: A gang's pods are evicted one by one. Within this time they count as one eviction.
ONE_EVICTION_S = 30.0


class WouldDo(StrEnum):
    """What Pumice would do with a job, where Volcano does otherwise."""

    START = "start"
    ADMIT = "admit"
    WAIT = "wait"
    EVICT = "evict"
    SPARE = "spare"


class Finding(NamedTuple):
    verdict: WouldDo
    namespace: str
    #: Of the Volcano Job if there is one, or else of the PodGroup.
    name: str
    kind: str
    queue: str
    detail: str
    began: float
    ended: float | None = None


class Comparison:
    """A difference counts once it has lasted `grace` seconds: Volcano needs time to act, and watches lag."""

    def __init__(self, grace: float, registry: CollectorRegistry) -> None:
        self._grace = grace
        self._open: dict[tuple[WouldDo, str], Finding] = {}
        self._ripe: set[tuple[WouldDo, str]] = set()
        self._ended: deque[Finding] = deque(maxlen=MOST_ENDED)
        self._evicted_at: dict[str, float] = {}
        #: Those that count, open or ended. It is replaced whole, so any thread may read it.
        self.findings: frozenset[Finding] = frozenset()
        self._now = Gauge(
            "pumice_observed_open_differences", "Differences that hold now.", ["would"], registry=registry
        )
        self._total = Total(
            "pumice_observed_differences_total", "Differences from Volcano so far.", ["would"], registry=registry
        )
        self._agreed = Total(
            "pumice_observed_agreements_total", "Volcano's moves that Pumice planned too.", ["move"], registry=registry
        )
        for verdict in WouldDo:
            self._total.labels(verdict)

    def started(self, job: Job, before: Plan, now: float) -> None:
        """Volcano has bound the job's first pod. `before` was made just before that."""
        if any(binding.job == job.key for binding in before.bindings):
            self._agreed.labels("start").inc()
        elif reasons := before.reasons.get(job.key):
            detail = " ".join(reason.message for reason in reasons)
            self._open.setdefault((WouldDo.WAIT, job.key), _finding(WouldDo.WAIT, job, detail, now))

    def evicted(self, job: Job, before: Plan, now: float) -> None:
        """Volcano is evicting a pod of the job. `before` was made just before that."""
        if job.key in self._evicted_at:
            return
        self._evicted_at[job.key] = now
        if any(eviction.job == job.key for eviction in before.evictions):
            self._agreed.labels("evict").inc()
            return
        instead = counted(len({eviction.job for eviction in before.evictions}), "other job")
        detail = f"Pumice would evict pods of {instead}." if before.evictions else "Pumice would evict nothing."
        self._ended.append(_finding(WouldDo.SPARE, job, detail, now)._replace(ended=now))
        self._total.labels(WouldDo.SPARE).inc()

    def planned(self, state: State, plan: Plan, now: float) -> None:
        standing = {
            (verdict, key): _finding(verdict, state.jobs[key], detail, now)
            for verdict, key, detail in _undone(state, plan)
        }
        for (verdict, key), found in list(self._open.items()):
            runs = verdict is WouldDo.WAIT and key in state.jobs and state.jobs[key].count(Status.BOUND)
            if not (runs or (verdict, key) in standing):
                del self._open[verdict, key]
                if (verdict, key) in self._ripe:
                    self._ripe.remove((verdict, key))
                    self._ended.append(found._replace(ended=now))
        for place, found in standing.items():
            # It keeps its name, although a Job that is deleted goes before its PodGroup.
            self._open[place] = self._open.get(place, found)._replace(detail=found.detail)

    def ripen(self, now: float) -> None:
        self._evicted_at = {key: at for key, at in self._evicted_at.items() if now - at < ONE_EVICTION_S}
        for place, found in self._open.items():
            if place not in self._ripe and now - found.began >= self._grace:
                self._ripe.add(place)
                self._total.labels(found.verdict).inc()
        counts = Counter(verdict for verdict, _ in self._ripe)
        for verdict in WouldDo:
            self._now.labels(verdict).set(counts[verdict])
        self.findings = frozenset([*self._ended, *(self._open[place] for place in self._ripe)])


def _undone(state: State, plan: Plan) -> Iterator[tuple[WouldDo, str, str]]:
    nodes: dict[str, list[str]] = {}
    for binding in plan.bindings:
        nodes.setdefault(binding.job, []).append(binding.node)
    for key, each in nodes.items():
        where = each[0] if len(set(each)) == 1 else counted(len(set(each)), "node")
        yield WouldDo.START, key, f"Pumice would place {counted(len(each), 'pod')} on {where}."
    for key in admissions(state, plan):
        if key not in nodes:
            yield WouldDo.ADMIT, key, "Its queue has room for it."
    why = {eviction.job: eviction.message for eviction in plan.evictions}
    for key, pods in Counter(eviction.job for eviction in plan.evictions).items():
        yield WouldDo.EVICT, key, f"Pumice would evict {counted(pods, 'pod')}. {why[key]}"


def _finding(verdict: WouldDo, job: Job, detail: str, now: float) -> Finding:
    name, kind = (job.owner.metadata.name, "Job") if job.owner else (job.name, "PodGroup")
    return Finding(verdict, job.namespace, name, kind, job.queue, detail, now)
