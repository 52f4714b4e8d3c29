"""Immutable accounts of a hero's drain. Times are in Unix seconds."""

import hashlib
from typing import Literal

import msgspec

#: Under way: "tainting", "evicting" (until the victims have gone), "placed" (until its binds have landed).
#: Not under way: "planned" (a dry run), "cooling-off", "exhausted" (out of attempts), "cancelled" (by an admin), and
#: "blocked" (it does not qualify yet, or no domain can be cleared; `note` says which).
DrainState = Literal["tainting", "evicting", "placed", "planned", "cooling-off", "exhausted", "cancelled", "blocked"]
UNDER_WAY = ("tainting", "evicting", "placed")


class VictimJob(msgspec.Struct, frozen=True):
    namespace: str
    #: Its PodGroup's name, and the name that its user knows.
    group: str
    name: str
    queue: str
    pods: int
    gpus: int
    #: Whether all of its pods go, also those outside the domain.
    whole: bool


class DomainChoice(msgspec.Struct, frozen=True):
    """What clearing a domain for the hero would cost."""

    domain: str
    tier: int
    nodes: int
    gpus: int
    pods: int
    victims: tuple[VictimJob, ...]


def victims_text(choice: DomainChoice) -> str:
    """The most pods that each job may lose. The hero's tenant can read this, so it names no job."""
    marks = sorted(f"{victim_mark(f'{each.namespace}/{each.group}')}={each.pods}" for each in choice.victims)
    return ",".join(marks) or "none"


def victims_in(text: str) -> dict[str, int]:
    """By `victim_mark`. What is garbled allows nothing."""
    pairs = (each.partition("=") for each in text.split(","))
    return {mark: int(pods) for mark, _, pods in pairs if pods.isascii() and pods.isdigit() and len(pods) < 10}


def victim_mark(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()[:12]


class DrainReport(msgspec.Struct, frozen=True):
    state: DrainState
    #: A sentence or two. It names no other job.
    note: str
    #: Failed drains so far, and how many are allowed.
    attempts: int
    max_attempts: int
    #: While it is under way.
    domain: str = ""
    started_at: float | None = None
    deadline: float | None = None
    #: The pods in the domain that are still shutting down.
    leaving: int = 0
    cool_off_until: float | None = None
    #: While it is not under way: the cheapest few domains, cheapest first, at most some seconds old.
    choices: tuple[DomainChoice, ...] = ()
