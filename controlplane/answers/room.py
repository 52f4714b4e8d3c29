"""The map's question: where a waiting job has room."""

from typing import ClassVar

import msgspec

from controlplane.answers.question import Papers, Question
from controlplane.offline.answer import NotYet
from scheduler.explain.room import JobRoom, room_of


class RoomAnswer(msgspec.Struct, frozen=True):
    at: float
    room: JobRoom | None


class RoomQuestion(Question[RoomAnswer], frozen=True):
    """Its answer names only nodes, domains and the job's own subgroup, so all who may see the job share it."""

    answer_type: ClassVar[type] = RoomAnswer
    is_polled: ClassVar[bool] = True

    #: `namespace/name` of the job's PodGroup.
    group: str

    def answer(self, papers: Papers) -> RoomAnswer:
        if self.group not in papers.world.state.jobs:
            raise NotYet("The job is not in the scheduler's snapshot yet.")
        return RoomAnswer(papers.world.now, room_of(papers.world, self.group))
