"""On a full, mixed cluster under the built-in config, no GPU idles for nothing and nobody is evicted for nothing."""

import pytest

from tests.support import rest_checks
from tests.support.crowds import Crowd
from tests.support.rest_checks import Sight, job_of, key_of


def faults_in(seed, nodes=48, steps=25, *, tenants=False):
    crowd, faults = Crowd(nodes, 7, nodes // 2, seed, varied=True, tenants=tenants), []

    def check_victims(plan):
        if plan.evictions:
            faults.extend(rest_checks.spared_victims(*before_and_after(crowd, plan)))

    for step in range(steps):
        crowd.come_to_rest(check_victims)
        sight = Sight(
            crowd.objects, crowd.templates, {key: set(room.amounts) for key, room in crowd.engine.state.kept.items()}
        )
        faults += rest_checks.overdrawn(sight)
        faults += rest_checks.waiting_beside_idle_room(sight)
        faults += rest_checks.waiting_below_its_share(sight)
        faults += [f"Room was cleared for {job}, which never started" for job in sorted(set(crowd.promised.values()))]
        if faults:
            return [f"step {step}: {each}" for each in faults], crowd
        crowd.step()
    return [], crowd


def before_and_after(crowd, plan):
    """The cluster without the pods that were leaving already, the plan's victims, and every place that is promised."""
    staying = {key: each for key, each in crowd.objects.items() if not each["metadata"].get("deletionTimestamp")}
    placed = {key_of(pod): (job_of(pod), pod["status"].get("nominatedNodeName")) for pod in crowd.all("Pod")}
    placed |= {f"{each.namespace}/{each.name}": (each.job, each.node) for each in (*plan.nominations, *plan.bindings)}
    evicted = {f"{each.namespace}/{each.name}" for each in plan.evictions}
    return Sight(staying, {}), evicted, {pod: place for pod, place in placed.items() if place[1]}


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(each, marks=pytest.mark.long) for each in range(2, 8))])
def test_every_rest_is_right(seed):
    faults, crowd = faults_in(seed)

    assert faults == []
    assert crowd.evicted_gpus


@pytest.mark.parametrize(
    ("seed", "steps"),
    [
        pytest.param(128, 1, id="a job that waits for freed room holds quota"),
        pytest.param(215, 20, id="a lesser job waits for freed room"),
        pytest.param(203, 1, id="a later claim frees quota"),
        pytest.param(541, 12, id="a mixed claim finds other room"),
        pytest.param(211, 7, id="one more pod is within the share, and all are not"),
        pytest.param(323, 12, id="the parent is owed more than the queue"),
        pytest.param(336, 1, id="a borrower has had room cleared to grow"),
    ],
)
@pytest.mark.long
def test_so_it_is_in_rare_histories(seed, steps):
    assert faults_in(seed, steps=steps)[0] == []


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.long
def test_so_it_is_with_tenants_guarantees_and_work_that_needs_no_gpu(seed):
    assert faults_in(seed, tenants=True)[0] == []
