"""Nodes die under the gangs of a full, mixed cluster, under the built-in config."""

from collections import Counter

from scheduler.manifests.health import Timeouts
from tests.support.builders import budget
from tests.support.crowds import Crowd
from tests.support.rest_checks import job_of

#: Fewer than make an outage.
NODES, DEATHS = 40, 6


def short_gangs(crowd):
    bound = Counter(job_of(pod) for pod in crowd.all("Pod") if pod["spec"].get("nodeName"))
    return {key for key, count in bound.items() if count < crowd.objects["PodGroup", key]["spec"]["minMember"]}


def late_evictions(seed):
    """Their reasons. Each namespace has a disruption budget that allows none."""
    crowd, reasons = Crowd(NODES, 7, NODES // 2, seed, varied=True, tenants=seed == 1), set()
    crowd.come_to_rest()
    for namespace in sorted({pod["metadata"]["namespace"] for pod in crowd.all("Pod")}):
        crowd.put(budget("everything", 0) | {"metadata": {"name": "everything", "namespace": namespace}})

    for _ in range(DEATHS):
        crowd.kill_node()
        crowd.come_to_rest()
        crowd.now += Timeouts().repair
        crowd.come_to_rest(lambda plan: reasons.update(each.reason for each in plan.evictions))

        assert short_gangs(crowd) == set(), f"seed {seed}"
        crowd.step()
        crowd.come_to_rest()
    return reasons


def test_no_gang_stays_below_its_minimum_past_its_timeout():
    assert "GangBroken" in set().union(*map(late_evictions, range(2)))
