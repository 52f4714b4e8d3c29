"""Where a Reservation stands. Times are in Unix seconds."""

from typing import Literal

import msgspec

ReservationPhase = Literal["Pending", "Active", "Ended", "Refused"]


class InTheWay(msgspec.Struct, frozen=True):
    """A job that runs on reserved nodes, may not, and is not sure to have ended by the start."""

    namespace: str
    #: As its user knows it, and its PodGroup's.
    name: str
    group: str
    queue: str
    #: Of its pods on those nodes.
    pods: int
    thousandths: int
    #: When its limit ends it, if it has one.
    deadline: float | None = None
    #: If an eviction would take its whole gang: the pods and thousandths that it would lose elsewhere too.
    pods_elsewhere: int = 0
    thousandths_elsewhere: int = 0


class ReservationReport(msgspec.Struct, frozen=True):
    name: str
    uid: str
    generation: int
    phase: ReservationPhase
    #: Why it is refused, or what it lacks. Empty if all is well.
    message: str = ""
    #: 0 for one that is refused.
    start: float = 0.0
    nodes: tuple[str, ...] = ()
    in_the_way: tuple[InTheWay, ...] = ()
