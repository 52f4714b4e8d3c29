import math
from collections import Counter

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.plan.timetable import PastRun
from scheduler.replay.failures import Failure
from scheduler.replay.figures import timed_curves, timed_figures
from scheduler.replay.timed import fairness, play
from scheduler.replay.trace import Fleet, Machine, Needs, TraceJob
from tests.support.builders import gpus, queue, typed

MACHINES = tuple(Machine(f"n{i}", 64000, 2**38, 8, {}) for i in range(2))


def job(name, submitted, duration, cards=8, part=1000, **more):
    return TraceJob(name, Needs(1000, 2**30, cards, part), submitted, duration, **more)


def played(*jobs, queues=()):
    return play(jobs, Fleet(MACHINES, tuple(map(typed, queues))), default_config())


def times(result):
    return {run.job.name: (run.started, run.ended) for run in result.runs}


def test_a_gang_waits_until_all_of_it_fits():
    result = played(job("gang", 1010, 50, pods=2), job("first", 1000, 100), job("instant", 1020, 0))

    assert times(result) == {"first": (0, 100), "gang": (100, 150), "instant": (20, 20)}
    figures = timed_figures(result)
    assert figures["allocated_percent"] == pytest.approx(100 * (8 * 100 + 16 * 50) / (16 * 150))
    assert (figures["mean_wait_s"], figures["p95_wait_s"], figures["length_s"]) == (30, 90, 150)
    assert timed_curves(result)["allocated"].y.mean() == pytest.approx(figures["allocated_percent"])


@pytest.mark.parametrize("beside", [[], [job("part", 5000, 1, cards=1, part=500)]], ids=["whole", "shared"])
@pytest.mark.parametrize("claim", [{"priority": 5}, {"queue": "team/other"}], ids=["preempt", "reclaim"])
def test_an_evicted_job_starts_again(claim, beside):
    result = played(job("long", 0, 1000, pods=2), job("urgent", 300, 100, **claim), *beside)

    assert times(result).items() >= {"urgent": (300, 400), "long": (400, 1400)}.items()
    assert (result.runs[0].evictions, result.runs[0].lost, result.runs[0].waited) == (1, 300, 100)
    assert timed_figures(result)["lost_gpu_hours"] == pytest.approx(16 * 300 / 3600)


@pytest.mark.parametrize("beside", [[], [job("part", 5000, 1, cards=1, part=500)]], ids=["whole", "shared"])
def test_a_given_queue_keeps_its_limit(beside):
    jobs = [job(name, 0, 10, queue="lab") for name in "ab"]

    result = played(*jobs, *beside, queues=[queue("lab", capability=gpus(8))])

    assert [run.started for run in result.runs[:2]] == [0, 10]


def test_progress_counts_a_job_once_as_it_ends():
    jobs, ticks = [job("evicted", 0, 1000, pods=2), job("urgent", 300, 1, priority=5), job("huge", 0, 1, cards=9)], []

    play(jobs, Fleet(MACHINES), default_config(), lambda: ticks.append(1))

    assert len(ticks) == 2


def test_a_job_that_never_starts_has_the_engines_reason():
    result = played(job("huge", 0, 10, cards=9))

    assert result.runs[0].ended is None
    assert "nvidia.com/gpu" in result.runs[0].reason
    assert timed_figures(result).items() >= {"unfinished": 1, "mean_wait_s": None, "allocated_percent": None}.items()


@pytest.mark.parametrize(
    ("asked", "held", "index"),
    [
        pytest.param((16, 16), (8, 8), 1, id="equal"),
        pytest.param((16, 2), (14, 2), 1, id="one asks for little"),
        pytest.param((16, 16), (16, 0), 0.5, id="one has all"),
    ],
)
def test_fairness(asked, held, index):
    asked, held = (Counter(dict(zip("ab", each, strict=True))) for each in (asked, held))

    assert fairness(asked, held, 16) == index


def test_users_take_turns():
    sweep = [job(f"sweep{i}", 0, 100, user="user-a") for i in range(6)]

    assert times(played(*sweep, job("single", 50, 10, user="user-b")))["single"] == (100, 110)


@pytest.mark.parametrize(("down_for", "recovery", "held"), [(900, 330, 330), (100, 330, 100), (900, math.inf, 900)])
def test_a_gang_whose_node_dies_holds_its_other_gpus_until_its_pod_is_gone(down_for, recovery, held):
    failures = [Failure("n1", 5200, down_for)]

    result = play(
        [job("ring", 5000, 300, pods=2)], Fleet(MACHINES, ()), default_config(), failures=failures, recovery=recovery
    )

    assert times(result) == {"ring": (200 + down_for, 500 + down_for)}
    figures = timed_figures(result)
    assert (figures["failures"], figures["evictions"]) == (1, 0)
    assert figures["stranded_gpu_hours"] == pytest.approx(8 * held / 3600)
    assert figures["lost_gpu_hours"] == pytest.approx(16 * (200 + held) / 3600)


def test_no_job_is_moved_while_many_nodes_are_down():
    fleet = Fleet(tuple(Machine(f"n{i}", 64000, 2**38, 8, {}) for i in range(3)))
    failures = [Failure("n0", 10, 5000), Failure("n1", 10, 1000)]

    assert times(play([job("j", 0, 100)], fleet, default_config(), failures=failures)) == {"j": (1010, 1110)}


def test_a_job_ends_at_its_own_limit_or_its_queues():
    lab = queue("lab")
    lab["metadata"]["annotations"] = {"pumice.dev/default-runtime": "30s", "pumice.dev/max-runtime": "50s"}
    limits = {"own": 20, "default": None, "capped": 70}
    jobs = [job(name, 0, 100, cards=1, queue="lab", limit=limit) for name, limit in limits.items()]

    result = played(*jobs, job("exact", 0, 10, limit=10), queues=[lab])

    assert times(result) == {"own": (0, 20), "default": (0, 30), "capped": (0, 50), "exact": (0, 10)}
    assert timed_figures(result)["timed_out"] == 3


def test_the_engine_learns_of_runs_that_reached_their_end_or_limit(monkeypatch):
    learnt = []
    monkeypatch.setattr(Engine, "learn", lambda _, run: learnt.append(run))

    played(
        job("evicted-7", 0, 100, pods=2, user="ann"),
        job("urgent", 30, 99, priority=5, limit=10),
        job("cancelled", 500, 5, cut_short=True),
    )

    assert learnt == [
        PastRun("default", "", "default", "urgent", 8, 10, 10),
        PastRun("default", "ann", "default", "evicted-7", 16, None, 100),
    ]
