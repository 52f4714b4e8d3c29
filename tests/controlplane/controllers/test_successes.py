"""What a standby saw succeed, when it takes over from a controller that may or may not have stored it."""

import pytest

from controlplane.controllers.job import successes as module
from controlplane.controllers.job.controller import JobController
from controlplane.controllers.job.successes import Successes
from scheduler.manifests.kinds import JOB, POD
from tests.support.job_bench import JobBench
from tests.support.submissions import job_document, task


@pytest.fixture
def watched(sandbox):
    """Two running pods, of which a standby has just seen the first succeed."""
    bench, standby = JobBench(sandbox), Successes()
    policies = [{"event": event, "action": "RestartTask"} for event in ("PodFailed", "PodEvicted")]
    sandbox.create(JOB, job_document(task("w", 2), policies=policies))
    bench.settle()
    bench.cache.store(POD).subscribe(standby.notice)
    bench.set_pod("w-0", "Succeeded")
    bench.cache.refresh()
    yield bench, standby
    bench.controller.stop()


def take_over(bench, standby):
    bench.controller.stop()
    bench.cache.refresh()
    bench.controller = JobController(bench.process, bench.cache, standby)
    bench.settle()


def test_a_pod_that_succeeded_and_went_between_two_leaders_is_not_run_again(watched):
    bench, standby = watched
    bench.evict("w-0")

    take_over(bench, standby)

    assert (bench.pods(), bench.status()["succeeded"], bench.made["w-0"]) == ({"w-1": "Running"}, 1, 1)


@pytest.mark.parametrize("turns", range(1, 6))
@pytest.mark.parametrize("cause", [lambda bench: bench.set_pod("w-1", "Failed"), lambda bench: bench.reclaim("w-1")])
def test_a_success_that_the_last_leader_restarted_does_not_count(watched, cause, turns):
    bench, standby = watched
    bench.settle()
    cause(bench)
    for _ in range(turns):
        bench.turn()

    take_over(bench, standby)

    assert bench.pods() == {"w-0": "Running", "w-1": "Running"}


def test_a_standby_does_not_gather_them_for_ever(watched, monkeypatch):
    _, standby = watched
    standby.forget_old()
    assert standby.heard("default/train")

    monkeypatch.setattr(module, "STANDBY_MEMORY_S", -1)
    standby.forget_old()

    assert standby.heard("default/train") == []
