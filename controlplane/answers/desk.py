"""Answers one question at a time from the latest snapshot, and remembers the answers while it lasts."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar, cast

import msgspec

from controlplane.answers.reader import Replica, latest
from controlplane.db.explain.models import Snapshot
from controlplane.offline.answer import NoAnswer
from scheduler.explain.world import World
from scheduler.manifests.meta import ManifestError

T = TypeVar("T")

#: Questions in hand, the one being answered included. Each holds a thread of the web server.
MOST_WAITING = 4
PATIENCE_S = 20.0
#: Time alone changes answers too: an SLA falls due, a cool-off ends.
ANSWER_LIFETIME_S = 30.0
MOST_ANSWERS = 500
#: An answer that open pages poll for, and that took long, outlives its snapshot: for so many times as long as it took.
SLOW_S, REST_PER_SECOND, LONGEST_REST_S = 0.5, 10, 120.0

_BUSY = "Too many questions are waiting for an answer. Ask again in a few seconds."


@dataclass(frozen=True, slots=True)
class Papers:
    """What a question may use, until it is answered."""

    replica: Replica
    world: World


class Question(msgspec.Struct, Generic[T], frozen=True, tag=True):
    """Its fields hold all that its answer depends on, beside the papers. See `questions`."""

    #: `T`, by which the answer is decoded in another process.
    answer_type: ClassVar[type]
    #: Whether pages ask it at every update. Its answer must then say which time it is of.
    is_polled: ClassVar[bool] = False

    def answer(self, papers: Papers) -> T:
        raise NotImplementedError


class Desk:
    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        #: Once it is set, it is asked instead. See `remote`.
        self.elsewhere: Callable[[Question[Any]], tuple[Any, float]] | None = None
        self._places = threading.BoundedSemaphore(MOST_WAITING)
        # Whoever holds it alone changes what follows.
        self._lock = threading.Lock()
        self._replica = Replica()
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
        if not (known := self._known(key, snapshot)):
            with self._turn():
                snapshot = self._replica.catch_up()
                known = self._known(key, snapshot) or self._work_out(key, question, snapshot)
        return cast("T", known[0]), snapshot.taken_at

    def _known(self, key: bytes, snapshot: Snapshot) -> tuple[Any] | None:
        series, at, rest, found = self._resting.get(key, ("", 0.0, 0.0, None))
        if series == snapshot.series and abs(self._clock() - at) < rest:
            return (found,)
        version, at, found = self._answers.get(key, (None, 0.0, None))
        return (found,) if version == _version(snapshot) and abs(self._clock() - at) < ANSWER_LIFETIME_S else None

    def _work_out(self, key: bytes, question: Question[T], snapshot: Snapshot) -> tuple[T]:
        began = self._clock()
        try:
            found = question.answer(Papers(self._replica, self._replica.world(began)))
        except (NoAnswer, ManifestError):
            raise
        except Exception:
            # The engine may have stopped in the middle of a trial.
            self._replica.discard_world()
            raise
        if question.is_polled and (took := self._clock() - began) > SLOW_S:
            self._resting[key] = snapshot.series, self._clock(), min(took * REST_PER_SECOND, LONGEST_REST_S), found
        current = [each for each in self._answers.items() if each[1][0] == _version(snapshot)]
        self._answers = dict(current[1 - MOST_ANSWERS :]) | {key: (_version(snapshot), self._clock(), found)}
        return (found,)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        if not self._places.acquire(blocking=False):
            raise NoAnswer(_BUSY)
        try:
            if not self._lock.acquire(timeout=PATIENCE_S):
                raise NoAnswer(_BUSY)
            try:
                yield
            finally:
                self._lock.release()
        finally:
            self._places.release()


def _version(snapshot: Snapshot) -> tuple[str, int]:
    return snapshot.series, snapshot.head


desk = Desk()
