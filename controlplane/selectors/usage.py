"""GPU-hours, costs and waits, from the booked runs. Days are UTC days."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from math import ceil
from typing import Any, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import Count, F, Q, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, Greatest, Least
from django.utils import timezone

from controlplane.accounts.models import User
from controlplane.selectors.prices import PriceList
from controlplane.selectors.scope import UNSET, visible
from controlplane.usage.models import Booked, Coverage, JobWait, PodRun

B = TypeVar("B", bound=Booked)

DIMENSIONS = ("tenant", "namespace", "queue", "gpu_model")
DEFAULT_DAYS = 30
MOST_DAYS = 366
_DAY = 86400
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True, slots=True)
class UsageQuery:
    """Both days are included. An empty filter takes everything, and `UNSET` what has no such value."""

    start: date
    end: date
    tenant: str = ""
    namespace: str = ""
    queue: str = ""
    gpu_model: str = ""

    @property
    def days(self) -> list[date]:
        return [self.start + timedelta(days) for days in range((self.end - self.start).days + 1)]

    @property
    def seconds(self) -> tuple[int, int]:
        """From the first of these, up to but without the second."""
        return (self.start - _EPOCH).days * _DAY, ((self.end - _EPOCH).days + 1) * _DAY


@dataclass(slots=True)
class Usage:
    """A sum. Of the first five fields, those that it is not split by are None."""

    day: date | None = None
    tenant: str | None = None
    namespace: str | None = None
    queue: str | None = None
    gpu_model: str | None = None
    gpu_seconds: int = 0
    #: These two are parts of `gpu_seconds`: of runs whose end was not seen, and on models without a price.
    estimated_seconds: int = 0
    unpriced_seconds: int = 0
    #: Of the part that has a price. None if no part has.
    cost: Decimal | None = None

    @property
    def gpu_hours(self) -> float:
        return self.gpu_seconds / 3600

    @property
    def estimated_gpu_hours(self) -> float:
        return self.estimated_seconds / 3600

    @property
    def unpriced_gpu_hours(self) -> float:
        return self.unpriced_seconds / 3600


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
    first, last = query.seconds
    runs = _matching(PodRun, actor, query).filter(Q(ended=None) | Q(ended__gte=first), started__lt=last)
    return runs.order_by("-started", "uid")


def daily_usage(*, actor: User, query: UsageQuery) -> list[Usage]:
    """Split by day and by every dimension. `summed` makes any coarser table from it."""
    prices, rows = PriceList(actor), dict[tuple[Any, ...], Usage]()
    for key, estimated, seconds in _gpu_seconds(list_runs(actor=actor, query=query), *query.seconds):
        row = rows.setdefault(key, Usage(*key))
        row.gpu_seconds += seconds
        row.estimated_seconds += seconds * estimated
    for (day, *_, gpu_model), row in rows.items():
        if (price := prices.on(gpu_model, day)) is None:
            row.unpriced_seconds = row.gpu_seconds
        else:
            row.cost = price * row.gpu_seconds / 3600
    return [rows[key] for key in sorted(rows)]


def summed(rows: Iterable[Usage], by: Sequence[str] = ()) -> list[Usage]:
    """Split only by those of "day" and `DIMENSIONS`. In order of day, then the most GPU-hours first."""
    sums: dict[tuple[Any, ...], Usage] = {}
    for row in rows:
        key = tuple(getattr(row, name) for name in by)
        if (total := sums.get(key)) is None:
            total = sums[key] = Usage(**dict(zip(by, key, strict=True)))
        total.gpu_seconds += row.gpu_seconds
        total.estimated_seconds += row.estimated_seconds
        total.unpriced_seconds += row.unpriced_seconds
        if row.cost is not None:
            total.cost = (total.cost or 0) + row.cost
    return [sums[key] for key in sorted(sums, key=lambda key: (sums[key].day or _EPOCH, -sums[key].gpu_seconds, key))]


def total_of(rows: Iterable[Usage]) -> Usage:
    return next(iter(summed(rows)), Usage())


def wait_percentiles(*, actor: User, query: UsageQuery, by: str = "") -> dict[str, Waits]:
    """Of the jobs that first started in the days, by the values of one dimension, or all under ""."""
    first, last = query.seconds
    waits = _matching(JobWait, actor, query).filter(started__gte=first, started__lt=last)
    counts: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for *value, seconds, jobs in waits.values_list(*filter(None, [by]), "seconds").annotate(Count("uid")):
        counts["".join(value)][seconds] = jobs
    return {value: _percentiles(counts[value]) for value in sorted(counts)}


def _matching(model: type[B], actor: User, query: UsageQuery) -> QuerySet[B]:
    given = {name: getattr(query, name) for name in DIMENSIONS}
    return visible(model, actor).filter(**{name: "" if it == UNSET else it for name, it in given.items() if it})


def _gpu_seconds(runs: QuerySet[PodRun], first: int, last: int) -> Iterator[tuple[tuple[Any, ...], bool, int]]:
    """The database sums the runs that begin and end on the same two days, so no loop here is over runs."""
    sighted = Coverage.objects.values_list("until", flat=True).first() or 0
    clipped = runs.order_by().annotate(
        begins=Greatest("started", Value(first)), ends=Least(Coalesce("ended", Value(sighted)), Value(last))
    )
    groups = (
        clipped.filter(ends__gt=F("begins"))
        .annotate(first_day=F("begins") / _DAY, last_day=(F("ends") - 1) / _DAY)
        .values_list(*DIMENSIONS, "estimated", "first_day", "last_day")
        .annotate(
            held=Sum("gpus"),
            before=Sum(F("gpus") * (F("begins") - F("first_day") * _DAY)),
            after=Sum(F("gpus") * ((F("last_day") + 1) * _DAY - F("ends"))),
        )
    )
    for *values, estimated, first_day, last_day, held, before, after in groups:
        for day in range(first_day, last_day + 1):
            seconds = held * _DAY - before * (day == first_day) - after * (day == last_day)
            yield (_EPOCH + timedelta(day), *values), estimated, int(seconds)


def _percentiles(counts: Counter[int]) -> Waits:
    values = sorted(counts)
    ranks = list(accumulate(counts[value] for value in values))
    picked = (values[bisect_right(ranks, ceil(ranks[-1] * percent / 100) - 1)] for percent in (50, 90, 99, 100))
    return Waits(ranks[-1], *(timedelta(seconds=seconds) for seconds in picked))
