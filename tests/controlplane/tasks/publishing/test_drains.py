from contextlib import closing

import pytest

from controlplane.cluster.cache import Cache
from controlplane.db.drains.models import Drain
from controlplane.db.mirror.models import Job
from controlplane.runtime.health import Health
from controlplane.tasks.publishing import drains as history
from controlplane.tasks.publishing.drains import Historian
from controlplane.tasks.publishing.mirror import MirrorWriter
from scheduler.plan.plan import DrainStep
from scheduler.plan.reports import Changes, JobReport
from tests.support.drains import choice, past_row, report, victim
from tests.support.mirror import job_row

KEY = "team/big-1"
STARTED = DrainStep("team", "big-1", "u1", (), "DrainStarted", "Draining.", "rack-a", choice("rack-a", victim("small")))
EVICTING = JobReport(
    *("team", "big-1", "u1", "flagship", "Inqueue", 0, 2, 0, 0, 0, 0, (), {}, {}, (), False),
    drain=report("evicting", domain="rack-a", started_at=100.0),
)


@pytest.fixture
def tell(db, monkeypatch):
    monkeypatch.setattr(history, "SETTLE_S", 0)
    historian = Historian(lambda namespace: "")

    def tell(*steps, job=None, leading=True):
        historian.offer(Changes(jobs={KEY: job}, drain_steps=list(steps)))
        historian.flush(lambda: leading)
        return [(row.outcome, row.gpus) for row in Drain.objects.reverse()]

    return tell


def ended(event):
    return STARTED._replace(event=event, message="Over.", choice=None)


@pytest.mark.parametrize(
    ("event", "outcome"),
    [("DrainCompleted", "completed"), ("DrainTimedOut", "timed-out"), ("DrainCancelled", "cancelled")],
)
def test_a_drain_is_one_row(tell, event, outcome):
    job_row("big", group="big-1", queue="flagship")

    assert tell((100, STARTED), job=EVICTING) == [("under-way", 2)]
    assert tell((160, ended(event))) == [(outcome, 2)]

    row = Drain.objects.get()
    assert (row.title, row.queue, row.took.seconds, row.victims[0]["name"]) == ("big", "flagship", 60, "small")


def test_the_scheduler_leaves_the_rows_of_kueues_heroes_alone(tell, sandbox):
    past_row("theirs", kind="Workload", outcome="under-way", ended_at=None)
    job_row("theirs", kind="Workload")
    job_row("gone")

    with closing(MirrorWriter(cache := Cache(sandbox))) as mirror:
        assert cache.wait_synced(10)
        mirror.flush(Health("worker", True, True, None, 0, 1, 0, ()), lambda: True)
    cache.stop()

    assert (tell(), [each.name for each in Job.objects.all()]) == ([("under-way", 0)], ["theirs"])


def test_each_attempt_has_its_own_row(tell):
    steps = (100, STARTED), (160, ended("DrainTimedOut")), (900, STARTED), (920, ended("DrainCompleted"))
    assert tell(*steps) == [("timed-out", 2), ("completed", 2)]


def test_the_drain_of_a_deleted_hero_is_closed_unless_its_last_step_was_only_late(tell):
    tell((100, STARTED), job=EVICTING)

    assert tell() == [("released", 2)]
    assert tell((160, ended("DrainCompleted"))) == [("completed", 2)]


def test_a_start_that_a_kill_lost_is_taken_from_the_report(tell):
    assert tell(job=EVICTING) == tell(job=EVICTING) == [("under-way", None)]
    assert tell((160, ended("DrainCompleted"))) == [("completed", None)]


def test_steps_wait_until_they_may_be_written(tell):
    assert tell((100, STARTED), job=EVICTING, leading=False) == []
    assert tell(job=EVICTING) == [("under-way", 2)]
