"""The plan over time. Times are in Unix seconds."""

from typing import Literal

import msgspec

#: What an end rests on. Only a limit is firm. "none" is for a job that has no end, or whose end is unknown.
Basis = Literal["limit", "declared", "history", "none"]


class PastRun(msgspec.Struct, frozen=True, array_like=True):
    """A job that ran to its end, or to its limit. One that was cancelled or evicted teaches nothing."""

    namespace: str
    user: str
    queue: str
    #: The name that its user knows, without the namespace.
    name: str
    gpus: int
    #: In seconds, or None if it had none.
    limit: float | None
    seconds: float


class Stay(msgspec.Struct, frozen=True, array_like=True):
    """When and where one job runs, or will."""

    #: Its key, and `namespace/name` as its user knows it.
    job: str
    title: str
    queue: str
    #: "kept" is a waiting job whose room is kept for it. "planned" is one whose start is only foreseen.
    standing: Literal["running", "kept", "planned"]
    #: None for kept room if nobody knows when that will be free.
    start: float | None
    end: float | None
    basis: Basis
    #: When its limit ends it, if it has one.
    deadline: float | None
    #: By node, the thousandths of a GPU that it takes there.
    nodes: dict[str, int]


class Timetable(msgspec.Struct, frozen=True):
    at: float
    #: A waiting job whose start cannot be foreseen has none, unless room is kept for it.
    stays: tuple[Stay, ...] = ()
