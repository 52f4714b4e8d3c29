"""Jobs that have ended or were deleted, and what has befallen those that are still there."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Concat

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job
from controlplane.db.usage.models import DAY_S, Coverage, JobRecord, PodRun
from controlplane.db.usage.records import REQUEUED, record_of
from controlplane.db.usage.setbacks import read_setbacks
from controlplane.selectors.billing.prices import PriceList
from controlplane.selectors.billing.usage import UsageSum, total_of
from controlplane.selectors.redaction import redactor_for
from controlplane.selectors.scope import UNSET, matching, visible
from controlplane.selectors.workloads.outcomes import Attempt, Hide, Outcome, attempts_of, outcome_of, ran_after


@dataclass(frozen=True, slots=True)
class Life:
    """A record as one reader may see it."""

    record: JobRecord
    outcome: Outcome | None
    attempts: list[Attempt]
    usage: UsageSum

    @property
    def is_hurt(self) -> bool:
        """Whether it has not been started anew since its last setback."""
        return bool(self.record.setbacks) and not ran_after(self.record, read_setbacks(self.record.setbacks)[-1])


def list_past_jobs(
    *,
    actor: User,
    namespace: str = "",
    name: str = "",
    user: str = "",
    tenant: str = "",
    state: str = "",
    search: str = "",
) -> QuerySet[JobRecord]:
    """The last to end first, without manifests. Their texts are not redacted: show those through `lives_of`."""
    records = matching(_past(actor), namespace=namespace, tenant=tenant, state=state).defer("manifest")
    if name:
        records = records.filter(Q(name=name) | Q(known_as=name))
    if user:
        records = records.filter(user="" if user == UNSET else user)
    if search := search.strip():
        records = records.alias(path=Concat("namespace", Value("/"), "name", output_field=TextField()))
        records = records.filter(Q(path__icontains=search) | Q(known_as__icontains=search))
    return records.order_by("-ended_at", "-created_at", "uid")


def get_past_job(*, actor: User, uid: str) -> JobRecord:
    if "\0" not in uid and (record := _past(actor).filter(uid=uid).first()):
        return record
    raise JobRecord.DoesNotExist("There is no such past job.")


def latest_past_job(*, actor: User, namespace: str, name: str, kind: str = "") -> JobRecord | None:
    if not (namespace and name):
        return None
    return matching(list_past_jobs(actor=actor, namespace=namespace, name=name), kind=kind).defer(None).first()


def past_facets(*, actor: User) -> dict[str, list[str]]:
    """The values that the filters can take."""
    names = ("tenant", "namespace", "user")
    found = list(_past(actor).order_by().values_list(*names).distinct())
    return {name: sorted({row[place] for row in found} - {""}) for place, name in enumerate(names)}


def lives_of(*, actor: User, records: Sequence[JobRecord]) -> list[Life]:
    """In a few queries, however many they are."""
    hider, usage = _Hider(actor), _usage_of(actor, records)
    return [
        Life(each, outcome_of(each, hider.of(each)), attempts_of(each, hider.of(each)), total_of(usage[each.uid]))
        for each in records
    ]


def job_life(*, actor: User, job: Job) -> Life:
    """`job` is from `get_job`."""
    return lives_of(actor=actor, records=[_with_setbacks(actor, job)])[0]


def job_outcome(*, actor: User, job: Job) -> Outcome | None:
    """`job` is from `get_job`."""
    record = _with_setbacks(actor, job)
    return outcome_of(record, _Hider(actor).of(record))


def outcomes_of(*, actor: User, jobs: Iterable[Job]) -> dict[str, Outcome]:
    """By uid, for those of the jobs whose end or last setback is on record."""
    hider, records = (
        _Hider(actor),
        visible(JobRecord, actor).filter(uid__in=[job.uid for job in jobs]).defer("manifest"),
    )
    return {each.uid: outcome for each in records if (outcome := outcome_of(each, hider.of(each)))}


def _past(actor: User) -> QuerySet[JobRecord]:
    return visible(JobRecord, actor).exclude(ended_at=None)


def _with_setbacks(actor: User, job: Job) -> JobRecord:
    """The mirror's row is the newer, until the job's end is on record."""
    record, stored = record_of(job), visible(JobRecord, actor).defer("manifest").filter(uid=job.uid).first()
    if stored and stored.ended_at and stored.state == job.state:
        return stored
    record.setbacks = stored.setbacks if stored else []
    return record


class _Hider:
    """It looks the names up when there is first something to hide."""

    def __init__(self, actor: User) -> None:
        self._redactor = cache(lambda: redactor_for(actor))

    def of(self, record: JobRecord) -> Hide:
        return lambda text: it.for_queue(record.queue).prose(text) if text and (it := self._redactor()) else text


def _usage_of(actor: User, records: Sequence[JobRecord]) -> defaultdict[str, list[UsageSum]]:
    """Runs are booked under a name, so they are the job's that began while it had that name."""
    by_name: defaultdict[tuple[str, str], list[JobRecord]] = defaultdict(list)
    for each in records:
        if each.started_at or each.setbacks:
            by_name[each.namespace, _booked_as(each)].append(each)
    usage: defaultdict[str, list[UsageSum]] = defaultdict(list)
    prices, sighted = PriceList(actor), Coverage.objects.values_list("until", flat=True).first() or 0
    runs = visible(PodRun, actor).filter(
        namespace__in={each.namespace for each in records},
        job__in={_booked_as(each) for each in records},
        started__gte=min((int(each.created_at.timestamp()) for each in records), default=0),
    )
    next_runs = _next_runs([each for each in records if each.reason == REQUEUED])
    columns = ("namespace", "job", "gpu_model", "thousandths", "started", "ended")
    for namespace, name, model, held, started, ended in runs.values_list(*columns):
        had_it = (
            each
            for each in by_name.get((namespace, name), ())
            if int(each.created_at.timestamp()) <= started <= (each.ended_at.timestamp() if each.ended_at else started)
            and started < next_runs.get(each.uid, math.inf)
        )
        if record := max(had_it, key=lambda each: each.created_at, default=None):
            usage[record.uid] += _by_day(prices, model, held, started, sighted if ended is None else ended)
    return usage


def _next_runs(requeued: Sequence[JobRecord]) -> dict[str, int]:
    """By uid, when the job got in line again. Its next run may have begun before the last one's end was recorded."""
    if not requeued:
        return {}
    groups, columns = {each.group for each in requeued}, ("namespace", "group", "created_at")
    live = Job.objects.filter(namespace__in={each.namespace for each in requeued}, group__in=groups)
    later = [*JobRecord.objects.filter(group__in=groups).values_list(*columns), *live.values_list(*columns)]
    return {
        each.uid: int(min(times).timestamp())
        for each in requeued
        if (
            times := [
                at for *named, at in later if named == [each.namespace, each.group] and at and at > each.created_at
            ]
        )
    }


def _booked_as(record: JobRecord) -> str:
    return record.owner.partition("/")[2] if record.kind != "Job" and record.owner else record.name


def _by_day(prices: PriceList, model: str, thousandths: int, started: int, ended: int) -> Iterator[UsageSum]:
    for midnight in range(started // DAY_S * DAY_S, ended, DAY_S):
        used = thousandths * max(0, min(ended, midnight + DAY_S) - max(started, midnight))
        yield UsageSum(gpu_ms=used).charge(prices.on(model, datetime.fromtimestamp(midnight, UTC).date()))
