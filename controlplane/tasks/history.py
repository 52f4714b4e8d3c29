"""Keeps the runs that the engine learns from in the database."""

from collections.abc import Sequence

from django.db.models import Window
from django.db.models.functions import RowNumber
from msgspec.structs import asdict

from controlplane.db.mirror.tables import clamped, storable_name
from controlplane.db.usage.models import JobRun
from scheduler.plan.timetable import PastRun
from scheduler.times.endings import EndedRun
from scheduler.times.history import MOST_RUNS

#: A new engine learns no more than these, since it decides nothing meanwhile.
MOST_RESTORED = 30_000


def stored_runs() -> list[EndedRun]:
    """Each user's latest, oldest first."""
    place = Window(RowNumber(), partition_by=("namespace", "user"), order_by="-id")
    latest = JobRun.objects.annotate(place=place).filter(place__lte=MOST_RUNS).order_by("-id")[:MOST_RESTORED]
    rows = latest.values_list("uid", "ended", "outcome", *PastRun.__struct_fields__)
    return [EndedRun(uid, ended, outcome, PastRun(*run)) for uid, ended, outcome, *run in reversed(list(rows))]


def store_runs(runs: Sequence[EndedRun]) -> None:
    """Storing a run again doubles nothing."""
    rows = (JobRun(uid=each.uid, ended=each.ended, outcome=each.outcome, **_columns(each.run)) for each in runs)
    JobRun.objects.bulk_create(rows, ignore_conflicts=True)


def _columns(run: PastRun) -> dict[str, object]:
    texts = {name: storable_name(value) for name, value in asdict(run).items() if isinstance(value, str)}
    return asdict(run) | texts | {"gpus": clamped(run.gpus)}
