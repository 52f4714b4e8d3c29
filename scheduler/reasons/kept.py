"""Reasons that come of room that is kept for a job that is first in line."""

from datetime import UTC, datetime

from scheduler.reasons.base import Reason, counted
from scheduler.reasons.redaction import IN_USE, ObjectKey


def clock_text(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M} UTC"


class RoomKept(Reason, frozen=True):
    """The job would fit, but for what is kept on `nodes` nodes for `owner`. With no nodes, that is quota."""

    owner: ObjectKey
    nodes: int
    #: When the owner is expected to start, in Unix seconds.
    until: int | None

    stage = "nodes"
    title = "Room is kept for another job"

    @property
    def more_nodes_would_help(self) -> bool:
        return bool(self.nodes)

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.owner, str(self.until is None))

    @property
    def summary(self) -> str:
        owner = "another team's job" if self.owner == IN_USE else f"job {self.owner}"
        until = "" if self.until is None else f" until about {clock_text(self.until)}"
        return f"{'Room' if self.nodes else 'Quota'} is kept for {owner}{until}"

    @property
    def message(self) -> str:
        where = f"the idle room on {counted(self.nodes, 'node')}" if self.nodes else "what its queue has left"
        text = f"{self.summary}. It would fit into {where}, but that job is ahead of it in line."
        if self.until is None:
            return f"{text} Nobody knows when the rest of that job's room will be free, so none of it is lent."
        return f"{text} Only a job that will have ended by then may use it."


class RoomKeptForIt(Reason, frozen=True):
    nodes: int
    #: When that is expected to be free, in Unix seconds.
    start: int | None

    stage = "nodes"
    title = "Room is kept for it"

    @property
    def more_nodes_would_help(self) -> bool:
        return True

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, str(self.start is None))

    @property
    def summary(self) -> str:
        when = "as it comes free" if self.start is None else f"from about {clock_text(self.start)}"
        return f"Room is kept for it on {counted(self.nodes, 'node')}, {when}"

    @property
    def message(self) -> str:
        return f"{self.summary}. No later job of its rank takes that place."
