import pytest
from msgspec.structs import replace

from controlplane.runtime.reporting.forecasts import Forecaster
from scheduler.plan.reports import Changes, JobReport
from scheduler.plan.timetable import Forecast, Stay, Timetable
from scheduler.reasons.gang import TooFewPods

KEY, HOUR = "lab/train", 3600.0
WAITING = JobReport("lab", "train", "uid", "q", "Inqueue", 0, 2, 0, 0, 0, 0, (), {}, {}, (TooFewPods(1, 2),), False)


def timetable(start):
    return Timetable(0.0, (Stay(KEY, KEY, "q", "planned", start, None, "none", None, {}),) if start else ())


def told(forecaster, **reports):
    changes = forecaster.annotate(Changes(jobs={f"lab/{name}": each for name, each in reports.items()}))
    return {key: report.forecast for key, report in changes.jobs.items()}


@pytest.fixture
def forecaster():
    forecaster = Forecaster(None, lambda: 1)
    assert not forecaster.is_due(0)
    told(forecaster, train=WAITING)
    assert forecaster.is_due(0)
    forecaster.take(timetable(10 * HOUR))
    assert told(forecaster) == {KEY: Forecast(10 * HOUR)}
    return forecaster


@pytest.mark.parametrize(("start", "is_told"), [(10.5 * HOUR, False), (12 * HOUR, True), (HOUR, True), (None, True)])
def test_a_start_is_told_again_only_if_it_has_moved_far(forecaster, start, is_told):
    forecaster.take(timetable(start))
    assert told(forecaster) == ({KEY: Forecast(start)} if is_told else {})


def test_a_forecast_lasts_until_the_job_starts_and_does_not_come_back(forecaster):
    assert told(forecaster, train=replace(WAITING, priority=1)) == {KEY: Forecast(10 * HOUR)}
    assert told(forecaster, train=replace(WAITING, started=True)) == {KEY: None}
    assert not forecaster.is_due(0)
    assert told(forecaster, train=WAITING) == {KEY: None}


def test_a_new_job_of_the_same_name_has_no_forecast(forecaster):
    assert told(forecaster, train=replace(WAITING, uid="other")) == {KEY: None}
