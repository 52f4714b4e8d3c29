import pytest

from controlplane.db.mirror.models import Job, Pod, Queue
from scheduler.manifests.kinds import JOB, NAMESPACE_QUEUE, POD, POD_GROUP, QUEUE
from scheduler.manifests.names import TENANT
from tests.controlplane.tasks.publishing.test_mirror import JOB_SPEC, OWNER, world  # noqa: F401
from tests.support.workloads import pod_spec

pytestmark = pytest.mark.django_db


@pytest.fixture
def mirrored(world):  # noqa: F811
    return world


def onboard(mirrored):
    return mirrored.put(QUEUE, "ml", {"labels": {TENANT: "acme"}}, spec={"allowedNamespaces": ["team"]})


def test_queues_and_jobs_follow_their_namespace_into_and_out_of_a_tenant(mirrored):
    conditions = [{"type": "Ready", "status": "False", "reason": "ParentNotFound"}]
    mirrored.put(NAMESPACE_QUEUE, "lab", status={"conditions": conditions})
    mirrored.put(JOB, "train", spec=JOB_SPEC | {"queue": "default"})

    def seen():
        job, lab = mirrored.job(), Queue.objects.get(key="team/lab")
        return job.tenant, job.queue, lab.tenant, lab.parent, lab.ready

    assert seen() == ("", "default", "", "default", False)
    queue = onboard(mirrored)
    assert seen() == ("acme", "ml", "acme", "ml", False)
    mirrored.stores[QUEUE].remove(queue)
    assert seen() == ("", "default", "", "default", False)


def test_another_schedulers_gpu_pod_is_a_job_in_a_tenants_namespace(mirrored):
    placed = {"schedulerName": "default-scheduler", "nodeName": "n"}
    pod = mirrored.put(POD, "notebook", spec=pod_spec(2) | placed, status={"phase": "Running"})
    mirrored.put(POD, "web", spec=pod_spec(0) | placed)
    mirrored.flush()
    assert not Job.objects.exists()

    onboard(mirrored)
    job = mirrored.job()
    assert (job.name, job.state, job.gpus_held, job.queue, job.tenant) == ("notebook", "running", 2, "ml", "acme")
    assert Pod.objects.get().group == job.group

    leaving = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
    pod = mirrored.put(POD, "notebook", leaving, spec=pod_spec(2) | placed, status={"phase": "Running"})
    assert (mirrored.job().state, mirrored.job().gpus_held) == ("terminated", 0)

    mirrored.stores[POD].remove(pod)
    mirrored.flush()
    assert not (Job.objects.exists() or Pod.objects.exists())


@pytest.mark.parametrize("report", [None, {"phase": "Running"}, {"phase": "Running", "started": True}])
def test_a_job_with_no_pod_placed_is_not_running_whatever_its_phase(mirrored, report):
    mirrored.put(JOB, "train", spec=JOB_SPEC, status={"state": {"phase": "Running"}})
    mirrored.put(POD_GROUP, "train-u-train", {"ownerReferences": [OWNER]}, status={"phase": "Running"})
    if report:
        mirrored.report("train-u-train", **report)

    assert (mirrored.job().state, mirrored.job().ready) == ("waiting", 0)


@pytest.mark.parametrize(("status", "authorized"), [("True", True), ("False", False), ("Unknown", None)])
def test_a_condition_has_three_values(mirrored, status, authorized):
    mirrored.put(NAMESPACE_QUEUE, "lab", status={"conditions": [{"type": "Authorized", "status": status}]})
    mirrored.flush()
    assert Queue.objects.get().authorized is authorized
