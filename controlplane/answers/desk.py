"""Answers questions from the latest snapshot, and remembers the answers while it lasts."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import msgspec

from controlplane.answers.fork import Fork
from controlplane.answers.question import Papers, Question
from controlplane.answers.reader import Replica, latest
from controlplane.db.explain.models import Snapshot
from controlplane.offline.answer import NoAnswer
from scheduler.explain.explanation import prepare
from scheduler.manifests.meta import ManifestError

T = TypeVar("T")

#: Questions in hand at once. Each holds a thread of the web server.
MOST_WAITING = 4
PATIENCE_S = 20.0
#: Time alone changes answers too: an SLA falls due, a cool-off ends.
ANSWER_LIFETIME_S = 30.0
MOST_ANSWERS = 500
#: An answer that open pages poll for, and that took long, outlives its snapshot: for so many times as long as it took.
SLOW_S, REST_PER_SECOND, LONGEST_REST_S = 0.5, 10, 120.0

_BUSY = "Too many questions are waiting for an answer. Ask again in a few seconds."


class Desk:
    def __init__(self, clock: Callable[[], float] = time.time, *, forks: bool = False) -> None:
        """If it `forks`, questions are answered side by side. Otherwise they take turns."""
        self._clock, self._forks = clock, forks
        #: When it was last asked, by `time.monotonic`.
        self.asked_at = -math.inf
        #: Once it is set, it is asked instead. See `remote`.
        self.elsewhere: Callable[[Question[Any]], tuple[Any, float]] | None = None
        self._places = threading.BoundedSemaphore(MOST_WAITING)
        # Whoever holds the first uses the replica alone, and whoever holds the second changes what follows that.
        self._lock, self._filing = threading.Lock(), threading.Lock()
        self._replica = Replica()
        self._in_hand: WeakValueDictionary[bytes, threading.Semaphore] = WeakValueDictionary()
        self._answers: dict[bytes, tuple[tuple[str, int], float, Any]] = {}
        #: Slow answers to polled questions: their snapshots' series, when they were found, and how long they last.
        self._resting: dict[bytes, tuple[str, float, float, Any]] = {}

    def ask(self, question: Question[T]) -> tuple[T, float]:
        """The answer, and the snapshot's time. Equal questions share an answer, which must not be changed.

        Raises NoAnswer, and what the question's `answer` does.
        """
        if self.elsewhere:
            return self.elsewhere(question)
        key, snapshot = msgspec.json.encode(question, order="deterministic"), latest()
        self.asked_at = asked_at = time.monotonic()
        if known := self._known(key, snapshot):
            return cast("T", known[0]), snapshot.taken_at
        with self._place(key):
            found, snapshot = self._work_out(key, question, asked_at)
        return found, snapshot.taken_at

    def _known(self, key: bytes, snapshot: Snapshot) -> tuple[Any] | None:
        series, at, rest, found = self._resting.get(key, ("", 0.0, 0.0, None))
        if series == snapshot.series and abs(self._clock() - at) < rest:
            return (found,)
        version, at, found = self._answers.get(key, (None, 0.0, None))
        return (found,) if version == _version(snapshot) and abs(self._clock() - at) < ANSWER_LIFETIME_S else None

    @contextmanager
    def papers(self) -> Iterator[Papers]:
        """Those of the latest snapshot, for the caller alone. Raises NoAnswer."""
        with self._turn() as (papers, _):
            yield papers

    def _work_out(self, key: bytes, question: Question[T], asked_at: float) -> tuple[T, Snapshot]:
        began = self._clock()
        with self._turn() as (papers, snapshot):
            if known := self._known(key, snapshot):
                return known[0], snapshot
            if self._forks:
                prepare(papers.world)
            outcome = Fork(question, papers) if self._forks else (_drafted(question, papers, asked_at),)
        found = outcome.answer(asked_at) if isinstance(outcome, Fork) else outcome[0]
        with self._filing:
            if question.is_polled and (took := self._clock() - began) > SLOW_S:
                rest = min(took * REST_PER_SECOND, LONGEST_REST_S)
                now = self._clock()
                resting = {other: held for other, held in self._resting.items() if abs(now - held[1]) < held[2]}
                self._resting = resting | {key: (snapshot.series, now, rest, found)}
            current = [each for each in self._answers.items() if each[1][0] == _version(snapshot)]
            self._answers = dict(current[1 - MOST_ANSWERS :]) | {key: (_version(snapshot), self._clock(), found)}
        return found, snapshot

    @contextmanager
    def _place(self, key: bytes) -> Iterator[None]:
        """Equal questions wait for the first of them."""
        if not self._places.acquire(blocking=False):
            raise NoAnswer(_BUSY)
        try:
            with self._filing:
                among_equals = self._in_hand.setdefault(key, threading.Semaphore())
            with among_equals:
                yield
        finally:
            self._places.release()

    @contextmanager
    def _turn(self) -> Iterator[tuple[Papers, Snapshot]]:
        if not self._lock.acquire(timeout=PATIENCE_S):
            raise NoAnswer(_BUSY)
        try:
            snapshot = self._replica.catch_up()
            papers = Papers(self._replica, self._replica.world(self._clock()))
            try:
                yield papers, snapshot
            except (NoAnswer, ManifestError):
                raise
            except Exception:
                # The engine may have stopped in the middle of a trial.
                self._replica.discard_world()
                raise
        finally:
            self._lock.release()


def _drafted(question: Question[T], papers: Papers, asked_at: float) -> T:
    """Without a fork, a deadline is noticed only when the next draft comes."""
    for draft, deadline in question.drafts(papers):
        if time.monotonic() - asked_at >= deadline:
            return draft
    raise AssertionError("A question's last draft has the deadline 0.")


def _version(snapshot: Snapshot) -> tuple[str, int]:
    return snapshot.series, snapshot.head


desk = Desk()
