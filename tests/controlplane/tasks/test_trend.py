from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from controlplane.db.mirror.models import SchedulerHealth, TrendSample
from controlplane.tasks.retention import prune
from controlplane.tasks.trend import sample_trend
from tests.support.mirror import health_row, job_row, node_row

pytestmark = pytest.mark.django_db


def test_a_minute_is_sampled_once_and_pruned_when_old(monkeypatch):
    now = datetime(2025, 1, 1, 12, 0, 30, tzinfo=UTC)
    monkeypatch.setattr(timezone, "now", lambda: now)
    health_row(), node_row("n", allocated=3), job_row("a", gpus=16), job_row("b", state="running")

    sample_trend(), sample_trend(), prune()
    assert TrendSample.objects.values_list().get() == (now.replace(second=0), 8, 3, 16, 1, 1)

    now += timedelta(days=8)
    prune()
    assert not (TrendSample.objects.exists() or SchedulerHealth.objects.exists())


def test_a_minute_without_a_live_leader_is_a_gap():
    health_row("gone", age=120), health_row("standby", leading=False)
    sample_trend()
    assert not TrendSample.objects.exists()
