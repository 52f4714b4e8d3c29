"""When and where jobs run, or will, as one user may see it. Times are in Unix seconds."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec

from controlplane.answers.desk import desk
from controlplane.answers.questions import TimetableQuestion
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import ENDED_STATES, Job, JobKind
from controlplane.selectors.scope import sees_all, teams_of, visible
from scheduler.plan.timetable import Basis, Stay
from scheduler.reasons.redaction import IN_USE

STANDINGS = ("running", "kept", "planned")
#: The last second of the year 9999. A limit may lie further off than a calendar goes.
LAST_MOMENT = 253402300799


class SeenStay(msgspec.Struct, frozen=True, gc=False):
    """A `Stay`. One of other tenants is a sum over one node, with IN_USE for its names."""

    #: The key of its row among the jobs, or "" if it has none that the user may see.
    job: str
    namespace: str
    #: As its user knows it, and its PodGroup's.
    name: str
    group: str
    tenant: str
    queue: str
    standing: str
    start: float | None
    end: float | None
    basis: Basis
    deadline: float | None
    nodes: dict[str, int]
    earliest: float | None = None
    latest: float | None = None

    @property
    def is_hidden(self) -> bool:
        return self.name == IN_USE

    @property
    def thousandths(self) -> int:
        return sum(self.nodes.values())


class SeenTimetable(NamedTuple):
    at: float
    #: What runs by its end, then what waits by its start. Other tenants' come last.
    stays: list[SeenStay]


def seen_timetable(*, actor: User) -> SeenTimetable:
    """Raises NoAnswer, whose message is for the user."""
    table, _ = desk.ask(TimetableQuestion())
    if not ((everything := sees_all(actor)) or teams_of(actor)):
        return SeenTimetable(table.at, [])
    rows = visible(Job, actor).exclude(state__in=ENDED_STATES).exclude(kind=JobKind.QUEUE_UNIT)
    known = {f"{row[0]}/{row[1]}": row[2:] for row in rows.values_list("namespace", "group", "key", "tenant")}
    own, others = [], []
    for stay in table.stays:
        if everything or stay.job in known:
            (key, tenant), (namespace, _, name) = known.get(stay.job, ("", "")), stay.title.partition("/")
            group, times = stay.job.partition("/")[2], (stay.start, stay.end, stay.basis, stay.deadline)
            names = key, namespace, name, group, tenant, stay.queue
            own.append(SeenStay(*names, stay.standing, *times, stay.nodes, stay.earliest, stay.latest))
        else:
            others.append(stay)
    return SeenTimetable(table.at, sorted(own, key=_turn) + sorted(_in_use(others), key=_turn))


def narrowed(
    stays: Iterable[SeenStay],
    *,
    nodes: Collection[str] | None = None,
    since: float = -math.inf,
    until: float = math.inf,
) -> list[SeenStay]:
    """Those that touch these nodes in that time. An unknown start or end reaches as far as it may."""
    wanted = None if nodes is None else set(nodes)
    return [
        stay
        for stay in stays
        if (stay.start is None or stay.start < until)
        and (stay.end is None or stay.end >= since)
        and (wanted is None or not wanted.isdisjoint(stay.nodes))
    ]


def _in_use(stays: Iterable[Stay]) -> list[SeenStay]:
    """They tell only when each node's GPUs are taken and freed, and how sure that is."""
    sums = Counter[tuple[str, str, float | None, float | None, Basis]]()
    for stay in stays:
        start = None if stay.standing == "running" else stay.start
        basis: Basis = "history" if stay.basis == "declared" else stay.basis
        for node, thousandths in stay.nodes.items():
            sums[node, stay.standing, start, stay.end, basis] += thousandths
    return [
        SeenStay("", IN_USE, IN_USE, IN_USE, IN_USE, IN_USE, standing, start, end, basis, None, {node: thousandths})
        for (node, standing, start, end, basis), thousandths in sums.items()
    ]


def _turn(stay: SeenStay) -> tuple[bool, float, str, str, str, int]:
    waits = stay.standing != "running"
    moment = stay.start if waits else stay.end
    first = next(iter(stay.nodes), "")
    return waits, math.inf if moment is None else moment, stay.namespace, stay.name, first, stay.nodes.get(first, 0)
