"""Batch Jobs that end, or are suspended, resumed and cancelled, as REST tells it."""

import pytest

from controlplane.cluster.cache import Cache
from controlplane.db.mirror.models import Job
from controlplane.tasks.publishing.mirror import MirrorWriter
from controlplane.tasks.publishing.records import Recorder
from scheduler.manifests.kinds import BATCH_JOB, POD, POD_GROUP, QUEUE
from scheduler.manifests.merging import merged
from scheduler.manifests.names import GPU, TENANT_QUEUE_SUSPENDED
from tests.controlplane.tasks.publishing.test_mirror import HEALTH
from tests.controlplane.tasks.publishing.test_records import api, worker  # noqa: F401
from tests.support.commanded import controllers_on
from tests.support.operated import below
from tests.support.queueing import gpu_job, released, stored
from tests.support.waiting import await_watch, eventually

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


@pytest.mark.parametrize(("ending", "outcome"), [("Complete", "completed"), ("Failed", "failed"), (None, "deleted")])
def test_only_a_batch_jobs_own_status_ends_it_even_if_it_is_deleted_at_once(cast, cluster, api, ending, outcome):  # noqa: F811
    with controllers_on(cluster):
        cast.onboard(capability={GPU: 8})
    job = cluster.create(BATCH_JOB, gpu_job("sweep", pod=OURS))
    meta = {"name": f"podgroup-{job['metadata']['uid']}", **below(job)}
    cluster.create(POD_GROUP, {"metadata": meta, "status": {"phase": "Completed", "succeeded": 1}})
    cache = Cache(cluster)
    recorder = Recorder(cache)
    mirror = MirrorWriter(cache, recorder.keep_ends)
    try:
        cache.wait_synced(10)
        mirror.flush(HEALTH, lambda: True)
        assert not Job.objects.get().ended_at

        conditions = [{"type": ending, "status": "True"}] if ending else []
        cluster.patch(BATCH_JOB, "vision", "sweep", {"status": {"conditions": conditions}}, status=True)
        cluster.delete(BATCH_JOB, "vision", "sweep")
        for kind in (BATCH_JOB, POD_GROUP):
            await_watch(cache, kind)
        mirror.flush(HEALTH, lambda: True)
    finally:
        cache.stop()

    assert [each["outcome"]["kind"] for each in api.get("past-jobs/")["results"]] == [outcome]
