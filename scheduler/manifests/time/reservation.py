"""The Reservation: nodes that are booked for some queues, or for maintenance, from a start to an end."""

from datetime import datetime
from typing import Annotated, Literal

from scheduler.manifests.meta import STORED_DEFAULT, Condition, LabelSelector, Manifest, Part, Positive

#: The type of its one condition.
ACCEPTED = "Accepted"


class ReservationSpec(Part, frozen=True, kw_only=True):
    #: One of these three says which nodes.
    nodes: tuple[str, ...] = ()
    node_selector: LabelSelector | None = None
    hyper_node: str = ""
    #: With it, only so many of them: those that are free soonest.
    count: Positive | None = None
    start: datetime | None = None
    end: datetime | None = None
    #: Who may run there meanwhile, with the queues below them. None means maintenance.
    queues: tuple[str, ...] = ()
    #: For this long before the start, others' work that has no limit is kept off.
    lead_time: Annotated[str, STORED_DEFAULT] = "24h"
    #: Whether what may not run there is evicted at the start.
    evict: bool = False


class ReservationStatus(Part, frozen=True):
    phase: Literal["", "Pending", "Active", "Ended", "Refused"] = ""
    nodes: tuple[str, ...] = ()
    #: `namespace/name` of the jobs that run there, may not, and are not sure to have ended by the start.
    jobs_in_the_way: tuple[str, ...] = ()
    #: The generation whose spec this is about.
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()


class Reservation(Manifest, frozen=True):
    spec: ReservationSpec = ReservationSpec()
    status: ReservationStatus = ReservationStatus()
