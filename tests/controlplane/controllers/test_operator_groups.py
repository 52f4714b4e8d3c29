"""The groups that KubeRay, Spark's and Kubeflow's operators write, and leave when a job stops."""

import pytest

from scheduler.manifests.kinds import POD_GROUP, Kind
from scheduler.manifests.kubernetes.operators import WORKLOAD_STATE
from scheduler.manifests.names import QUEUEING
from scheduler.manifests.queueing import Workload
from tests.support.waiting import eventually


def foreign(api_version, name):
    return Kind(api_version, name, f"{name.lower()}s", Workload)


SUSPEND = {"spec": {"suspend": True}}
RAY_JOB = foreign("ray.io/v1", "RayJob")


def add_job(stage, kind, name="train", group="{name}-pg", **meta):
    job = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": {}}
    uid = stage.cluster.create(kind, job)["metadata"]["uid"]
    owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": uid, "controller": True}
    metadata = {"name": group.format(name=name, uid=uid), "ownerReferences": [owner], **meta}
    stage.cluster.create(POD_GROUP, {"metadata": metadata, "spec": {"minMember": 3}})
    return metadata["name"]


def said(stage, group):
    return stage.cluster.get(POD_GROUP, "default", group)["metadata"].get("annotations", {}).get(WORKLOAD_STATE)


@pytest.mark.parametrize(
    ("kind", "change", "state"),
    [
        (foreign("ray.io/v1", "RayCluster"), SUSPEND, "Suspended"),
        (RAY_JOB, {"status": {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}}, "Succeeded"),
        (RAY_JOB, {"status": {"jobDeploymentStatus": "Failed"}} | SUSPEND, "Failed"),
        (foreign("sparkoperator.k8s.io/v1beta2", "SparkApplication"), SUSPEND, "Suspended"),
        (foreign("kubeflow.org/v1", "PyTorchJob"), {"spec": {"runPolicy": {"suspend": True}}}, "Suspended"),
    ],
)
def test_a_group_says_that_its_job_is_at_rest_for_as_long_as_it_is(stage, kind, change, state):
    group = add_job(stage, kind)

    stage.cluster.patch(kind, "default", "train", change)
    eventually(lambda: said(stage, group) == state)

    stage.set_group(phase="Completed")
    stage.cluster.patch(kind, "default", "train", {"spec": None, "status": None})
    eventually(lambda: said(stage, group) == "Active")
    stage.set_group(phase="Pending")
    eventually(lambda: said(stage, group) is None)


def test_a_job_that_was_resumed_before_its_group_showed_the_rest_does_not_pass_for_succeeded(stage):
    group = add_job(stage, RAY_JOB)

    stage.set_group(phase="Completed")

    eventually(lambda: said(stage, group) == "Active")


def test_the_group_by_which_a_suspended_job_waits_for_quota_is_left_alone(stage):
    ours = add_job(stage, RAY_JOB, "queued", "podgroup-{uid}", labels={QUEUEING: "true"})
    theirs = add_job(stage, RAY_JOB)

    for name in ("queued", "train"):
        stage.cluster.patch(RAY_JOB, "default", name, SUSPEND)

    eventually(lambda: said(stage, theirs))
    assert said(stage, ours) is None
