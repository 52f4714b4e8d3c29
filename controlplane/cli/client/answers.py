"""The parts of the server's answers that are put into words. Its own types would bring the engine with them."""

from datetime import datetime
from typing import TypeVar

import click
import msgspec

T = TypeVar("T")

ENDED_STATES = ("succeeded", "failed", "terminated")


def read(found: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(found, shape, strict=False)
    except msgspec.ValidationError as error:
        raise click.ClickException(f"The answer is not one that this version of Pumice knows: {error}") from None


class Outcome(msgspec.Struct):
    kind: str
    message: str
    at: datetime | None = None
    pod: str | None = None
    container: str | None = None
    exit_code: int | None = None
    log: str = ""


class Reason(msgspec.Struct):
    code: str
    stage: str
    title: str
    summary: str
    message: str
    permanent: bool


class TimeLimit(msgspec.Struct):
    seconds: int


class Job(msgspec.Struct):
    """One in the cluster, or a past one."""

    namespace: str
    name: str
    uid: str
    state: str
    user: str
    queue: str
    gpus: float
    created_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None
    outcome: Outcome | None = None

    kind: str = ""
    title: str = ""
    owner: str = ""
    ready: int = 0
    min_member: int = 0
    message: str = ""
    reasons: list[Reason] = []
    gpus_by_model: dict[str, float] = {}
    time_limit: TimeLimit | None = None
    expected_start: datetime | None = None

    deleted: bool = False
    gpu_hours: float | None = None
    cost: float | None = None

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def served_as(self) -> str:
        """The name of the LeaderWorkerSet of which it is a replica, or ""."""
        kind, _, name = self.owner.partition("/")
        return name if kind == "LeaderWorkerSet" else ""

    @property
    def has_ended(self) -> bool:
        return self.deleted or self.state in ENDED_STATES


class JobRef(msgspec.Struct):
    """Its names are empty if the asker may not see it."""

    namespace: str
    name: str
    pods: int


class Offer(msgspec.Struct):
    id: str
    message: str
    proof: str
    who: str
    evicts: list[JobRef]
    resubmits: bool
    action: str = "none"
    obstacle: str = ""
    by_hand: list[str] = []


class Place(msgspec.Struct):
    message: str


class Start(msgspec.Struct):
    earliest: datetime | None
    likely: datetime | None
    latest: datetime | None
    basis: str


class Why(msgspec.Struct):
    namespace: str
    name: str
    queue: str
    starts: bool
    never: bool
    reasons: list[Reason]
    place: Place | None
    remedies: list[Offer]
    snapshot_at: datetime
    complete: bool = True
    expected_start: Start | None = None
    outcome: Outcome | None = None


class WhatIf(msgspec.Struct):
    submitted: list[Why]
    evicts: list[JobRef]


class Refusal(msgspec.Struct):
    job: str
    detail: str


class Cancelled(msgspec.Struct, kw_only=True):
    titles: dict[str, str] = {}
    cancelled: list[str]
    refused: list[Refusal]
