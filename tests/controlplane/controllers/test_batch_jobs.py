import time

import pytest

from controlplane.controllers.batch_jobs import ABANDONED_S, TRACKING, untracking
from controlplane.runtime.binding.sparing import Evictor
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import BATCH_JOB, POD, POD_GROUP
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.names import SUSPENDED_TO_EVICT
from scheduler.plan.plan import Eviction
from tests.support.submissions import pod_spec
from tests.support.waiting import eventually


def uids(stage, kind):
    return {each["metadata"]["uid"] for each in stage.all(kind)}


def sweep(stage):
    return stage.cluster.get(BATCH_JOB, "default", "sweep")


def running_pods(stage, **metadata):
    """Two, with the finalizer that Kubernetes would give them. The controllers are stopped."""
    spec = {"parallelism": 2, "template": {"spec": pod_spec(schedulerName="volcano")}}
    stage.cluster.create(BATCH_JOB, {"metadata": {"name": "sweep", **metadata}, "spec": spec})
    eventually(lambda: sum("annotations" in each["metadata"] for each in stage.all(POD)) == 2)
    eventually(lambda: sweep(stage)["status"].get("active") == 2)
    stage.stop()
    tracked = {"metadata": {"finalizers": [TRACKING]}}
    return [convert(stage.cluster.patch(POD, "default", name, tracked), Pod) for name in stage.names(POD)]


def evict(stage, pods):
    evictions = [Eviction("default", each.metadata.name, each.metadata.uid, "n", "", "Reclaimed", "") for each in pods]
    evictor = Evictor(stage.cluster, stage.cache.store(POD))
    evictor.expect(evictions)
    for each in evictions:
        evictor.evict(each)


def test_a_job_that_loses_every_pod_is_suspended_and_resumed_by_the_next_controller(stage):
    pods, group = running_pods(stage), uids(stage, POD_GROUP)

    evict(stage, pods)
    assert (sweep(stage)["spec"]["suspend"], stage.all(POD)) == (True, [])
    stage.start()

    eventually(lambda: len(stage.all(POD)) == 2)
    assert SUSPENDED_TO_EVICT not in sweep(stage)["metadata"].get("annotations", {})
    assert uids(stage, POD_GROUP) == group


def test_an_elastic_job_keeps_its_other_pods(stage):
    taken, kept = running_pods(stage)

    evict(stage, [taken])

    assert not sweep(stage)["spec"].get("suspend")
    assert [(each["metadata"]["uid"], each["metadata"]["finalizers"]) for each in stage.all(POD)] == [
        (kept.metadata.uid, [TRACKING])
    ]


@pytest.mark.parametrize(
    "metadata",
    [{"annotations": {"pumice.dev/queue-state": "released"}}, {"labels": {"kueue.x-k8s.io/queue-name": "main"}}],
)
def test_a_job_that_a_queue_suspends_and_resumes_is_left_to_it(stage, metadata):
    evict(stage, running_pods(stage, **metadata))

    assert (sweep(stage)["spec"].get("suspend", False), stage.all(POD)) == (False, [])


def test_a_job_that_its_owner_suspended_is_not_to_be_resumed(stage):
    pods = running_pods(stage)
    stage.cluster.patch(BATCH_JOB, "default", "sweep", {"spec": {"suspend": True}})

    evict(stage, pods)

    assert SUSPENDED_TO_EVICT not in sweep(stage)["metadata"].get("annotations", {})


def test_an_eviction_that_was_cut_short_is_finished(stage):
    taken, kept = running_pods(stage)
    stage.cluster.patch(POD, "default", taken.metadata.name, untracking(taken, time.time() - ABANDONED_S))

    stage.start()

    eventually(lambda: taken.metadata.uid not in uids(stage, POD))
    assert kept.metadata.uid in uids(stage, POD)
