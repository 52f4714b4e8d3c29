"""GPU-hours, costs and waits, from the booked runs. Days are UTC days."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import ceil
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from django.core.exceptions import ValidationError
from django.db.models import Aggregate, Case, F, QuerySet, Sum, TextField, Value, When
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.usage.days import day_rows, touching
from controlplane.db.usage.models import DAY_S, DIMENSIONS, Coverage, DayUsage, JobWait, PodRun, Price
from controlplane.selectors.billing.prices import PriceList
from controlplane.selectors.scope import UNSET, visible

B = TypeVar("B", PodRun, JobWait, DayUsage)

SPLITS = ("day", *DIMENSIONS)
DEFAULT_DAYS = 30
MOST_DAYS = 366
_EPOCH = date(1970, 1, 1)
_HOUR_MS = 3_600_000


@dataclass(frozen=True, slots=True)
class UsageQuery:
    """Both days are included. An empty filter takes everything, and `UNSET` what has no such value."""

    start: date
    end: date
    tenant: str = ""
    namespace: str = ""
    queue: str = ""
    gpu_model: str = ""
    user: str = ""

    @property
    def days(self) -> list[date]:
        return [self.start + timedelta(days) for days in range((self.end - self.start).days + 1)]

    @property
    def seconds(self) -> tuple[int, int]:
        """From the first of these, up to but without the second."""
        return (self.start - _EPOCH).days * DAY_S, ((self.end - _EPOCH).days + 1) * DAY_S


@dataclass(slots=True)
class UsageSum:
    """A sum. Of the first six fields, those that it is not split by are None."""

    day: date | None = None
    tenant: str | None = None
    namespace: str | None = None
    queue: str | None = None
    gpu_model: str | None = None
    user: str | None = None
    #: Thousandths of a GPU, times seconds.
    gpu_ms: int = 0
    #: These two are parts of `gpu_ms`: of runs whose end was not seen, and on models without a price.
    estimated_ms: int = 0
    unpriced_ms: int = 0
    #: Of the part that has a price. None if no part has.
    cost: Decimal | None = None

    def charge(self, per_hour: Decimal | None) -> "UsageSum":
        """Sets its cost, for a sum that has one price or none."""
        if per_hour is None:
            self.unpriced_ms = self.gpu_ms
        else:
            self.cost = per_hour * self.gpu_ms / _HOUR_MS
        return self

    @property
    def gpu_seconds(self) -> int:
        """To the nearest."""
        return (self.gpu_ms + 500) // 1000

    @property
    def exact_gpu_seconds(self) -> float:
        return self.gpu_ms / 1000

    @property
    def gpu_hours(self) -> float:
        return self.gpu_ms / _HOUR_MS

    @property
    def estimated_gpu_hours(self) -> float:
        return self.estimated_ms / _HOUR_MS

    @property
    def unpriced_gpu_hours(self) -> float:
        return self.unpriced_ms / _HOUR_MS


@dataclass(frozen=True, slots=True)
class Waits:
    """Percentiles by nearest rank, so each is a wait that some job had."""

    jobs: int
    p50: timedelta
    p90: timedelta
    p99: timedelta
    longest: timedelta


def usage_query(*, start: date | None = None, end: date | None = None, **filters: str) -> UsageQuery:
    """By default the 30 days up to today. Raises ValidationError for a range that is backwards or too long."""
    for name, day in (("start", start), ("end", end)):
        if day and day < _EPOCH:
            raise ValidationError({name: "Give a day in 1970 or later."})
    end = end or max(timezone.now().date(), start or _EPOCH)
    start = start or end - timedelta(DEFAULT_DAYS - 1)
    if start > end:
        raise ValidationError({"start": f"The first day, {start}, is after the last, {end}."})
    if (days := (end - start).days + 1) > MOST_DAYS:
        raise ValidationError({"start": f"That is {days:,} days. Ask for at most {MOST_DAYS} at a time."})
    return UsageQuery(start, end, **filters)


def booked_period() -> tuple[datetime, datetime] | None:
    """When booking began, and up to when running pods are counted. None if it has not begun."""
    row = Coverage.objects.first()
    return (datetime.fromtimestamp(row.since, UTC), datetime.fromtimestamp(row.until, UTC)) if row else None


def list_runs(*, actor: User, query: UsageQuery) -> QuerySet[PodRun]:
    """The runs that touch the days, latest first."""
    return touching(_matching(PodRun, actor, query), *query.seconds).order_by("-started", "uid")


class UsageReport:
    """The days that are over come from their kept sums, and the rest from the runs."""

    def __init__(self, *, actor: User, query: UsageQuery, prices: Iterable[Price] | None = None) -> None:
        first, last = query.seconds
        sighted, kept_until = Coverage.objects.values_list("until", "summed_until").first() or (0, 0)
        cut = max(first, min(kept_until, last))
        self._kept = _matching(DayUsage, actor, query).filter(day__gte=first // DAY_S, day__lt=cut // DAY_S)
        self._recent = day_rows(_matching(PodRun, actor, query), cut, last, sighted=sighted)
        self._prices = PriceList(actor, prices)
        changes = (day for day in self._prices.changes if query.start < day <= query.end)
        #: The first day of each stretch in which no price changes, latest first.
        self._stretches = sorted(((day - _EPOCH).days for day in (query.start, *changes)), reverse=True)

    def split(self, by: Sequence[str]) -> list[UsageSum]:
        """By those of `SPLITS`, in the order of `summed`, which makes any coarser table from it."""
        names = [name for name in DIMENSIONS if name in by or name == "gpu_model"]
        stretch = F("day") if "day" in by else Case(*(When(day__gte=day, then=day) for day in self._stretches))
        kept = self._kept.annotate(since=stretch).values_list("since", *names)
        recent = map(itemgetter(0, *map(SPLITS.index, names), -2, -1), self._recent)
        parts = []
        for since, *values, used, estimated in (
            *kept.annotate(Sum("gpu_ms"), Sum("estimated_ms")),
            *recent,
        ):
            part = UsageSum(day := _EPOCH + timedelta(since), **dict(zip(names, values, strict=True)))
            part.gpu_ms, part.estimated_ms = int(used), int(estimated)
            parts.append(part.charge(self._prices.on(part.gpu_model or "", day)))
        return summed(parts, by)


def summed(rows: Iterable[UsageSum], by: Sequence[str] = ()) -> list[UsageSum]:
    """Split only by those of `SPLITS`. In order of day, then the most GPU-hours first."""
    sums: dict[tuple[Any, ...], UsageSum] = {}
    for row in rows:
        key = tuple(getattr(row, name) for name in by)
        if (total := sums.get(key)) is None:
            total = sums[key] = UsageSum(**dict(zip(by, key, strict=True)))
        total.gpu_ms += row.gpu_ms
        total.estimated_ms += row.estimated_ms
        total.unpriced_ms += row.unpriced_ms
        if row.cost is not None:
            total.cost = (total.cost or 0) + row.cost
    return [sums[key] for key in sorted(sums, key=lambda key: (sums[key].day or _EPOCH, -sums[key].gpu_ms, key))]


def total_of(rows: Iterable[UsageSum]) -> UsageSum:
    return next(iter(summed(rows)), UsageSum())


def wait_percentiles(*, actor: User, query: UsageQuery, by: str = "") -> dict[str, Waits]:
    """Of the jobs that first started in the days, by the values of one dimension, or all under ""."""
    return waits_by_each(actor=actor, query=query, splits=[by])[by]


def waits_by_each(*, actor: User, query: UsageQuery, splits: Sequence[str]) -> dict[str, dict[str, Waits]]:
    """`wait_percentiles` for several values of `by`, from one reading."""
    first, last = query.seconds
    names = list(filter(None, splits))
    waits = _matching(JobWait, actor, query).filter(started__gte=first, started__lt=last)
    seconds: dict[str, defaultdict[str, list[int]]] = {name: defaultdict(list) for name in ("", *names)}
    groups: Iterable[Any] = waits.annotate(every=Value("")).values_list("every", *names).annotate(_Listed("seconds"))
    for *values, listed in groups:
        numbers = msgspec.json.decode(f"[{listed or ''}]", type=list[int])
        for found, value in zip(seconds.values(), values, strict=True):
            found[value] += numbers
    return {
        name: {value: _percentiles(sorted(found[value])) for value in sorted(found) if found[value]}
        for name, found in seconds.items()
    }


class _Listed(Aggregate):
    """A group's numbers with commas between them, which are read many times as fast as a row for each."""

    name = "Listed"
    template = "STRING_AGG(%(expressions)s::text, ',')"
    output_field = TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        return self.as_sql(compiler, connection, template="GROUP_CONCAT(%(expressions)s)", **context)


def _matching(model: type[B], actor: User, query: UsageQuery) -> QuerySet[B]:
    given = {name: getattr(query, name) for name in DIMENSIONS}
    return visible(model, actor).filter(**{name: "" if it == UNSET else it for name, it in given.items() if it})


def _percentiles(ascending: Sequence[int]) -> Waits:
    picked = (ascending[ceil(len(ascending) * percent / 100) - 1] for percent in (50, 90, 99, 100))
    return Waits(len(ascending), *(timedelta(seconds=seconds) for seconds in picked))
