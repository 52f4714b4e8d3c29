from datetime import timedelta

import pytest
from django.apps import apps
from django.contrib.sessions.models import Session
from django.utils import timezone

from controlplane.db.accounts.models import ApiToken, SentForm, SignInAttempt, SignInLink
from controlplane.db.audit.models import AuditEntry
from controlplane.db.drains.models import Drain
from controlplane.db.mirror.models import Job, Mirrored, SchedulerHealth, TrendSample
from controlplane.db.tenants.models import Invitation, QuotaRequest, ReservationRequest
from controlplane.db.usage.days import reopen_days, sum_next_day
from controlplane.db.usage.models import DAY_S, Coverage, JobRecord, JobRun, JobWait, PodRun
from controlplane.selectors.billing.usage import UsageReport, total_of, usage_query
from controlplane.tasks import retention
from tests.support.mirror import health_row, job_row
from tests.support.usage import run_row, wait_row


def ago(days):
    return timezone.now() - timedelta(days=days)


def seconds_ago(days):
    return int(ago(days).timestamp())


def sum_days():
    Coverage.objects.get_or_create(id=1, defaults={"since": 0, "until": seconds_ago(0)})
    while sum_next_day():
        pass


def rows(model, **columns):
    return model.objects.create(**columns)


def trend(at):
    return rows(TrendSample, at=at, gpus=0, gpus_allocated=0, gpus_pending=0, jobs_waiting=0, jobs_running=0)


#: The days for which each table keeps a row, and what makes a row of a given time.
KEPT = {
    AuditEntry: (400, lambda cast, at: rows(AuditEntry, at=at)),
    Drain: (400, lambda cast, at: rows(Drain, started_at=at, ended_at=at)),
    QuotaRequest: (400, lambda cast, at: cast.tenant.quotas.get().requests.create(state="declined", decided_at=at)),
    ReservationRequest: (
        400,
        lambda cast, at: rows(
            ReservationRequest, quota=cast.tenant.quotas.get(), spec={}, state="declined", decided_at=at
        ),
    ),
    JobWait: (400, lambda cast, at: wait_row("vision", int(at.timestamp()), 5)),
    PodRun: (400, lambda cast, at: run_row("vision", int(at.timestamp()), 0.01)),
    JobRecord: (400, lambda cast, at: rows(JobRecord, uid=str(at), created_at=at, ended_at=at, deleted=True)),
    SentForm: (0, lambda cast, at: rows(SentForm, digest=str(at), expires_at=at)),
    JobRun: (90, lambda cast, at: rows(JobRun, uid=at, ended=at.timestamp(), gpus=1, seconds=5)),
    ApiToken: (30, lambda cast, at: rows(ApiToken, user=cast.admin, digest=at, expires_at=at)),
    TrendSample: (7, lambda cast, at: trend(at)),
    SchedulerHealth: (1, lambda cast, at: health_row(str(at), age=(timezone.now() - at).total_seconds())),
    SignInAttempt: (1, lambda cast, at: rows(SignInAttempt, at=at)),
    SignInLink: (0, lambda cast, at: rows(SignInLink, user=cast.admin, digest=at, expires_at=at)),
    Invitation: (0, lambda cast, at: cast.tenant.invitations.create(invited_by=cast.admin, digest=at, expires_at=at)),
    Session: (0, lambda cast, at: rows(Session, session_key=str(at), expire_date=at)),
}
PRUNED_BY_THEIR_WRITERS = {"RestoredQueue", "Delivery", "Difference", "LedgerSample", "Resubmission", "SnapshotPart"}
REPLACED = {"Coverage", "GpuUse", "IdleHolding", "LedgerAccount", "LedgerSave", "Revision", "Snapshot"}
MANAGED_BY_PEOPLE = {"Membership", "Price", "Quota", "Tenant", "TenantNamespace", "User", "Webhook"}


def test_every_table_has_a_retention():
    ours = {model for model in apps.get_models() if model.__module__.startswith("controlplane.")}
    names = {model.__name__ for model in ours - KEPT.keys() if not issubclass(model, Mirrored)}

    assert names - PRUNED_BY_THEIR_WRITERS - REPLACED - MANAGED_BY_PEOPLE == {"DayUsage"}


@pytest.mark.parametrize("model", KEPT)
def test_rows_go_when_their_time_is_over(cast, model, monkeypatch, settings):
    settings.HISTORY_DAYS = 400
    monkeypatch.setattr(retention, "BATCH_ROWS", 1)
    days, make = KEPT[model]
    young, *_ = [make(cast, ago(days + more)) for more in (-0.5, 1.1, 3)]
    sum_days()

    retention.prune()

    assert [row.pk for row in model.objects.all()] == [young.pk]


def test_history_is_kept_unless_told_otherwise(cast):
    rows(AuditEntry, at=ago(9000))
    run_row("vision", seconds_ago(500), hours=1)
    Coverage.objects.create(id=1, since=0, until=seconds_ago(0))
    sum_days()

    retention.prune()

    assert (AuditEntry.objects.count(), PodRun.objects.count()) == (1, 1)


def test_what_is_still_open_stays(cast, settings):
    settings.HISTORY_DAYS = 400
    run_row("vision", seconds_ago(402), hours=None)
    rows(Drain, started_at=ago(500))
    rows(ApiToken, user=cast.admin, created_at=ago(500))
    cast.tenant.quotas.get().requests.create(created_at=ago(500))
    rows(Coverage, id=1, since=0, until=seconds_ago(0), summed_until=seconds_ago(0) // DAY_S * DAY_S)

    retention.prune()

    assert [model.objects.count() for model in (PodRun, Drain, ApiToken, QuotaRequest)] == [1, 1, 1, 1]


@pytest.mark.parametrize(("days", "left"), [(0, 1), (10**12, 1), (30, 0)])
def test_the_length_of_the_history_is_a_setting(db, settings, days, left):
    settings.HISTORY_DAYS = days
    rows(AuditEntry, at=ago(9000))

    retention.prune()

    assert AuditEntry.objects.count() == left


def test_day_sums_outlive_their_runs_even_if_an_old_pod_is_booked_again(cast, settings):
    settings.HISTORY_DAYS = 400
    started = seconds_ago(500) // DAY_S * DAY_S
    run_row("vision", started, hours=1, gpus=1), run_row("vision", started, hours=2, gpus=1)
    query = usage_query(start=ago(510).date(), end=ago(490).date())
    Coverage.objects.create(id=1, since=0, until=seconds_ago(0))

    retention.prune()
    assert PodRun.objects.count() == 2, "a run stays until its day is summed"
    sum_days(), retention.prune()
    assert not PodRun.objects.exists()
    run_row("vision", started, hours=1, gpus=1), reopen_days(started), sum_days()

    assert total_of(UsageReport(actor=cast.admin, query=query).split([])).gpu_hours == 3


@pytest.mark.django_db
@pytest.mark.parametrize(("silent_for", "left"), [(120, ["big", "train"]), (2 * DAY_S, ["train"])])
def test_kueues_heroes_are_forgotten_with_their_worker(silent_for, left):
    health_row(for_kueue=True, age=silent_for)
    job_row("big", kind="Workload"), job_row("train")

    retention.prune()

    assert sorted(Job.objects.values_list("name", flat=True)) == left
