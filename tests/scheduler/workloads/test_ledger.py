import pytest

from scheduler.engine.config import default_config
from scheduler.engine.settle import lacks_pods, settle, state_of
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.volcano.batch import JobStatus
from scheduler.workloads.ledger import KEY, JobLedger, read_ledger, with_ledger
from scheduler.workloads.slots import Slot
from tests.support.builders import NOW, node
from tests.support.submissions import stored_job, task


@pytest.mark.parametrize(("numbers", "most"), [(range(100_000), 50), (range(1, 100_000, 2), 17_000), ([3, 99_999], 50)])
def test_successes_take_little_room_however_they_are_spread(numbers, most):
    ledger = JobLedger(succeeded=frozenset(Slot("w", each) for each in numbers))

    status = with_ledger(JobStatus(), ledger)

    assert len(status.controlled_resources[KEY]) <= most
    assert read_ledger(status) == ledger


def test_a_simulation_runs_no_pod_that_succeeded_and_went():
    status = with_ledger(JobStatus(), JobLedger(succeeded=frozenset({Slot("a", 0), Slot("b", 1)})))
    tasks = task("a", 1), task("b", 3, dependsOn={"name": ["a"]})
    state = state_of([convert(node("n"), Node), stored_job(*tasks, status=plain(status))])

    plan = settle(state, default_config(), NOW)

    assert sorted(each.name for each in plan.bindings) == ["train-b-0", "train-b-2"]
    assert not any(map(lacks_pods, state.jobs.values()))
