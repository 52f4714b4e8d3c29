"""A live engine's history: what it learns from events, what is yet to be stored, and what was stored before."""

from collections import deque
from collections.abc import Collection, Iterable

from scheduler.manifests.meta import Manifest
from scheduler.plan.timetable import PastRun
from scheduler.state.cluster import State
from scheduler.times.endings import EndedRun, Endings
from scheduler.times.history import HistoryBook

#: While nothing stores them, only so many of the latest runs wait for it.
MOST_UNSAVED = 50_000
#: Runs that the book has forgotten are dropped from the lessons once those have doubled, and grown by this many.
FEWEST_TO_COMPACT = 1000


class Chronicle:
    """Not safe for several threads."""

    def __init__(self, state: State) -> None:
        self._endings, self._book = Endings(state), state.book(HistoryBook)
        self.unsaved: deque[EndedRun] = deque(maxlen=MOST_UNSAVED)
        self.is_restored = False
        #: A book that learns these in this order equals the engine's. Mostly, it only grows at its end.
        self.lessons: list[PastRun] = []
        self._compacted = 0

    def notice(self, old: Manifest | None, new: Manifest | None, now: float) -> None:
        """Before the state hears of the event."""
        if ended := self._endings.notice(old, new, now):
            self._book.learn(ended.run)
            self.unsaved.append(ended)
            self.lessons.append(ended.run)
            if len(self.lessons) > 2 * self._compacted + FEWEST_TO_COMPACT:
                self._compact()

    def restore(self, stored: Iterable[EndedRun]) -> None:
        """Oldest first, before any run is saved. Another worker may have stored runs that this one has seen too."""
        if not self.is_restored:
            seen = {each.uid for each in self.unsaved}
            self._book.restore(each.run for each in stored if each.uid not in seen)
            self.is_restored = True
            self._compact()

    def saved(self, uids: Collection[str]) -> None:
        while self.unsaved and self.unsaved[0].uid in uids:
            self.unsaved.popleft()

    def _compact(self) -> None:
        self.lessons = list(self._book.runs())
        self._compacted = len(self.lessons)
