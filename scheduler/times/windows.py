"""The Reservations of a state, as windows of time on sets of nodes."""

import math
from collections.abc import Mapping
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING

from scheduler.manifests import kinds
from scheduler.manifests.health import SICK_WHEN
from scheduler.manifests.meta import Manifest, ManifestError
from scheduler.manifests.names import QUARANTINE
from scheduler.manifests.time.reservation import Reservation
from scheduler.state.arrays import Floats, Mask
from scheduler.state.books import Book
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task
from scheduler.times.bookings import Ground, Held, Window, allot, allot_last, oldest_first
from scheduler.times.runs import RunBook

if TYPE_CHECKING:
    from scheduler.state.cluster import State

__all__ = ["Window", "WindowBook"]


class WindowBook(Book):
    """The nodes that it chooses for a `count` stand until a status shows a choice."""

    KINDS = (kinds.RESERVATION,)

    def __init__(self, state: "State") -> None:
        super().__init__(state)
        self.reservations: dict[str, Reservation] = {}
        #: Rises whenever the windows are worked out anew.
        self.allotments = 0
        #: Where a second clock is asked, what it last said. No window evicts before that has reached its start.
        self.vouched_for = math.inf
        self._held: dict[str, Held] = {}
        self._allotted: dict[str, Window | ManifestError] = {}
        self._windows: list[Window] = []
        self._as_of: tuple[int, ...] = ()
        self._sick_when: Mapping[str, str] = SICK_WHEN
        # By window, the jobs that may be on its nodes uninvited.
        self._suspects: dict[str, set[Job]] = {}

    def put(self, obj: Manifest) -> None:
        assert isinstance(obj, Reservation)
        old, self.reservations[obj.key] = self.reservations.get(obj.key), obj
        if not old or old.metadata.uid != obj.metadata.uid or old.status.nodes != obj.status.nodes:
            self._held.pop(obj.key, None)
        elif old.spec == obj.spec:
            return
        elif obj.key in self._held:
            self._held[obj.key] = self._held[obj.key]._replace(is_current=False)
        self._as_of = ()

    def drop(self, obj: Manifest) -> None:
        self.reservations.pop(obj.key, None)
        self._held.pop(obj.key, None)
        self._as_of = ()

    def note(self, job: Job) -> None:
        for jobs in self._suspects.values():
            if job.count(Status.BOUND, Status.LEAVING):
                jobs.add(job)
            else:
                jobs.discard(job)

    def requeue(self, job: Job) -> None:
        self.note(job)

    def allotted(self, now: float, sick_when: Mapping[str, str] | None = None) -> Mapping[str, Window | ManifestError]:
        """By name, each Reservation's window or why it is refused. `now` matters only if nodes have to be chosen."""
        if not self.reservations:
            return {}
        state = self.state
        if sick_when is not None and sick_when != self._sick_when:
            self._sick_when, self._as_of = sick_when, ()
        tables = state.nodes.epoch, state.network.epoch, state.queues.epoch
        if self._as_of != tables:
            self._allotted = allot(oldest_first(self.reservations.values()), self._ground(now), now, self._held)
            windows = (each for each in self._allotted.values() if isinstance(each, Window))
            self._windows = sorted(windows, key=lambda each: (each.start, each.name))
            self._held = {each.name: Held(each.hosts, is_current=True) for each in self._windows}
            self._as_of, self._suspects = tables, {}
            self.allotments += 1
        return self._allotted

    def windows(self, at: float) -> list[Window]:
        """Those that have not ended by then, the soonest first."""
        return [each for each in self._windows if at < each.end] if self.allotted(at) else []

    def invites(self, window: Window, queue: str) -> bool:
        return not window.queues.isdisjoint(self.state.queues.path(queue))

    def barring(self, queue: str, limit: float, at: float) -> list[Window]:
        """Those whose nodes a job of that queue, with that much time left, may not take at that moment."""
        if not self.reservations:
            return []
        return [each for each in self.windows(at) if at >= each.closes_at(limit) and not self.invites(each, queue)]

    def try_out(self, reservation: Reservation, now: float) -> Window | ManifestError:
        """What it would get if it were stored now."""
        holding = [self.reservations[name] for name, each in self.allotted(now).items() if isinstance(each, Window)]
        return allot_last(reservation, holding, self._ground(now), now, self._held)

    def jobs_on(self, window: Window) -> set[Job]:
        """Other schedulers' pods are of no job."""
        records = filter(None, map(self.state.nodes.records.get, window.hosts))
        return {self.state.jobs[task.job] for record in records for task in record.tasks.values() if task.job}

    def uninvited_pods(self, window: Window, job: Job, status: Status = Status.BOUND) -> list[Task]:
        """Those that are on its nodes, unless the job's queue is invited. Critical pods may stay."""
        records, tasks = self.state.nodes.records, job.tasks[status].values()
        if not tasks or self.invites(window, job.queue):
            return []
        return [task for task in tasks if window.nodes[records[task.node].index] and not task.is_critical]

    def uninvited(self, window: Window) -> dict[Job, list[Task]]:
        """`uninvited_pods` of every job that has any, by key. It looks again only at jobs that have changed."""
        if (suspects := self._suspects.get(window.name)) is None:
            suspects = self._suspects[window.name] = self.jobs_on(window)
        found = {}
        for job in sorted(suspects, key=attrgetter("key")):
            if tasks := self.uninvited_pods(window, job):
                found[job] = tasks
            elif not self.uninvited_pods(window, job, Status.LEAVING):  # it is back if its eviction fails
                suspects.remove(job)
        return found

    def _ground(self, now: float) -> Ground:
        state = self.state
        return Ground(state.nodes, state.network.fabric, state.queues.records, cache(lambda: self._outlook(now)))

    def _outlook(self, now: float) -> tuple[Mask, Floats]:
        nodes = self.state.nodes
        sick = (columns for (type, status), columns in nodes.conditions.items() if self._sick_when.get(type) == status)
        shut = (columns for taint, columns in nodes.taints.items() if taint.key == QUARANTINE)
        ill = nodes.mask_of(chain(*sick, *shut))
        return ill | nodes.cordoned | ~nodes.ready, self.state.book(RunBook).free_at(now)
