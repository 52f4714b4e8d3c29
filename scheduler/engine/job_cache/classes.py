"""The waiting jobs of one equivalence class, which differ only in name and age."""

from bisect import bisect_left, insort
from collections.abc import Hashable

from scheduler.reasons import Reason
from scheduler.state.jobs import Job

#: A job's place in line within its class. No two have the same.
_Age = tuple[float, str]


class JobClass:
    """Every order keeps them oldest first, so a session can judge them all by the first few and the last."""

    def __init__(self, key: Hashable, now: float) -> None:
        self.key = key
        #: When a session last looked at every one of them.
        self.all_seen_at = now
        #: Whether counting was not enough to rule the last of them out, so that each needs a try of its own.
        self.needs_tries = False
        #: What those are told that the last session skipped, and since when.
        self.told: tuple[Reason, ...] = ()
        self.told_at = now
        #: Those that a session has looked at, and that may have been told something else.
        self.told_apart: set[Job] = set()
        self._line: list[tuple[_Age, Job]] = []
        self._ages: dict[Job, _Age] = {}

    def __len__(self) -> int:
        return len(self._line)

    @property
    def admitted(self) -> bool:
        return self._line[0][1].admitted

    def add(self, job: Job) -> None:
        self._ages[job] = age = job.created, job.name
        insort(self._line, (age, job))
        self.told_apart.add(job)

    def remove(self, job: Job) -> None:
        del self._line[bisect_left(self._line, (self._ages.pop(job),))]
        self.told_apart.discard(job)

    def ends(self, width: int) -> list[Job]:
        """The first `width` and the last, which may be all."""
        jobs = self._line if width + 1 >= len(self._line) else [*self._line[:width], self._line[-1]]
        return [job for _, job in jobs]
