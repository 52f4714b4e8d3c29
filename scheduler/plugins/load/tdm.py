import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scheduler.eviction.running import opts_out
from scheduler.framework.arguments import Arguments
from scheduler.framework.claim import Claim, Offer
from scheduler.framework.load import Load
from scheduler.framework.metrics_source import period_of
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Cohort, Rejection
from scheduler.framework.stages import Evictions, Filtering, Ordering, OrderKey, Scoring
from scheduler.manifests.annotations import is_preemptable
from scheduler.manifests.meta import Requirement
from scheduler.manifests.names import JDB_MAX_UNAVAILABLE, JDB_MIN_AVAILABLE, REVOCABLE_ZONE
from scheduler.plugins.load.book import LoadBook
from scheduler.plugins.load.revocable import RevocableBook
from scheduler.plugins.load.windows import DailyWindow
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.arrays import Floats, Mask
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task

_ZONE_KEY = "tdm.revocable-zone."
_NOT_REVOCABLE = Cause(CauseCode.REVOCABLE, detail=REVOCABLE_ZONE)
_NO_WINDOW = Cause(CauseCode.REVOCABLE_ZONE)


@dataclass(frozen=True, slots=True)
class TdmSettings:
    windows: dict[str, DailyWindow]
    evict_period: float


def _job_traits(_: TdmSettings, job: Job) -> Hashable:
    return _is_preemptable(job), _budget(job)


def _pod_traits(_: TdmSettings, job: Job, task: Task) -> Hashable:
    return (task.node, task.running) if task.node else None


class TimeDivision(Plugin[TdmSettings], Ordering, Evictions, Filtering, Scoring):
    """Lends the nodes of a zone to revocable pods for some hours a day, and takes them back afterwards."""

    name = "tdm"
    reads = Reads(job=_job_traits, pod=_pod_traits)

    @classmethod
    def read_settings(cls, arguments: Arguments) -> TdmSettings:
        windows = {}
        for key in sorted(arguments.keys(_ZONE_KEY)):
            text = arguments.text(key)
            try:
                windows[key.removeprefix(_ZONE_KEY)] = DailyWindow.parse(text)
            except ValueError as error:
                raise arguments.error(key, str(error)) from None
        return TdmSettings(windows, period_of(arguments, "tdm.evict.period", 60.0))

    @classmethod
    def after_session(cls, state: State, settings: TdmSettings, now: float) -> None:
        state.book(LoadBook).note_round(cls.name, settings.evict_period, now)

    def session_opens(self) -> None:
        for zone, window in self.settings.windows.items():
            if (change := window.next_change(self.session.now)) is not None and self._in([zone]).any():
                self.session.wake_by(change)

    def job_order(self, job: Job) -> OrderKey:
        return (_is_preemptable(job),)

    def reject_nodes(self, queue: str, shape: Shape) -> Iterator[Rejection]:
        if RevocableBook in shape.wants:
            yield Rejection(self._lent & ~self._in(list(self.settings.windows)), _NO_WINDOW)
        else:
            yield Rejection(self._lent, _NOT_REVOCABLE)

    def reject_nodes_now(self, cohort: Cohort, room: Room) -> Iterator[Rejection]:
        """The hours come again, so they are no reason why a job could never fit."""
        for zone, nodes in self._closed.items() if room is not Room.EMPTY else ():
            yield Rejection(
                nodes, Cause(CauseCode.REVOCABLE_HOURS, label=zone, detail=str(self.settings.windows[zone]))
            )

    def score_load(self, shape: Shape, load: Load) -> Floats | None:
        return np.where(self._open[load.at], 100.0, 0.0) if RevocableBook in shape.wants else None

    def starves(self, job: Job) -> bool:
        return not _is_preemptable(job)

    def preemptable(self, claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
        if _is_preemptable(claim.job):
            return Offer.VETO
        job, records = self.state.jobs[victims[0].job], self.state.nodes.records
        allowed = _budget(job)
        over = (
            allowed is not None and sum(task.job == job.key and task.running for task in (*victims, *beside)) > allowed
        )
        return Offer.DECLINE if over or any(self._lent[records[t.node].index] for t in victims) else Offer.OFFER

    def unwanted(self) -> Iterator[tuple[Task, str]]:
        session, period = self.session, self.settings.evict_period
        if next(self._overstaying(), None) is None:
            return
        if (due := self.state.book(LoadBook).next_round(self.name, period)) > session.now:
            session.wake_by(due)
            return
        session.wake_by(session.now + period)
        left: dict[str, int] = {}
        for task, zone in sorted(self._overstaying(), key=lambda each: self._eviction_order(each[0]), reverse=True):
            if task.job not in left:
                allowed = _budget(self.state.jobs[task.job])
                left[task.job] = 1 if allowed is None else allowed
            if task.running and left[task.job] > 0 and not session.protects([task]):
                left[task.job] -= 1
                yield task, f"Node {task.node} is in zone {zone}, which is lent only {self.settings.windows[zone]}."

    def _eviction_order(self, task: Task) -> OrderKey:
        return task.job, self.session.task_order(task)

    def _overstaying(self) -> Iterator[tuple[Task, str]]:
        pods = self.state.book(RevocableBook).pods
        for zone, nodes in self._closed.items():
            for column in (nodes & self._occupied).nonzero()[0].tolist():
                for task in pods.get(column, ()):
                    if task.job and task.status is Status.BOUND and not opts_out(task):
                        yield task, zone

    @cached_property
    def _occupied(self) -> Mask:
        return self.state.nodes.mask_of(self.state.book(RevocableBook).pods)

    @cached_property
    def _lent(self) -> Mask:
        return self.state.nodes.labels.column(REVOCABLE_ZONE).labelled & ~self._in([""])

    @cached_property
    def _open(self) -> Mask:
        return self._in([zone for zone, window in self.settings.windows.items() if window.holds(self.session.now)])

    @cached_property
    def _closed(self) -> dict[str, Mask]:
        zones = (zone for zone, window in self.settings.windows.items() if not window.holds(self.session.now))
        return {zone: nodes for zone in zones if (nodes := self._in([zone])).any()}

    def _in(self, zones: Sequence[str]) -> Mask:
        return self.state.nodes.labels.column(REVOCABLE_ZONE).accepted(Requirement(REVOCABLE_ZONE, "In", tuple(zones)))


def _is_preemptable(job: Job) -> bool:
    return job.group is not None and is_preemptable(job.group.metadata, unmarked=False)


def _budget(job: Job) -> int | None:
    """How many more of its running pods may go. None if it has no budget, or is below it already."""
    given = job.group.metadata.annotations if job.group else {}
    pods = sum(map(len, job.tasks))
    if JDB_MIN_AVAILABLE in given:
        least = _count(given[JDB_MIN_AVAILABLE], pods)
        return job.running - least if least is not None and job.running >= least else None
    if (most := _count(given.get(JDB_MAX_UNAVAILABLE, ""), pods)) is None:
        return None
    return max(0, most - (pods - job.count(Status.SUCCEEDED, Status.FAILED) - job.running))


def _count(text: str, pods: int) -> int | None:
    """A number, or a percentage of the pods, rounded up."""
    if not (found := re.fullmatch(r"(\d{1,10})(%?)", text, re.ASCII)):
        return None
    return -(-int(found[1]) * pods // 100) if found[2] else int(found[1])
