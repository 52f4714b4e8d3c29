"""How long jobs like a given one have run."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from statistics import fmean, median
from typing import TYPE_CHECKING, NamedTuple

from scheduler.plan.timetable import PastRun
from scheduler.state.books import Book

if TYPE_CHECKING:
    from scheduler.state.cluster import State

#: Of each user, so many of the latest runs are kept, and of so many users.
MOST_RUNS, MOST_USERS = 30, 5_000
#: Beside a limit, the latest two like runs tell the most. Without one, it takes more to tell anything.
LATEST, ENOUGH = 2, 3
#: A last part with a digit in it, or the five letters that `generateName` adds.
_SERIAL = re.compile(r"[-.](?:[a-z]*\d[a-z0-9]*|[bcdfghjklmnpqrstvwxz]{5})$|\d+$")

#: A namespace and a user.
Owner = tuple[str, str]


class Guess(NamedTuple):
    """In seconds."""

    likely: float
    #: What it is safe to count on.
    at_most: float


class HistoryBook(Book):
    def __init__(self, state: "State") -> None:
        super().__init__(state)
        #: Rises with every run.
        self.version = 0
        #: Hears of each owner whose history has changed.
        self.on_change: Callable[[Owner], None] = lambda owner: None
        #: The latest first, each with its name's stem. The owner who ran last comes last.
        self._runs: dict[Owner, deque[tuple[PastRun, str]]] = {}

    def learn(self, run: PastRun) -> None:
        """Runs come in the order in which they ended."""
        owner = run.namespace, run.user
        runs = self._runs[owner] = self._runs.pop(owner, deque(maxlen=MOST_RUNS))
        runs.appendleft((run, stem_of(run.name)))
        self.on_change(owner)
        if len(self._runs) > MOST_USERS:
            del self._runs[oldest := next(iter(self._runs))]
            self.on_change(oldest)
        self.version += 1
        self.state.version += 1

    def restore(self, earlier: Iterable[PastRun]) -> None:
        """Runs that ended before all those that it has learnt."""
        later, self._runs = list(self.runs()), {}
        for run in (*earlier, *later):
            self.learn(run)

    def knows(self, owner: Owner, stem: str) -> bool:
        """Whether enough of the owner's runs had such a name for it to matter."""
        return sum(its_stem == stem for _, its_stem in self._runs.get(owner, ())) >= ENOUGH

    def runs(self) -> Iterator[PastRun]:
        """A book that learns these in this order guesses as this one does."""
        return (run for runs in self._runs.values() for run, _ in reversed(runs))

    def within_limit(self, owner: Owner, gpus: int, limit: float) -> Guess | None:
        """By how much of their limits the owner's most similar jobs used. So true limits are believed."""
        limited = [run for run, _ in self._runs.get(owner, ()) if run.limit]
        as_long = [run for run in limited if run.limit == limit]
        if not (like := [run for run in as_long if run.gpus == gpus] or as_long or limited):
            return None
        likely = limit * min(1.0, fmean(run.seconds / run.limit for run in islice(like, LATEST) if run.limit))
        # That a short trial ended at once says little of the long run that follows it.
        is_proven = as_long or (len(limited) >= ENOUGH and any(run.limit and run.limit > limit for run in limited))
        return Guess(max(1.0, likely), max(1.0, likely) if is_proven else limit)

    def without_limit(self, owner: Owner, gpus: int, queue: str, stem: str) -> Guess | None:
        """Jobs of one size are alike if they share a name but for its serial, or else a queue."""
        sized = [each for each in self._runs.get(owner, ()) if each[0].gpus == gpus]
        named = [run.seconds for run, its_stem in sized if its_stem == stem]
        like = named if len(named) >= ENOUGH else [run.seconds for run, _ in sized if run.queue == queue]
        return Guess(max(1.0, median(like)), max(1.0, *like)) if len(like) >= ENOUGH else None


def stem_of(name: str) -> str:
    return _SERIAL.sub("", name) or name
