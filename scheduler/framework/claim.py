"""A job's claim to room that others hold, and what plugins answer to it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from scheduler.manifests.amounts import Amounts
from scheduler.manifests.gpus import is_model
from scheduler.state.arrays import Mask
from scheduler.state.jobs import Job


class Lack(NamedTuple):
    """What stands between a job and its room."""

    #: The resources that it lacks on some node that it may use, or in a queue.
    short: frozenset[str]
    #: Those of them that it would lack even if it had plenty of all the others.
    exhausted: frozenset[str]
    #: The nodes that could hold one of its pods, if nothing else ran.
    nodes: Mask


@dataclass(frozen=True, eq=False)
class Claim:
    job: Job
    #: What it asks room for, and what it will hold with that.
    asked: Amounts
    goal: Amounts
    #: Whether it takes from other queues, as opposed to its own.
    reclaims: bool
    find_lack: Callable[[], Lack]
    #: What its own queue's lesser jobs may give up for it meanwhile.
    gives: Amounts = field(default_factory=dict)

    @cached_property
    def model_key(self) -> str:
        """Of the one model that it is for, if that matters to any queue."""
        return next(filter(is_model, self.asked), "")

    @cached_property
    def lack(self) -> Lack:
        """As it is when first read, which must be before anyone is evicted."""
        return self.find_lack()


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
