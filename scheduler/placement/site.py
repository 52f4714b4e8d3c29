"""Where a job's pods may go in one attempt, and by what means."""

from dataclasses import dataclass
from typing import Protocol

from scheduler.arrays import Ints
from scheduler.placement.cohort import Cohort
from scheduler.reasons import Reason
from scheduler.state.nodes import Room
from scheduler.state.shapes import Shape


class Clearer(Protocol):
    """Evicts for one job. Its evictions are moves of the statement under way."""

    def most_slots(self, shape: Shape) -> Ints:
        """For how many such pods each node would have the resources, if every possible victim went."""

    def clear_node(self, cohort: Cohort, site: "Site") -> bool:
        """Makes room for at least one such pod, where that is cheapest."""

    def clear_quota(self, reason: Reason) -> bool:
        """Evicts the cheapest victim that eases that limit."""


@dataclass(frozen=True, slots=True, eq=False)
class Site:
    room: Room
    clearer: Clearer | None = None


NOW = Site(Room.IDLE)
#: Counts the room of pods that are leaving.
SOON = Site(Room.FUTURE)
