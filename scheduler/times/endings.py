"""Tells from a group's pods when an attempt is over, and whether it ran to its end."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from scheduler.manifests import names
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, object_key
from scheduler.manifests.time.attempts import TIME_LIMIT, Attempt
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.plan.timetable import PastRun
from scheduler.state.cluster import State
from scheduler.times.past import past_run
from scheduler.times.run_times import said_by
from scheduler.workloads.pods import holds_room, placed_at

Outcome = Literal["succeeded", "failed", "time_limit"]
#: Pods that are deleted this soon after one has ended were cleared away for that, as workers are after their launcher.
WIND_DOWN_S = 60.0
_STOPPED = ("Aborting", "Aborted", "Terminating", "Terminated")


class EndedRun(NamedTuple):
    #: That of its last pod, so that whoever sees it end gives it the same.
    uid: str
    ended: float
    outcome: Outcome
    run: PastRun


@dataclass(slots=True)
class _Running:
    started: float
    #: The uids of the pods that hold room.
    pods: set[str] = field(default_factory=set)
    #: Read before its first pod goes. None until then, and for a service.
    run: PastRun | None = None
    #: How and when pods have ended by themselves, unless something has stopped the job since.
    outcome: Outcome | None = None
    ended: float = 0.0
    #: Whether a pod was taken from it and has no successor, so that its others may fail through no fault of theirs.
    is_short: bool = False
    is_out_of_time: bool = False


class Endings:
    """An attempt lasts for as long as its group holds room. It hears of each event before the state does."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._running: dict[str, _Running] = {}

    def notice(self, old: Manifest | None, new: Manifest | None, now: float) -> EndedRun | None:
        if isinstance(old, PodGroup) and new is None and old.key in self._running:
            self._read_job(old.key)
        stays = isinstance(new, Pod) and holds_room(new)
        is_same = old is not None and new is not None and old.metadata.uid == new.metadata.uid
        ended = None
        if old and not (stays and is_same and self._key_of(old) == self._key_of(new)):
            ended = self._leave(old, new if is_same and isinstance(new, Pod) else None, now)
        if isinstance(new, Pod) and stays and self._may_join(new):
            self._join(new)
        return ended

    def _may_join(self, pod: Pod) -> bool:
        if pod.spec.scheduler_name in self._state.scope.scheduler_names:
            return True
        # At a start, a pod may be heard of before its group.
        job = self._state.jobs.get(self._key_of(pod))
        return names.JOINED in pod.metadata.annotations and (not (job and job.group) or job.takes_guests)

    @staticmethod
    def _key_of(pod: Manifest | None) -> str:
        name = pod.metadata.annotations.get(names.GROUP_NAME) if pod else None
        return object_key(pod.metadata.namespace, name) if pod and name else ""

    def _join(self, pod: Pod) -> None:
        if key := self._key_of(pod):
            running = self._running.setdefault(key, _Running(placed_at(pod)))
            if pod.metadata.uid not in running.pods:
                running.pods.add(pod.metadata.uid)
                running.started = min(running.started, placed_at(pod))
                running.outcome, running.is_short = None, False

    def _leave(self, old: Manifest, last: Pod | None, now: float) -> EndedRun | None:
        running = self._running.get(key := self._key_of(old))
        if not running or old.metadata.uid not in running.pods:
            return None
        running.pods.remove(old.metadata.uid)
        self._read_job(key)
        if last and _ended_by_itself(last):
            self._note_end(running, last, now)
        else:
            self._note_removal(key, last or old, now)
        if running.pods:
            return None
        del self._running[key]
        if not (run := running.run):
            return None
        if running.is_out_of_time and run.limit:
            return EndedRun(old.metadata.uid, now, "time_limit", replace(run, seconds=run.limit))
        if not running.outcome:
            return None
        seconds = max(0.0, running.ended - running.started)
        return EndedRun(old.metadata.uid, running.ended, running.outcome, replace(run, seconds=seconds))

    def _read_job(self, key: str) -> None:
        running, job = self._running[key], self._state.jobs.get(key)
        if job and job.group:
            if not running.run and not said_by(job).is_service:
                running.run = past_run(self._state, job, 0)
            record = Attempt.of(job.group.metadata)
            running.is_out_of_time |= bool(record and record.over >= running.started and record.over)

    @staticmethod
    def _note_end(running: _Running, pod: Pod, now: float) -> None:
        running.ended = max(running.ended, pod.finished_at or now)
        running.is_out_of_time |= pod.status.reason == "DeadlineExceeded"
        if pod.status.phase == "Succeeded":
            running.outcome = running.outcome or "succeeded"
        else:
            running.outcome = None if running.is_short else "failed"

    def _note_removal(self, key: str, pod: Manifest, now: float) -> None:
        running, job, why = self._running[key], self._state.jobs.get(key), _disruption(pod)
        running.is_out_of_time |= why == TIME_LIMIT
        # A Job's policy may abort or terminate it for a pod that has failed.
        is_stopped = job and job.owner and job.owner.status.state.phase in _STOPPED and running.outcome != "failed"
        if why or is_stopped or not running.outcome or now - running.ended > WIND_DOWN_S:
            running.outcome, running.is_short = None, True


def _disruption(pod: Manifest) -> str:
    condition = pod.condition("DisruptionTarget") if isinstance(pod, Pod) else None
    return condition.reason or condition.type if condition and condition.status == "True" else ""


def _ended_by_itself(pod: Pod) -> bool:
    """The kubelet gives a reason to a pod that it has rejected or evicted."""
    is_own = pod.status.reason in ("", "DeadlineExceeded") and not _disruption(pod)
    return pod.ended and is_own and not pod.metadata.deletion_timestamp
