"""Reservations in the timetable, and one of them with its nodes and the jobs in its way."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import NamedTuple
from urllib.parse import urlencode

from django.urls import reverse
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Reservation, ReservationPhase, as_gpus
from controlplane.offline.answer import NoAnswer
from controlplane.selectors.time.reservations import list_reservations
from controlplane.selectors.time.timetable import SeenStay, SeenTimetable, seen_timetable
from dashboard.timetable.axis import axis_around, minute_text, moment_text
from dashboard.timetable.chart import TimeChart
from dashboard.timetable.scene import Palette, StayRow, around, drawn_network, usual_colouring
from dashboard.timetable.shapes import Window
from scheduler.manifests.meta import Json

#: The Overview warns of jobs in a window's way from this long before it.
NEAR = timedelta(hours=24)
_MOST_LISTED = 100


class InTheWayRow(NamedTuple):
    job: Json
    #: None if the timetable does not have it.
    row: StayRow | None
    #: Whether it is expected to have ended by the start, although nothing makes it.
    likely_gone: bool

    @property
    def gpus(self) -> float:
        return as_gpus(self.job["thousandths"])


def window_of(row: Reservation, *, draft: bool = False) -> Window:
    assert row.start
    assert row.end
    kind = "Maintenance" if row.is_maintenance else "Reserved"
    label = kind if row.is_hidden or not row.name else f"{kind}: {row.name}"
    href = "" if row.is_hidden or draft else reverse("reservation", args=[row.name])
    look = ("maintenance" if row.is_maintenance else "booked") + " draft" * draft
    return Window(label, href, row.start.timestamp(), row.end.timestamp(), frozenset(row.nodes), look)


def coming(actor: User) -> list[Reservation]:
    """Those that hold, and have not ended."""
    return list(list_reservations(actor=actor, since=timezone.now()).exclude(phase=ReservationPhase.REFUSED))


def contested(actor: User) -> list[Reservation]:
    """Those that are near, and have jobs in their way that this user may see."""
    near = list_reservations(actor=actor, since=timezone.now(), until=timezone.now() + NEAR)
    return [row for row in near.exclude(phase=ReservationPhase.REFUSED) if row.jobs_in_the_way]


def nodes_asked_for(actor: User, spec: Json) -> list[str]:
    """As far as the network alone can tell, which it cannot for labels."""
    found = drawn_network(actor)
    if spec.get("nodeSelector") == {}:
        return [node.name for node in found.nodes]
    domains = (each for each in found.root.walk() if each.tier is not None and each.key == spec.get("hyperNode"))
    named = {found.nodes[index].name for each in domains for index in each.nodes}.union(spec.get("nodes", ()))
    return [node.name for node in found.nodes if node.name in named]


class ReservationPanel:
    """A reservation among what runs on its nodes. A `draft` is one that is not stored, or not like this."""

    def __init__(self, actor: User, row: Reservation, *, draft: bool = False) -> None:
        self._actor, self.row, self.window = actor, row, window_of(row, draft=draft)
        try:
            self._table, self.no_answer = seen_timetable(actor=actor), ""
        except NoAnswer as error:
            self._table, self.no_answer = SeenTimetable(timezone.now().timestamp(), []), str(error)
        self._axis = axis_around(self._table.at, self.window.start, self.window.end)
        self._network = drawn_network(actor)

    @cached_property
    def chart(self) -> TimeChart:
        found, shown = self._network, around(self._network, self.window.nodes)
        others = [window_of(each) for each in coming(self._actor) if each.name != self.row.name]
        chosen = {stay.job for stay in self._stays_in_the_way.values() if stay.job}
        windows, look_of = [*others, self.window], self._palette.look_of
        return TimeChart(found.nodes, found.root, shown, self._table.stays, windows, self._axis, chosen, look_of, _link)

    @property
    def legend(self) -> list[tuple[str, str]]:
        return self._palette.legend(self.chart.stays)

    @property
    def gpus(self) -> float:
        return as_gpus(sum(node.gpus for node in self._network.nodes if node.name in self.window.nodes))

    @property
    def period(self) -> str:
        return f"{moment_text(self.window.start)} to {moment_text(self.window.end)} UTC"

    @property
    def length(self) -> timedelta:
        return timedelta(seconds=self.window.end - self.window.start)

    @property
    def has_begun(self) -> bool:
        return datetime.fromtimestamp(self.window.start, UTC) <= timezone.now()

    @property
    def timetable_url(self) -> str:
        query = {"span": self._axis.zoom} | ({} if self._axis.is_live else {"start": minute_text(self._axis.start)})
        return f"{reverse('timetable')}?{urlencode(query)}"

    @cached_property
    def in_the_way(self) -> list[InTheWayRow]:
        """Those that will most likely still be there come first, then the largest."""
        rows = []
        for job in self.row.jobs_in_the_way:
            stay = self._stays_in_the_way.get((job["namespace"], job["group"]))
            gone = stay is not None and stay.end is not None and stay.end <= self.window.start
            row = StayRow(stay, stay.job and _link("job", stay.job), self._axis) if stay else None
            rows.append(InTheWayRow(job, row, gone))
        return sorted(rows, key=lambda each: (each.likely_gone, -each.gpus))

    @property
    def listed(self) -> list[InTheWayRow]:
        return self.in_the_way[:_MOST_LISTED]

    @property
    def unlisted(self) -> int:
        return max(0, len(self.in_the_way) - _MOST_LISTED)

    @property
    def likely_gone(self) -> int:
        return sum(each.likely_gone for each in self.in_the_way)

    @cached_property
    def _stays_in_the_way(self) -> dict[tuple[str, str], SeenStay]:
        wanted: Collection[tuple[str, str]] = {(job["namespace"], job["group"]) for job in self.row.jobs_in_the_way}
        running = (stay for stay in self._table.stays if stay.standing == "running")
        return {key: stay for stay in running if (key := (stay.namespace, stay.group)) in wanted}

    @cached_property
    def _palette(self) -> Palette:
        return Palette(self._table.stays, usual_colouring(self._table.stays))


def _link(name: str, value: str) -> str:
    return f"{reverse('timetable')}?{urlencode({name: value})}"
