"""Batch Jobs that are suspended, resumed and cancelled through REST, with a real worker on the sandbox."""

import pytest

from controlplane.db.mirror.models import Job
from scheduler.manifests.kinds import BATCH_JOB, POD, QUEUE
from scheduler.manifests.merging import merged
from scheduler.manifests.names import TENANT_QUEUE_SUSPENDED
from tests.controlplane.tasks.publishing.test_records import api, worker  # noqa: F401
from tests.support.queueing import gpu_job, released, stored
from tests.support.waiting import eventually

pytestmark = pytest.mark.django_db(transaction=True)
OURS = {"schedulerName": "volcano"}


def shows(**states):
    eventually(lambda: dict(Job.objects.values_list("known_as", "state")) == states)


@pytest.mark.parametrize("is_queued", [True, False])
def test_a_suspended_batch_job_stays_listed_frees_its_gpus_and_waits_its_turn_again(cluster, worker, api, is_queued):  # noqa: F811
    def submit(name):
        cluster.create(BATCH_JOB, merged(gpu_job(name, gpus=8, pod=OURS), {"spec": {"suspend": is_queued}}))

    cluster.patch(QUEUE, "", "vision", {"metadata": {"annotations": {TENANT_QUEUE_SUSPENDED: "true"}}})
    submit("first")
    with worker():
        shows(first="running")
        submit("second")
        shows(first="running", second="waiting")

        api.client.post("/api/v1/jobs/vision/first/suspend/")
        shows(first="suspended", second="running")
        api.client.post("/api/v1/jobs/vision/first/resume/")
        shows(first="waiting", second="running")
        assert not api.post("jobs/cancel/", {"jobs": ["vision/second"]})["refused"]
        shows(first="running")

    assert list(stored(cluster, BATCH_JOB)) == ["first"]
    assert api.get("past-jobs/?name=second")["results"][0]["outcome"]["kind"] == "cancelled"


def test_a_job_that_is_suspended_while_it_waits_for_quota_is_not_released(cluster, worker, api):  # noqa: F811
    cluster.patch(QUEUE, "", "vision", {"metadata": {"annotations": {TENANT_QUEUE_SUSPENDED: "true"}}})
    cluster.create(BATCH_JOB, gpu_job("first", gpus=8, pod=OURS))
    with worker():
        shows(first="running")
        cluster.create(BATCH_JOB, gpu_job("held", gpus=8))
        shows(first="running", held="waiting")

        api.client.post("/api/v1/jobs/vision/held/suspend/")
        api.post("jobs/cancel/", {"jobs": ["vision/first"]})
        shows(held="suspended")
        assert not (released(cluster) or stored(cluster, POD))

        api.client.post("/api/v1/jobs/vision/held/resume/")
        eventually(lambda: released(cluster) == ["held"])
