import time

from controlplane.controllers.batch_jobs import ABANDONED_S, TRACKING, untracking
from controlplane.runtime.binding.sparing import Evictor
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import BATCH_JOB, POD, POD_GROUP
from scheduler.manifests.kubernetes.operators import WORKLOAD_STATE
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.plan.plan import Eviction
from tests.support.submissions import pod_spec
from tests.support.waiting import eventually


def uids(stage, kind):
    return {each["metadata"]["uid"] for each in stage.all(kind)}


def sweep(stage):
    return stage.cluster.get(BATCH_JOB, "default", "sweep")


def running_pods(stage):
    """Two, with the finalizer that Kubernetes would give them. The controllers are stopped."""
    spec = {"parallelism": 2, "template": {"spec": pod_spec(schedulerName="volcano")}}
    stage.cluster.create(BATCH_JOB, {"metadata": {"name": "sweep"}, "spec": spec})
    eventually(lambda: sum("annotations" in each["metadata"] for each in stage.all(POD)) == 2)
    eventually(lambda: sweep(stage)["status"].get("active") == 2)
    stage.stop()
    tracked = {"metadata": {"finalizers": [TRACKING]}}
    return [convert(stage.cluster.patch(POD, "default", name, tracked), Pod) for name in stage.names(POD)]


def evict(stage, pods, only=None):
    evictions = [Eviction("default", each.metadata.name, each.metadata.uid, "n", "", "Reclaimed", "") for each in pods]
    evictor = Evictor(stage.cluster, stage.cache.store(POD))
    evictor.expect(evictions)
    for each in evictions[:only]:
        evictor.evict(each)


def test_a_job_that_loses_every_pod_is_not_written_to_and_keeps_its_group(stage):
    pods, group, before = running_pods(stage), uids(stage, POD_GROUP), sweep(stage)

    evict(stage, pods)
    assert (sweep(stage), stage.all(POD)) == (before, [])
    stage.start()

    eventually(lambda: len(stage.all(POD)) == 2)
    assert uids(stage, POD_GROUP) == group


def test_no_victim_is_tracked_once_the_first_has_gone(stage):
    evict(stage, running_pods(stage), only=1)

    assert [each["metadata"].get("finalizers", []) for each in stage.all(POD)] == [[]]


def test_an_elastic_job_keeps_its_other_pods(stage):
    taken, kept = running_pods(stage)

    evict(stage, [taken])

    assert not sweep(stage)["spec"].get("suspend")
    assert [(each["metadata"]["uid"], each["metadata"]["finalizers"]) for each in stage.all(POD)] == [
        (kept.metadata.uid, [TRACKING])
    ]


def said_by_groups(stage):
    return [each["metadata"].get("annotations", {}).get(WORKLOAD_STATE) for each in stage.all(POD_GROUP)]


def test_a_job_that_its_owner_suspends_during_an_eviction_stays_suspended(stage):
    evict(stage, running_pods(stage))
    stage.cluster.patch(BATCH_JOB, "default", "sweep", {"spec": {"suspend": True}})

    stage.start()

    eventually(lambda: said_by_groups(stage) == ["Suspended"] and not stage.all(POD))
    assert sweep(stage)["spec"]["suspend"]

    stage.cluster.patch(BATCH_JOB, "default", "sweep", {"spec": {"suspend": False}})
    eventually(lambda: said_by_groups(stage) == [None])


def test_an_eviction_that_was_cut_short_is_finished(stage):
    taken, kept = running_pods(stage)
    stage.cluster.patch(POD, "default", taken.metadata.name, untracking(taken, time.time() - ABANDONED_S))

    stage.start()

    eventually(lambda: taken.metadata.uid not in uids(stage, POD))
    assert kept.metadata.uid in uids(stage, POD)
