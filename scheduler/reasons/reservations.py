"""Reasons that come of a Reservation."""

from datetime import UTC, datetime

from scheduler.reasons.base import Reason
from scheduler.reasons.redaction import LabelText


def span_text(start: float, end: float) -> str:
    first, last = (datetime.fromtimestamp(each, UTC) for each in (start, end))
    clock = "%H:%M:%S" if first.second or last.second else "%H:%M"
    until = clock if first.date() == last.date() else f"%Y-%m-%d {clock}"
    return f"from {first:%Y-%m-%d {clock}} to {last:{until}} UTC"


class NodesReserved(Reason, frozen=True):
    """Every node that could hold one of its pods is reserved. `reservation` is the one that ends first."""

    reservation: LabelText
    #: In Unix seconds.
    start: int
    end: int
    is_maintenance: bool
    has_begun: bool
    #: Whether a new node like those would be reserved too.
    takes_new_nodes: bool

    stage = "nodes"
    title = "Its nodes are reserved"

    @property
    def more_nodes_would_help(self) -> bool:
        return not self.takes_new_nodes

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.summary, str(self.has_begun))

    @property
    def summary(self) -> str:
        return f"Reservation {self.reservation} has its nodes {span_text(self.start, self.end)}"

    @property
    def message(self) -> str:
        purpose = "maintenance" if self.is_maintenance else "other queues"
        text = (
            f"Every node that it could use is reserved: reservation {self.reservation} is for {purpose} "
            f"{span_text(self.start, self.end)}."
        )
        return text if self.has_begun else f"{text} Until then, only a job whose time limit ends sooner starts there."
