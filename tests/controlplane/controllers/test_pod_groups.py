from scheduler.manifests.kinds import POD, POD_GROUP, STATEFUL_SET
from scheduler.manifests.names import GROUP_MIN_MEMBER, GROUP_NAME, TOPOLOGY_MODE
from tests.support.submissions import pod_document
from tests.support.waiting import eventually


def group_named_by(stage, pod):
    return stage.cluster.get(POD, "default", pod)["metadata"].get("annotations", {}).get(GROUP_NAME)


def test_only_this_schedulers_plain_pods_get_a_group(stage):
    stage.cluster.create(POD, pod_document("foreign", schedulerName="other"))
    stage.cluster.create(POD, pod_document("grouped", {"annotations": {GROUP_NAME: "mine"}}))
    stage.cluster.create(POD, pod_document("odd", {"annotations": {TOPOLOGY_MODE: "firm"}}))
    uid = stage.cluster.create(POD, pod_document("plain"))["metadata"]["uid"]

    eventually(lambda: group_named_by(stage, "plain") == f"podgroup-{uid}")

    assert stage.names(POD_GROUP) == [f"podgroup-{uid}"]
    [complaint] = eventually(lambda: stage.events("FailedCreate"))
    assert "use hard or soft" in complaint


def test_a_group_follows_its_owners_minimum_and_goes_at_zero(stage):
    def minimums():
        return [group["spec"]["minMember"] for group in stage.all(POD_GROUP)]

    owner = stage.cluster.create(STATEFUL_SET, {"metadata": {"name": "db", "annotations": {GROUP_MIN_MEMBER: "3"}}})
    reference = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": owner["metadata"]["uid"]}
    stage.cluster.create(POD, pod_document("db-0", {"ownerReferences": [{**reference, "controller": True}]}))
    eventually(lambda: minimums() == [3])

    stage.cluster.patch(STATEFUL_SET, "default", "db", {"metadata": {"annotations": {GROUP_MIN_MEMBER: "2"}}})
    eventually(lambda: minimums() == [2])

    stage.cluster.patch(STATEFUL_SET, "default", "db", {"spec": {"replicas": 0}})
    stage.cluster.delete(POD, "default", "db-0")
    eventually(lambda: minimums() == [])


def test_a_copy_of_a_deleted_pod_gets_a_group_of_its_own(stage):
    stage.cluster.create(POD, pod_document())
    stale = eventually(lambda: group_named_by(stage, "solo"))
    stage.cluster.delete(POD, "default", "solo")

    uid = stage.cluster.create(POD, pod_document(metadata={"annotations": {GROUP_NAME: stale}}))["metadata"]["uid"]

    eventually(lambda: [group_named_by(stage, "solo")] == stage.names(POD_GROUP) == [f"podgroup-{uid}"])
