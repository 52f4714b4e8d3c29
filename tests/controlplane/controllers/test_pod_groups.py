from scheduler.manifests.kinds import POD, POD_GROUP
from scheduler.manifests.names import GROUP_NAME, TOPOLOGY_MODE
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
