"""Sums runs into UTC days, and keeps the sums of the days that are over, so that no reader goes through their runs."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.db.models import F, Min, Q, QuerySet, Sum, Value
from django.db.models.functions import Coalesce, Greatest, Least

from controlplane.db.usage.models import DAY_S, DIMENSIONS, Coverage, DayUsage, PodRun

#: A day's number since 1970, each of `DIMENSIONS`, the GPU-milliseconds, and those of them that are estimated.
DayRow = tuple[int, str, str, str, str, str, int, int]
_COLUMNS = ("day", *DIMENSIONS, "gpu_ms", "estimated_ms")


def touching(runs: QuerySet[PodRun], first: int, last: int) -> QuerySet[PodRun]:
    return runs.filter(Q(ended=None) | Q(ended__gte=first), started__lt=last, thousandths__gt=0)


def day_rows(runs: QuerySet[PodRun], first: int, last: int, *, sighted: int) -> list[DayRow]:
    """The database sums the runs that begin and end on the same two days, so no loop here is over runs."""
    clipped = touching(runs, first, last).annotate(
        begins=Greatest("started", Value(first)), ends=Least(Coalesce("ended", Value(sighted)), Value(last))
    )
    groups: Iterable[Any] = (
        clipped.filter(ends__gt=F("begins"))
        .annotate(first_day=F("begins") / DAY_S, last_day=(F("ends") - 1) / DAY_S)
        .values_list(*DIMENSIONS, "estimated", "first_day", "last_day")
        .annotate(
            held=Sum("thousandths"),
            before=Sum(F("thousandths") * (F("begins") % DAY_S)),
            after=Sum(F("thousandths") * (DAY_S - 1 - (F("ends") - 1) % DAY_S)),
        )
    )
    sums: defaultdict[Any, list[int]] = defaultdict(lambda: [0, 0])
    for *values, estimated, first_day, last_day, held, before, after in groups:
        for day in range(first_day, last_day + 1):
            used = int(held * DAY_S - before * (day == first_day) - after * (day == last_day))
            both = sums[day, *values]
            both[0] += used
            both[1] += used * estimated
    return [key + tuple(both) for key, both in sums.items()]


def reopen_days(since: int) -> None:
    """For the transaction that changes what was used from that time on. The old sums stay until they are replaced."""
    midnight = Greatest(F("frozen_until"), Value(since - since % DAY_S))
    Coverage.objects.update(summed_until=Least(F("summed_until"), midnight))


def freeze_days(before: int) -> int:
    """Makes final the sums that it has of the days before that time. Returns the time up to which no run is needed."""
    midnight = Least(F("summed_until"), Value(before - before % DAY_S))
    Coverage.objects.update(frozen_until=Greatest(F("frozen_until"), midnight))
    return Coverage.objects.values_list("frozen_until", flat=True).first() or 0


def sum_next_day() -> bool:
    """Keeps the sums of the first day that is over and has none. False if there is no such day."""
    with transaction.atomic():
        coverage = Coverage.objects.select_for_update().first()
        if not coverage or (begun := coverage.summed_until) >= (today := coverage.until - coverage.until % DAY_S):
            return False
        runs = PodRun.objects.all()
        # Days without a run are passed over.
        earliest = max(begun, touching(runs, begun, today).aggregate(at=Min("started", default=today - 1))["at"])
        first = earliest - earliest % DAY_S
        rows = day_rows(runs, first, first + DAY_S, sighted=coverage.until)
        DayUsage.objects.filter(day__range=(begun // DAY_S, first // DAY_S)).delete()
        DayUsage.objects.bulk_create(DayUsage(**dict(zip(_COLUMNS, row, strict=True))) for row in rows)
        Coverage.objects.update(summed_until=first + DAY_S)
        return True
