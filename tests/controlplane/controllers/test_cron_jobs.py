from datetime import datetime

import pytest

from controlplane.controllers.cron_plan import plan_cron_job
from controlplane.inputs.cron import schedule_of
from scheduler.manifests.codec import convert
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.cron import CronJob, CronJobSpec
from tests.support.submissions import job_document, stored_job


def at(text):
    return text and datetime.fromisoformat(f"{text}+00:00").timestamp()


NOW = at("2026-03-08T12:00:30")


def plan(*phases, jobs=(), **spec):
    spec = {"schedule": "@hourly", "jobTemplate": {"spec": job_document()["spec"]}, **spec}
    cron = convert({"metadata": {"name": "c", "creationTimestamp": "2001-01-01T00:00:00Z"}, "spec": spec}, CronJob)
    made = [stored_job(metadata={"name": f"j{n}"}, status={"state": {"phase": p}}) for n, p in enumerate(phases)]
    return plan_cron_job(cron, [*made, *jobs], NOW)


@pytest.mark.parametrize(
    ("schedule", "zone", "latest", "following"),
    [
        ("* * * * *", None, "2026-03-08T12:00", "2026-03-08T12:01"),
        ("50/5 9 ? JAN-mar mon", None, "2026-03-02T09:55", "2026-03-09T09:50"),
        ("0 0 */10 * 1", None, "2026-03-02T00:00", "2026-03-09T00:00"),
        ("30 2 * * *", "America/New_York", "2026-03-07T07:30", "2026-03-09T06:30"),
        ("@every 1h30m", None, "2026-03-08T12:00", "2026-03-08T13:30"),
        ("0 0 30 2 *", None, None, None),
    ],
)
def test_when_a_schedule_fires(schedule, zone, latest, following):
    assert schedule_of(CronJobSpec(schedule, zone)).around(0, NOW) == (at(latest), at(following))


@pytest.mark.parametrize(
    "text", ["", "61 * * * *", "0 0 L * *", "* * * * 7", "*/0 * * * *", "TZ=UTC @daily", "@every x"]
)
def test_a_bad_schedule_is_named(text):
    with pytest.raises(ManifestError, match=r"spec\.schedule"):
        schedule_of(CronJobSpec(text))


@pytest.mark.parametrize(
    ("spec", "starts", "replaced"),
    [
        ({}, True, 0),
        ({"concurrencyPolicy": "Forbid"}, False, 0),
        ({"concurrencyPolicy": "Replace"}, True, 1),
        ({"suspend": True}, False, 0),
        ({"startingDeadlineSeconds": 10}, False, 0),
        ({"timeZone": "Mars/Olympus"}, False, 0),
    ],
)
def test_what_starts_beside_a_running_job(spec, starts, replaced):
    planned = plan("Running", **spec)

    assert (bool(planned.start), len(planned.replaced)) == (starts, replaced)


def test_a_run_that_was_not_written_down_is_not_repeated():
    again = plan(jobs=[plan().start], concurrencyPolicy="Replace")

    assert (again.start, again.replaced, again.status.last_schedule_time.timestamp()) == (None, [], NOW - 30)


def test_the_oldest_jobs_go_beyond_the_history_limits():
    expired = plan(*["Completed"] * 4, "Failed", "Terminated", "Aborted").expired

    assert [job.metadata.name for job in expired] == ["j0", "j4"]
