import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError

from controlplane.db.usage.days import sum_next_day
from controlplane.db.usage.models import Coverage, Price
from controlplane.selectors.billing.usage import (
    SPLITS,
    UsageReport,
    Waits,
    summed,
    total_of,
    usage_query,
    wait_percentiles,
)
from tests.support.usage import at, run_row, wait_row

MARCH = {"start": date(2025, 3, 1), "end": date(2025, 3, 31)}


def daily_usage(actor, query):
    return UsageReport(actor=actor, query=query).split(SPLITS)


def keep_days(until):
    Coverage.objects.create(id=1, since=0, until=at(until))
    while sum_next_day():
        pass


def hours(actor, by, **filters):
    rows = summed(daily_usage(actor=actor, query=usage_query(**MARCH | filters)), [by])
    return {str(getattr(row, by)): row.gpu_hours for row in rows}


def test_runs_are_cut_at_midnight_and_at_the_ends_of_the_range(cast):
    run_row("vision", at("2025-02-28T23:00"), 27, gpus=2)
    run_row("vision", at("2025-03-31T23:30"), 5, gpus=4)
    run_row("vision", at("2025-02-28T22:00"), 2)

    assert hours(cast.admin, "day") == {"2025-03-01": 48, "2025-03-02": 4, "2025-03-31": 2}


def test_a_running_pod_counts_up_to_its_last_sighting(cast):
    Coverage.objects.create(id=1, since=0, until=at("2025-03-02T06:00"))
    run_row("vision", at("2025-03-01T12:00"), None, gpus=1)
    run_row("vision", at("2025-03-02T07:00"), None)

    assert hours(cast.admin, "day") == {"2025-03-01": 12, "2025-03-02": 6}


@pytest.mark.parametrize("kept_until", ["2025-01-01", "2025-03-12T05:00", "2025-05-01"])
def test_the_sums_equal_counting_hour_by_hour(cast, kept_until):
    chance, expected = random.Random(5), Counter()
    for _ in range(150):
        start, length = at("2025-02-25") + 3600 * chance.randrange(900), chance.randrange(100)
        run = run_row(chance.choice(["vision", "speech"]), start, length, gpus=chance.randint(1, 8))
        for hour in range(length):
            if (day := datetime.fromtimestamp(start + 3600 * hour, UTC).date()).month == 3:
                expected[day, run.tenant] += run.gpus
    keep_days(kept_until)

    rows = daily_usage(actor=cast.admin, query=usage_query(**MARCH))

    assert {(row.day, row.tenant): row.gpu_hours for row in rows} == expected


@pytest.mark.parametrize("kept_until", ["2025-01-01", "2025-03-03", "2025-05-01"])
def test_each_day_costs_that_days_price_and_the_rest_is_set_apart(cast, kept_until):
    Price.objects.create(gpu_model="H100", valid_from=date(2025, 3, 2), per_hour=2)
    Price.objects.create(gpu_model="H100", valid_from=date(2025, 3, 3), per_hour=Decimal("0.5"))
    run_row("vision", at("2025-03-01"), 72, gpus=1)
    run_row("vision", at("2025-03-01"), 3, gpus=1, gpu_model="T4", estimated=True)
    keep_days(kept_until)

    total = total_of(UsageReport(actor=cast.admin, query=usage_query(**MARCH)).split([]))

    assert (total.gpu_hours, total.cost, total.unpriced_gpu_hours, total.estimated_gpu_hours) == (75, 108, 3, 3)


@pytest.mark.parametrize(
    ("who", "filters", "seen"),
    [
        ("viewer", {}, {"vision", "speech", ""}),
        ("viewer", {"tenant": "-"}, {""}),
        ("member", {}, {"vision"}),
        ("member", {"tenant": "speech"}, set()),
        ("outsider", {}, set()),
    ],
)
def test_a_tenant_sees_only_its_own(cast, who, filters, seen):
    for tenant in ("vision", "speech", ""):
        run_row(tenant, at("2025-03-05")), wait_row(tenant, at("2025-03-05"), 1)
    keep_days("2025-03-05" if filters else "2025-04-01")
    actor = getattr(cast, who)

    assert set(hours(actor, "tenant", **filters)) == seen
    assert set(wait_percentiles(actor=actor, query=usage_query(**MARCH | filters), by="tenant")) == seen


def test_percentiles_are_waits_that_jobs_had(cast):
    for seconds in (0, 0, 0, 4, 5, 6, 7, 8, 9, 600):
        wait_row("vision", at("2025-03-05"), seconds)
    wait_row("vision", at("2025-04-01"), 9999)

    found = wait_percentiles(actor=cast.admin, query=usage_query(**MARCH))

    assert found == {"": Waits(10, *(timedelta(seconds=each) for each in (5, 9, 600, 600)))}


@pytest.mark.parametrize(
    ("days", "complaint"),
    [
        ({"start": date(2025, 3, 2), "end": date(2025, 3, 1)}, "is after the last"),
        ({"start": date(2024, 1, 1), "end": date(2025, 1, 1)}, "That is 367 days"),
        ({"end": date.min}, "1970 or later"),
    ],
)
def test_a_bad_range_is_refused(days, complaint):
    with pytest.raises(ValidationError, match=complaint):
        usage_query(**days)
