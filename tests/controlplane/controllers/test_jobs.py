import threading
from collections import Counter

from controlplane.cluster.port import Refused
from scheduler.manifests.kinds import JOB, POD, POD_GROUP
from scheduler.manifests.meta import Unreadable
from scheduler.manifests.volcano.batch import Job
from tests.support.submissions import job_document, pod_document, task
from tests.support.waiting import eventually

PODS = ["train-work-0", "train-work-1"]


def state(stage, name="train"):
    return stage.status(JOB, name).get("state", {})


def admitted(stage, *tasks, **spec):
    stage.cluster.create(JOB, job_document(*tasks, **spec))
    stage.set_group(phase="Inqueue")


def test_a_job_waits_with_a_reason_then_runs_and_completes(stage):
    stage.cluster.create(JOB, job_document())
    waiting = {"type": "Unschedulable", "status": "True", "reason": "OverQuota", "message": "2 GPUs short"}
    stage.set_group(conditions=[waiting])
    eventually(lambda: stage.events("PodGroupPending") == ["OverQuota: 2 GPUs short"])
    assert state(stage).items() >= {"phase": "Pending", "reason": "OverQuota", "message": "2 GPUs short"}.items()
    assert stage.names(POD) == []

    stage.set_group(phase="Running")
    for pod in PODS:
        stage.set_pod(pod, "Running")
    eventually(lambda: state(stage)["phase"] == "Running")
    assert "message" not in state(stage)
    assert stage.status(JOB, "train")["taskStatusCount"] == {"work": {"phase": {"Running": 2}}}

    for pod in PODS:
        stage.set_pod(pod, "Succeeded")
    eventually(lambda: stage.names(POD_GROUP) == [])
    assert (state(stage)["phase"], stage.names(POD)) == ("Completed", PODS)
    assert stage.events("PodGroupPending") == ["OverQuota: 2 GPUs short"]


def test_a_missing_pod_is_made_again_and_a_failed_one_is_not(stage):
    admitted(stage)
    stage.set_pod(PODS[0], "Failed")
    eventually(lambda: stage.names(POD) == PODS)

    stage.cluster.delete(POD, "default", PODS[1])
    stage.set_pod(PODS[1], "Succeeded")

    eventually(lambda: state(stage).get("phase") == "Failed")
    assert state(stage)["message"] == "1 of 2 pods succeeded, and the Job needs 2"


def test_an_early_end_deletes_the_live_pods(stage):
    admitted(stage, minSuccess=1)

    stage.set_pod(PODS[0], "Succeeded")

    eventually(lambda: stage.names(POD_GROUP) == [] and stage.names(POD) == PODS[:1])
    assert state(stage)["phase"] == "Completed"


def test_pods_and_group_follow_the_replicas(stage):
    admitted(stage, task(replicas=3))
    eventually(lambda: len(stage.names(POD)) == 3)

    stage.cluster.patch(JOB, "default", "train", {"spec": {"tasks": [task(replicas=2)]}})

    eventually(lambda: stage.names(POD) == PODS and stage.all(POD_GROUP)[0]["spec"]["minMember"] == 2)


def test_a_refused_pod_is_shown_and_retried_and_holds_up_no_other_task(stage):
    tried = set()

    def quota(kind, operation, new, old):
        if kind == POD and "big" in new["metadata"]["name"]:
            tried.add(new["metadata"]["name"])
            raise Refused(403, "exceeded quota")

    stage.cluster.admission = quota
    admitted(stage, task("big", 50), task())
    eventually(lambda: state(stage).get("message") == "Cannot make pod train-big-0: exceeded quota")
    assert (stage.names(POD), tried) == (PODS, {"train-big-0"})

    stage.cluster.admission = None
    eventually(lambda: len(stage.names(POD)) == 52 and "message" not in state(stage))
    assert len(stage.events("FailedCreate")) == 1


def test_a_strangers_pod_of_the_same_name_is_left_alone(stage):
    stage.cluster.create(POD, pod_document(PODS[0], schedulerName="other"))
    admitted(stage)
    eventually(lambda: "not this Job's" in state(stage).get("message", ""))

    stage.cluster.delete(POD, "default", PODS[0])

    eventually(lambda: stage.status(JOB, "train").get("pending") == 2)


def test_an_invalid_job_says_why_and_stops_no_other(stage):
    stage.cluster.create(JOB, job_document(task(replicas=1_000_000), name="huge"))
    admitted(stage)

    eventually(lambda: stage.names(POD) == PODS and state(stage, "huge"))
    assert (state(stage, "huge")["phase"], state(stage, "huge")["reason"]) == ("Pending", "InvalidJob")
    assert "100,000" in state(stage, "huge")["message"]


def test_an_unreadable_job_says_why(stage):
    stage.cluster.create(JOB, job_document())
    jobs = stage.cache.store(JOB)
    job = eventually(lambda: (job := jobs.get("default/train")) and job.status.state.phase and job)

    # The sandbox stores no Job that cannot be read, but a cluster with a looser CRD may.
    jobs.remove(job)
    jobs.put(Unreadable(job.metadata, Job, "spec.tasks: expected array"))

    eventually(lambda: stage.events("InvalidJob") == ["spec.tasks: expected array"])


def test_a_job_of_many_turns_gets_every_pod(stage):
    admitted(stage, task("a", 700), task("b", 3))

    eventually(lambda: stage.status(JOB, "train").get("pending") == 703, timeout=30)


def test_a_kill_halfway_makes_nothing_twice(stage):
    asked, killed = [], threading.Event()
    first = stage.controllers

    def count(kind, operation, new, old):
        if operation == "CREATE" and kind in (POD, POD_GROUP):
            asked.append(new["metadata"]["name"])
            if len(asked) == 10:
                first.stop()
                killed.set()

    stage.cluster.admission = count
    admitted(stage, task(replicas=60))
    assert killed.wait(10)
    eventually(lambda: not any(thread.name.startswith("job-") for thread in threading.enumerate()))
    assert len(stage.names(POD)) < 60
    stage.stop()

    stage.start()

    eventually(lambda: stage.status(JOB, "train").get("pending") == 60)
    assert set(Counter(asked).values()) == {1}


def test_a_job_neither_writes_nor_wipes_its_groups_drain_record(stage):
    record = {"pumice.dev/drain-command": "cancel"}
    stage.cluster.create(JOB, job_document(metadata={"annotations": {"pumice.dev/drain-command": "start"}}))
    [group] = eventually(lambda: stage.all(POD_GROUP))
    assert not group["metadata"].get("annotations")
    stage.cluster.patch(POD_GROUP, "default", group["metadata"]["name"], {"metadata": {"annotations": record}})

    stage.cluster.patch(JOB, "default", "train", {"spec": {"minAvailable": 1}})

    eventually(lambda: stage.all(POD_GROUP)[0]["spec"]["minMember"] == 1)
    assert stage.all(POD_GROUP)[0]["metadata"]["annotations"] == record
