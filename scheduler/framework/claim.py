"""A job's claim to room that others hold, and what plugins answer to it."""

from dataclasses import dataclass
from enum import Enum

from scheduler.manifests.amounts import Amounts
from scheduler.state.jobs import Job


@dataclass(frozen=True, slots=True, eq=False)
class Claim:
    job: Job
    #: What its minimum still lacks, and what it will hold with that.
    asked: Amounts
    goal: Amounts
    #: Whether it takes from other queues, as opposed to its own.
    reclaims: bool


class Offer(Enum):
    """A plugin's answer on some victims."""

    ABSTAIN = "abstain"
    #: They stay, whatever any tier says.
    VETO = "veto"
    #: This tier does not offer them. A later one may.
    DECLINE = "decline"
    OFFER = "offer"
    #: Offered, and the claimant has the better right. Only that may cost a gang its minimum.
    JUST = "just"
