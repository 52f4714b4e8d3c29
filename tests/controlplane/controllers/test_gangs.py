import pytest

from controlplane.cluster.port import NotFound, Refused
from scheduler.manifests.kinds import BATCH_JOB, JOB_SET, LEADER_WORKER_SET, POD, POD_GROUP, TRAIN_JOB
from scheduler.manifests.kubernetes.operators import WORKLOAD_STATE
from scheduler.manifests.names import GROUP_NAME, USER
from tests.support.operated import add_replicas, below, child_job, job_set, leader_worker_set, replicated
from tests.support.waiting import eventually

PART = replicated("w", 2, replicas=2)


def named(stage, count):
    """The groups that so many pods name."""

    def found():
        groups = [pod["metadata"].get("annotations", {}).get(GROUP_NAME) for pod in stage.all(POD)]
        return len(groups) == count and all(groups) and set(groups)

    return eventually(found)


def group_of(owner, suffix=""):
    return f"podgroup-{owner['metadata']['uid']}{suffix}"


def test_a_train_jobs_pods_share_one_group_that_follows_it(stage):
    top = stage.cluster.create(TRAIN_JOB, {"metadata": {"name": "j", "namespace": "default"}})
    document = job_set("j", PART)
    owner = stage.cluster.create(JOB_SET, document | {"metadata": {"name": "j", **below(top)}})
    for index in (0, 1):
        stage.cluster.create(BATCH_JOB, child_job(owner, PART, index))

    assert named(stage, 4) == {group_of(top)}
    assert [each["spec"]["minMember"] for each in stage.all(POD_GROUP)] == [4]

    stage.cluster.patch(TRAIN_JOB, "default", "j", {"spec": {"suspend": True}})
    eventually(lambda: stage.all(POD_GROUP)[0]["metadata"]["annotations"][WORKLOAD_STATE] == "Suspended")


@pytest.mark.parametrize("meta", [{"ownerReferences": []}, {"annotations": {USER: "eve"}}], ids=["labels", "owner"])
def test_a_job_that_only_claims_to_be_part_of_anothers_job_set_has_its_own_group(stage, meta):
    owner = stage.cluster.create(JOB_SET, job_set("j", PART, annotations={USER: "ada"}))

    job = stage.cluster.create(BATCH_JOB, child_job(owner, PART, **meta))

    assert named(stage, 2) == {group_of(job)}


@pytest.mark.parametrize("error", [NotFound(404, "no such kind"), Refused(403, "forbidden")])
def test_without_the_kind_or_the_right_each_job_has_its_own_group(stage, monkeypatch, error):
    def denying(call):
        def deny(kind, *given, **more):
            if kind == JOB_SET:
                raise error
            return call(kind, *given, **more)

        return deny

    stage.stop()
    owner = stage.cluster.create(JOB_SET, job_set("j", PART))
    for verb in ("get", "list"):
        monkeypatch.setattr(stage.cluster, verb, denying(getattr(stage.cluster, verb)))
    stage.start()

    job = stage.cluster.create(BATCH_JOB, child_job(owner, PART))

    assert named(stage, 2) == {group_of(job)}


def test_each_replica_has_a_group_until_it_is_scaled_away(stage):
    owner = stage.cluster.create(LEADER_WORKER_SET, leader_worker_set("s", 2, 3))
    add_replicas(stage.cluster, owner)
    assert named(stage, 6) == {group_of(owner, "-0"), group_of(owner, "-1")}
    assert [each["spec"]["minMember"] for each in stage.all(POD_GROUP)] == [3, 3]

    stage.cluster.patch(LEADER_WORKER_SET, "default", "s", {"spec": {"replicas": 1}})
    stage.cluster.delete(POD, "default", "s-1")

    eventually(lambda: stage.names(POD_GROUP) == [group_of(owner, "-0")])
