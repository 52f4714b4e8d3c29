"""Writes runs and waits, so that booking them again, or in another order, changes nothing."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from itertools import islice

from django.db import transaction
from django.db.models import F, Min, Value
from django.db.models.functions import Greatest

from controlplane.db.usage.days import reopen_days
from controlplane.db.usage.models import Coverage, JobWait, PodRun
from controlplane.runtime.receipts.sightings import Measure

BATCH_ROWS = 250
_CHANGING = ("started", "ended", "estimated", "gpu_model", "thousandths")


def close_vanished(known: Collection[str]) -> None:
    """Closes the open runs of all other pods, which went while nobody watched. One that turns up again reopens."""
    last_sighting = Coverage.objects.values_list("until", flat=True).first() or 0
    gone = iter(set(PodRun.objects.filter(ended=None).values_list("uid", flat=True)).difference(known))
    while batch := list(islice(gone, BATCH_ROWS)):
        runs = PodRun.objects.filter(uid__in=batch, ended=None)
        with transaction.atomic():
            reopen_days(runs.aggregate(at=Min("started", default=last_sighting))["at"])
            runs.update(ended=Greatest(F("started"), Value(last_sighting)), estimated=True)


def write_runs(runs: Sequence[tuple[PodRun, Sequence[Measure]]]) -> None:
    """For a transaction. A run with an exact end is final."""
    rows = PodRun.objects.select_for_update().in_bulk([run.uid for run, _ in runs])
    news: dict[str, PodRun] = {}
    #: From when on each piece of news changes the sums.
    times: list[int] = []
    for run, measures in runs:
        if (row := rows.get(run.uid)) is None:
            if not any(each.thousandths for each in measures):
                continue
            row = rows[run.uid] = news[run.uid] = run
            times.append(run.started)
        elif row.ended is not None and not row.estimated:
            continue
        elif (since := _take_end(row, run)) is not None:
            news[row.uid] = row
            times.append(since)
        for past in _remeasured(row, measures):
            news[row.uid] = row
            times.append(row.started)
            if past.thousandths and past.started != past.ended:
                news[past.uid] = past
    if news:
        PodRun.objects.bulk_create(news.values(), update_conflicts=True, unique_fields=["uid"], update_fields=_CHANGING)
        reopen_days(min(times))


def write_waits(waits: Sequence[JobWait]) -> None:
    """A job's earliest pod decides, in whatever order its pods are booked."""
    firsts = {wait.uid: wait for wait in sorted(waits, key=lambda wait: -wait.started)}
    stored = dict(JobWait.objects.filter(uid__in=firsts).values_list("uid", "started"))
    news = [wait for uid, wait in firsts.items() if uid not in stored or wait.started < stored[uid]]
    JobWait.objects.bulk_create(
        news, update_conflicts=True, unique_fields=["uid"], update_fields=["started", "seconds"]
    )


def _take_end(row: PodRun, run: PodRun) -> int | None:
    """An estimate gives way to the truth, and to a later sighting. Returns from when on the sums change, if they do."""
    ended = None if run.ended is None else max(run.ended, row.started)
    if ended is None and row.ended is None:
        return None
    if run.estimated and ended is not None and row.ended is not None and ended <= row.ended:
        return None
    # A run is estimated as a whole.
    since = row.started if row.estimated or run.estimated else ended
    row.ended, row.estimated = ended, run.estimated
    return since


def _remeasured(row: PodRun, measures: Sequence[Measure]) -> Iterator[PodRun]:
    """Moves the row's start up to each measure that differs, and gives the part before it."""
    for since, model, thousandths in measures:
        is_within = row.started <= since and (row.ended is None or since < row.ended)
        if is_within and (model, thousandths) != (row.gpu_model, row.thousandths):
            past = copy(row)
            past.uid, past.ended, past.estimated = f"{row.uid}/{row.started}", since, False
            row.started, row.gpu_model, row.thousandths = since, model, thousandths
            yield past
