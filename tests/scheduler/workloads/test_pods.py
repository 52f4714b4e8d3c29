import pytest

from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.scope import USUAL_SCOPE
from scheduler.manifests.volcano.scheduling import NetworkTopology
from scheduler.workloads.pods import group_of_pod, needs_group
from tests.support.submissions import pod_document

TIER = "volcano.sh/network-topology-highest-tier"


def pod(metadata=None, **spec):
    return convert(pod_document(metadata={"uid": "p1", **(metadata or {})}, **spec), Pod)


def test_a_lone_pod_owns_its_group_and_gives_it_its_settings():
    annotations = {"scheduling.volcano.sh/queue-name": "lab", TIER: "2"}

    group = group_of_pod(pod({"annotations": annotations}, resources={"limits": {"cpu": 2}}, priorityClassName="high"))

    assert (group.key, group.metadata.controller.kind) == ("default/podgroup-p1", "Pod")
    assert (group.spec.min_member, group.spec.queue, group.spec.priority_class_name) == (1, "lab", "high")
    assert group.spec.min_resources["cpu"] == "2"
    assert group.spec.network_topology == NetworkTopology("hard", 2)


def test_a_controlled_pod_gets_its_owners_group():
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "rs1", "controller": True}

    group = group_of_pod(pod({"ownerReferences": [owner]}))

    assert (group.metadata.name, group.metadata.controller.kind) == ("podgroup-rs1", "ReplicaSet")


def test_an_unreadable_tier_is_not_guessed():
    with pytest.raises(ManifestError, match="highest-tier: 'rack' is not a tier"):
        group_of_pod(pod({"annotations": {TIER: "rack"}}))


@pytest.mark.parametrize(
    ("given", "needed"),
    [
        (pod(), True),
        (pod(schedulerName="other"), False),
        (pod({"annotations": {"scheduling.k8s.io/group-name": "mine"}}), False),
        (pod({"deletionTimestamp": "2026-01-01T00:00:00Z"}), False),
    ],
)
def test_which_pods_need_a_group(given, needed):
    assert needs_group(given, USUAL_SCOPE) is needed
