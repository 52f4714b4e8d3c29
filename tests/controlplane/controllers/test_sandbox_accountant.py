import pytest

from controlplane.cluster.port import Refused
from scheduler.manifests.kinds import DISRUPTION_BUDGET, POD, RESOURCE_QUOTA
from tests.support.submissions import pod_document
from tests.support.waiting import eventually


def test_a_quota_counts_live_pods_and_refuses_one_too_many(stage):
    def add_pod(name):
        document = pod_document(name, schedulerName="other", resources={"limits": {"cpu": "1500m"}})
        stage.cluster.create(POD, document)

    stage.cluster.create(RESOURCE_QUOTA, {"metadata": {"name": "q"}, "spec": {"hard": {"requests.cpu": "2"}}})
    add_pod("a")
    eventually(lambda: stage.status(RESOURCE_QUOTA, "q").get("used") == {"requests.cpu": "1500m"})
    with pytest.raises(Refused, match=r"exceeded quota: q, requested: requests\.cpu=1500m"):
        add_pod("b")

    stage.set_pod("a", "Succeeded")

    eventually(lambda: stage.status(RESOURCE_QUOTA, "q")["used"] == {"requests.cpu": "0"})
    add_pod("b")


@pytest.mark.parametrize(
    ("spec", "allowed"), [({"minAvailable": 1}, 2), ({"minAvailable": "60%"}, 1), ({"maxUnavailable": "1%"}, 1)]
)
def test_a_budget_allows_what_its_running_pods_can_spare(stage, spec, allowed):
    for name, labels in (*((name, {"app": "x"}) for name in "abc"), ("d", {})):
        stage.cluster.create(POD, pod_document(name, {"labels": labels}, schedulerName="other"))
        stage.set_pod(name, "Running")
    selector = {"selector": {"matchLabels": {"app": "x"}}}

    stage.cluster.create(DISRUPTION_BUDGET, {"metadata": {"name": "b"}, "spec": spec | selector})

    status = eventually(lambda: (found := stage.status(DISRUPTION_BUDGET, "b")).get("currentHealthy") == 3 and found)
    assert (status["expectedPods"], status["disruptionsAllowed"]) == (3, allowed)
