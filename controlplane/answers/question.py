"""What every question has."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import msgspec

from controlplane.answers.reader import Replica
from scheduler.explain.world import World

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Papers:
    """What a question may use, until it is answered."""

    replica: Replica
    world: World


class Question(msgspec.Struct, Generic[T], frozen=True, tag=True):
    """Its fields hold all that its answer depends on, beside the papers. See `questions`.

    It may be answered in a fork, so it must not use the database.
    """

    #: `T`, by which the answer is decoded in another process.
    answer_type: ClassVar[type]
    #: Whether pages ask it at every update. Its answer must then say which time it is of.
    is_polled: ClassVar[bool] = False

    def answer(self, papers: Papers) -> T:
        raise NotImplementedError

    def drafts(self, papers: Papers) -> Iterator[tuple[T, float]]:
        """Ever fuller answers, each with its deadline: the seconds from asking after which no better one is awaited."""
        yield self.answer(papers), 0.0
