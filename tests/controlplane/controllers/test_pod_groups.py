from scheduler.manifests.kinds import BATCH_JOB, POD, POD_GROUP, QUEUE, REPLICA_SET, STATEFUL_SET
from scheduler.manifests.names import GROUP_MIN_MEMBER, GROUP_NAME, POD_QUEUE_NAME, TOPOLOGY_HIGHEST_TIER, TOPOLOGY_MODE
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


def test_a_batch_jobs_label_names_its_queue_and_does_not_move_it_later(stage):
    for name in ("spare", "other"):
        stage.cluster.create(QUEUE, {"metadata": {"name": name}})
    owner = stage.cluster.create(BATCH_JOB, {"metadata": {"name": "etl", "labels": {POD_QUEUE_NAME: "spare"}}})
    reference = {"apiVersion": "batch/v1", "kind": "Job", "name": "etl", "uid": owner["metadata"]["uid"]}
    stage.cluster.create(POD, pod_document("etl-0", {"ownerReferences": [{**reference, "controller": True}]}))
    eventually(lambda: stage.all(POD_GROUP))

    edit = {"labels": {POD_QUEUE_NAME: "other"}, "annotations": {GROUP_MIN_MEMBER: "2"}}
    stage.cluster.patch(BATCH_JOB, "default", "etl", {"metadata": edit})

    eventually(lambda: stage.all(POD_GROUP)[0]["spec"]["minMember"] == 2)
    assert stage.all(POD_GROUP)[0]["spec"]["queue"] == "spare"


def test_the_topology_annotations_of_lone_pods_and_a_deployments_become_limits(stage):
    owner = stage.cluster.create(REPLICA_SET, {"metadata": {"name": "web"}})
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": owner["metadata"]["uid"]}
    owned = {"ownerReferences": [{**reference, "controller": True}], "annotations": {TOPOLOGY_HIGHEST_TIER: "2"}}
    stage.cluster.create(POD, pod_document("web-0", owned))
    stage.cluster.create(POD, pod_document("lone", {"annotations": {TOPOLOGY_MODE: "soft"}}))

    def topology(pod):
        group = stage.cluster.get(POD_GROUP, "default", eventually(lambda: group_named_by(stage, pod)))
        return group["spec"]["networkTopology"]

    assert topology("web-0") == {"mode": "hard", "highestTierAllowed": 2}
    assert topology("lone") == {"mode": "soft"}


def test_a_deployments_running_pods_count_toward_its_new_replica_set(stage):
    def revision(name, deployment, pods):
        above = {"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment, "uid": deployment}
        meta = {"name": name, "annotations": {GROUP_MIN_MEMBER: "3"}, "ownerReferences": [above | {"controller": True}]}
        uid = stage.cluster.create(REPLICA_SET, {"metadata": meta})["metadata"]["uid"]
        reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": uid, "controller": True}
        for number in range(pods):
            stage.cluster.create(POD, pod_document(f"{name}-{number}", {"ownerReferences": [reference]}))
        group = eventually(lambda: group_named_by(stage, f"{name}-0"))
        return lambda: stage.cluster.get(POD_GROUP, "default", group)["spec"]["minMember"]

    revision("old", "web", 3)
    new, other = revision("new", "web", 1), revision("other", "api", 1)
    assert new() == 3

    for number in range(3):
        stage.set_pod(f"old-{number}", "Running")
    eventually(lambda: new() == 1)

    for number in range(2):
        stage.cluster.delete(POD, "default", f"old-{number}")
    eventually(lambda: new() == 2)
    assert other() == 3


def test_a_copy_of_a_deleted_pod_gets_a_group_of_its_own(stage):
    stage.cluster.create(POD, pod_document())
    stale = eventually(lambda: group_named_by(stage, "solo"))
    stage.cluster.delete(POD, "default", "solo")

    uid = stage.cluster.create(POD, pod_document(metadata={"annotations": {GROUP_NAME: stale}}))["metadata"]["uid"]

    eventually(lambda: [group_named_by(stage, "solo")] == stage.names(POD_GROUP) == [f"podgroup-{uid}"])
