import time
from datetime import timedelta

import pytest
from django.utils import timezone

from controlplane.answers.history import History, PastRun, past_runs
from controlplane.db.usage.models import PodRun
from scheduler.explain.answers import JobRef
from tests.support.mirror import job_row

RUNS = [
    PastRun("team", "train-41", "q", 8, 100),
    PastRun("team", "train-x7k2p", "q", 8, 110),
    PastRun("team", "train", "r", 8, 120),
    PastRun("team", "eval", "q", 8, 5),
    PastRun("team", "eval", "q", 1, 1),
    PastRun("others", "train-1", "q", 8, 999),
]


@pytest.mark.parametrize(
    ("name", "gpus", "seconds"),
    [
        pytest.param("train-42", 8, [100, 110, 120], id="the same name but for its serial"),
        pytest.param("train-bcdfg", 8, [100, 110, 120], id="a generated name"),
        pytest.param("new", 8, [100, 110, 5], id="the same queue and size"),
        pytest.param("eval", 8, [100, 110, 5], id="too few of its name"),
        pytest.param("train-42", 64, [], id="another size"),
    ],
)
def test_which_jobs_are_alike(name, gpus, seconds):
    assert History(RUNS)(JobRef("team", name, name, "q", 1, gpus)) == seconds


def test_runs_come_from_the_mirror_and_outlive_it_in_the_usage_rows(db):
    now, then = int(time.time()), timezone.now()
    for name, state in (("done", "succeeded"), ("crashed", "failed")):
        job_row(name, state=state, started_at=then - timedelta(seconds=60), ended_at=then)
    pods = [("done", 0, 61, False), ("crashed", 0, 3, False), ("gone", 0, 300, False), ("gone", 1, 290, False)]
    for job, index, seconds, estimated in [*pods, ("unseen", 0, 5, True)]:
        times = {"started": now - seconds, "ended": now, "estimated": estimated}
        name = f"{job}-{index}"
        PodRun.objects.create(uid=name, pod=name, job=job, namespace="team", queue="default", thousandths=4000, **times)

    assert list(past_runs()) == [PastRun("team", "done", "default", 8, 60), PastRun("team", "gone", "default", 8, 300)]
