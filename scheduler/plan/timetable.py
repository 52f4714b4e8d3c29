"""The plan over time. Times are in Unix seconds."""

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

from scheduler.manifests.amounts import Amounts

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


class KeptRoom(msgspec.Struct, frozen=True, array_like=True):
    """What is kept for a waiting job, where that will be free soonest."""

    #: Its PodGroup's.
    uid: str
    #: When room was first kept for it.
    since: float
    #: When it is expected to be free, or None if nobody knows.
    start: float | None
    #: By node.
    amounts: dict[str, Amounts]
    #: What it will cost its queue.
    asked: Amounts = {}
    #: Whether its pods need devices, so that all those of the nodes are kept.
    with_devices: bool = False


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
    #: For a job that waits, the range of its start.
    earliest: float | None = None
    latest: float | None = None
    #: What the ends of the jobs before it rest on.
    rests_on: tuple[Basis, ...] = ()


class Timetable(msgspec.Struct, frozen=True):
    at: float
    #: A waiting job whose start cannot be foreseen has none, unless room is kept for it.
    stays: tuple[Stay, ...] = ()


class Forecast(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a waiting job is told of its stay. The times are None if its start cannot be foreseen."""

    start: float | None = None
    earliest: float | None = None
    latest: float | None = None
    #: If room is kept for it: by node, the thousandths of a GPU.
    kept: dict[str, int] | None = None

    @classmethod
    def of(cls, stay: Stay) -> "Forecast":
        return cls(stay.start, stay.earliest, stay.latest, stay.nodes if stay.standing == "kept" else None)


def idle_in(rooms: Iterable[Mapping[str, int]], free: Mapping[str, int]) -> list[int]:
    """How much of each kept room is free. All are by node. What two rooms could claim counts for the first."""
    left, idle = dict(free), []
    for room in rooms:
        own = {node: max(0, min(amount, left[node])) for node, amount in room.items() if node in left}
        left |= {node: left[node] - amount for node, amount in own.items()}
        idle.append(sum(own.values()))
    return idle
