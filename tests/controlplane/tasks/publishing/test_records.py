"""A job's whole life, with a real worker on the sandbox, as REST tells it."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, date, datetime

import pytest

from controlplane.db.mirror.models import Job, Pod
from controlplane.db.notices.models import Delivery
from controlplane.db.usage.models import JobRecord, Price
from controlplane.runtime import publishing
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.worker import Runtime
from controlplane.sandbox import EXIT_CODE, RUNTIME, SandboxKubelet
from controlplane.services.tenancy.webhooks import create_webhook
from controlplane.tasks.publishing.publishers import publishers_for
from scheduler.job_queueing.names import PRIORITY
from scheduler.manifests.kinds import BATCH_JOB, JOB, POD, POD_GROUP, QUEUE
from scheduler.manifests.names import GPU, TENANT_QUEUE_SUSPENDED
from tests.support.builders import pod
from tests.support.queueing import gpu_job, stored
from tests.support.rest import Rest
from tests.support.submissions import job_document, pod_spec, task
from tests.support.usage import run_row
from tests.support.waiting import eventually
from tests.support.workloads import add_gang, add_node

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def worker(cast, cluster, monkeypatch):
    monkeypatch.setattr(publishing, "FLUSH_S", 0.02)
    cast.onboard(capability={GPU: 8})
    add_node(cluster, "n1")
    kubelet = SandboxKubelet(cluster)
    kubelet.start()

    @contextmanager
    def running():
        runtime = Runtime(cluster, identity="a", config_file=ConfigFile(None))
        runtime.start()
        runtime.publish_with(publishers_for(runtime))
        try:
            yield
        finally:
            runtime.stop()

    yield running
    kubelet.stop()


@pytest.fixture
def api(cast):
    return Rest(cast.api("member"))


def job(name, *, code=0, seconds=None, labels=None, **spec):
    pod = pod_spec({"limits": {GPU: "1", "memory": "1Gi"}}, {"env": [{"name": "SEED", "value": "7"}]})
    work = task(spec=pod | {"volumes": [{"name": "scratch", "emptyDir": {}}]})
    if seconds is not None:
        work["template"]["metadata"] = {"annotations": {RUNTIME: f"{seconds}s", EXIT_CODE: str(code)}}
    return job_document(work, name=name, metadata={"namespace": "vision", "labels": labels or {}}, **spec)


def outcome(api, name, kind):
    def told():
        found = api.get(f"jobs/vision/{name}/")["outcome"]
        return found and found["kind"] == kind and found

    return eventually(told)


def past(api, name):
    return eventually(lambda: api.get(f"past-jobs/?name={name}")["results"])[0]


def test_a_job_killed_for_memory_says_so_after_its_pods_the_worker_and_the_mirror_have_gone(cast, cluster, worker, api):
    create_webhook(actor=cast.owner, tenant="vision", url="https://hooks.example/")
    Price.objects.create(gpu_model="", valid_from=date(2020, 1, 1), per_hour=3600)
    with worker():
        api.post("jobs/", job("big", code=137, seconds=1), 201)
        api.post("jobs/", job("fine", seconds=0, ttlSecondsAfterFinished=0), 201)
        eventually(lambda: outcome(api, "big", "failed")["log"] and past(api, "big")["cost"])
        eventually(lambda: Delivery.objects.filter(event__in=("job.failed", "job.completed")).count() == 2)
        told = api.get("jobs/vision/big/why/")["outcome"]
    assert (told["container"], told["exit_code"], told["reason"]) == ("main", 137, "OOMKilled")
    assert "Its memory limit is 1Gi. 1 other pod failed too." in told["message"]
    assert told["log"].endswith("Loading the next shard into memory\n")
    assert api.column("jobs/?search=big", "outcome") == [told]
    assert (past(api, "fine")["outcome"]["kind"], past(api, "fine")["deleted"]) == ("completed", True)
    sent = json.loads(Delivery.objects.get(event="job.failed").body)["outcome"]
    assert (sent["reason"], "log" in sent) == ("OOMKilled", False)

    cluster.delete(POD, "vision", told["pod"])
    Job.objects.all().delete()
    with worker():
        eventually(lambda: Job.objects.filter(name="big").exists())
        assert api.get("jobs/vision/big/")["outcome"] == told
    cluster.delete(JOB, "vision", "big")
    with worker():
        record = eventually(lambda: past(api, "big")["deleted"] and past(api, "big"))
    assert record["outcome"] == api.get("jobs/vision/big/why/")["outcome"] == told
    assert (len(record["attempts"]), float(record["cost"])) == (1, pytest.approx(record["gpu_hours"] * 3600))
    assert Delivery.objects.filter(event__in=("job.failed", "job.completed")).count() == 2

    again = Rest(cast.api("owner")).post("jobs/vision/big/rerun/", status=201)
    assert (again["name"], again["user"]) == ("big-r2", cast.owner.workload_name)
    pod = cluster.get(JOB, "vision", "big-r2")["spec"]["tasks"][0]["template"]["spec"]
    assert pod == job("big")["spec"]["tasks"][0]["template"]["spec"]
    assert api.post("jobs/vision/big/rerun/?dry_run=true")["name"] == "big-r3"

    cast.tenant.namespaces.update(tenant=cast.other_tenant)
    assert api.column("past-jobs/?search=big", "name") == ["big"]
    assert Rest(cast.api("other_member")).column("past-jobs/", "name") == []


def test_each_restart_is_an_attempt_with_its_last_lines(worker, api):
    policies = [{"event": "PodFailed", "action": "RestartJob"}]
    with worker():
        api.post("jobs/", job("flaky", code=3, seconds=0.2, policies=policies, maxRetry=2), 201)
        eventually(lambda: "That was attempt 2, and no retry is left." in outcome(api, "flaky", "failed")["message"])
        eventually(lambda: all(each["outcome"]["log"] for each in past(api, "flaky")["attempts"]))

    assert [(each["number"], each["outcome"]["exit_code"]) for each in past(api, "flaky")["attempts"]] == [
        (1, 3),
        (2, 3),
    ]


def test_a_node_that_never_answers_for_a_log_holds_up_nothing(cluster, worker, api, monkeypatch):
    answers = threading.Event()
    monkeypatch.setattr(cluster, "log", lambda *_: answers.wait(60) and b"late")
    with worker():
        api.post("jobs/", job("mute", code=1, seconds=0), 201)
        eventually(lambda: outcome(api, "mute", "failed")["exit_code"] == 1)
        answers.set()
        assert eventually(lambda: outcome(api, "mute", "failed")["log"]) == "late\n"


def test_an_evicted_group_of_bare_pods_says_by_whom_and_that_nothing_makes_them_again(cast, cluster, worker, api):
    create_webhook(actor=cast.owner, tenant="vision", url="https://hooks.example/")
    add_gang(cluster, "bare", pods=2, namespace="vision")
    with worker():
        eventually(lambda: Pod.objects.filter(phase="Running").count() == 2)
        eventually(lambda: Job.objects.filter(state="running").exists())
        for name in ("bare-0", "bare-1"):
            cluster.evict("vision", name, "", reason="PreemptionByScheduler", message="Preempted by job speech/asr.")
        eventually(lambda: Job.objects.filter(state="failed").exists())
        eventually(lambda: outcome(api, "bare", "evicted")["message"].startswith("2 of its pods were evicted after"))
        eventually(Delivery.objects.filter(event="job.failed").exists)

    message = outcome(api, "bare", "evicted")["message"]
    assert "Preempted by job (in use)." in message
    assert "Nothing makes its pods again" in message
    assert "speech/asr" in outcome(Rest(cast.api("admin")), "bare", "evicted")["message"]
    assert [each["state"] for each in api.get("past-jobs/")["results"]] == ["failed"]
    with worker():
        cluster.create(POD, pod("again", group="bare", namespace="vision"))
        eventually(lambda: not api.get("past-jobs/")["results"])


def test_the_ended_pods_of_a_deleted_group_are_no_second_job(cluster, worker, api):
    add_gang(cluster, "etl", namespace="vision")
    with worker():
        eventually(Pod.objects.filter(phase="Running").exists)
        cluster.patch(POD, "vision", "etl-0", {"status": {"phase": "Succeeded"}}, status=True)
        eventually(Job.objects.filter(state="succeeded").exists)
        cluster.delete(POD_GROUP, "vision", "etl")
        cluster.create(POD, pod("early", group="not-yet-made", namespace="vision"))

        eventually(lambda: api.column("jobs/", "name") == ["not-yet-made"])
    assert past(api, "etl")["state"] == "succeeded"


def test_cancelling_by_label_takes_only_ones_own_and_terminates_them(cast, cluster, worker, api):
    with worker():
        for name in ("a", "b"):
            api.post("jobs/", job(name, labels={"sweep": "1"}), 201)
        api.post("jobs/", job("other-sweep", labels={"sweep": "2"}), 201)
        Rest(cast.api("owner")).post("jobs/", job("olgas", labels={"sweep": "1"}), 201)
        api.post("jobs/vision/b/suspend/")
        assert len(api.post("jobs/cancel/", {"labels": "sweep=1", "mine": False, "dry_run": True})["cancelled"]) == 3

        assert sorted(api.post("jobs/cancel/", {"labels": "sweep=1"})["cancelled"]) == ["vision/a", "vision/b"]

        assert [outcome(api, name, "cancelled")["message"] for name in "ab"] == ["mateo cancelled it."] * 2
        assert sorted(api.column("jobs/?finished=false", "name")) == ["olgas", "other-sweep"]
        named = {"jobs": ["vision/a", "vision/olgas", "speech/asr"], "uids": {"vision/olgas": "an earlier one"}}
        refused = api.post("jobs/cancel/", named)["refused"]
        assert [each["detail"][:26] for each in refused] == [
            "Job a has ended already.",
            "Job olgas was deleted, and",
            "There is no job speech/asr",
        ]
        api.delete("jobs/vision/olgas/")
        assert past(api, "olgas")["outcome"]["message"].startswith("mateo deleted it before it")
    assert cluster.get(JOB, "vision", "a")["status"]["state"]["phase"] in ("Terminating", "Terminated")
    assert list(JobRecord.objects.values_list("kind", flat=True)) == ["Job"] * 3


def test_a_queued_job_has_a_record_for_each_run_and_ends_as_its_own_status_says(cluster, worker, api):
    def edit(**merge):
        cluster.patch(BATCH_JOB, "vision", "etl", merge)

    def groups():
        return [each["metadata"]["uid"] for each in stored(cluster, POD_GROUP).values()]

    def kinds():
        return sorted(each["outcome"]["kind"] for each in api.get("past-jobs/")["results"])

    cluster.patch(QUEUE, "", "vision", {"metadata": {"annotations": {TENANT_QUEUE_SUSPENDED: "true"}}})
    cluster.create(BATCH_JOB, gpu_job("etl", pods=5, pod={"schedulerName": "volcano"}))
    with worker():
        eventually(Job.objects.filter(state="waiting").exists)
        edit(metadata={"annotations": {PRIORITY: "unreadable"}})
        eventually(lambda: not Job.objects.exists())
        edit(metadata={"annotations": {PRIORITY: None}}, spec={"parallelism": 1})
        eventually(Job.objects.filter(state="running").exists)
        first = groups()
        edit(spec={"suspend": True})
        eventually(Job.objects.filter(state="suspended", phase="Completed").exists)
        assert [each["code"] for each in eventually(lambda: api.get("jobs/vision/etl/why/")["reasons"])] == [
            "Suspended"
        ]
        edit(spec={"suspend": False})
        eventually(lambda: groups() not in ([], first) and Job.objects.filter(uid__in=groups(), state="running"))
        edit(spec={"activeDeadlineSeconds": 1})

        eventually(lambda: kinds() == ["failed", "requeued"])
    assert api.get(f"past-jobs/{first[0]}/")["outcome"]["message"] == "It was suspended. It then got in line again."


def test_a_requeued_run_is_not_charged_for_the_next(cast, api):
    def at(seconds):
        return datetime.fromtimestamp(seconds, UTC)

    same = {
        "namespace": "vision",
        "tenant": "vision",
        "name": "g",
        "group": "g",
        "kind": "PodGroup",
        "owner": "Job/etl",
    }
    for uid, made, ended, reason in (("first", 0, 3602, "Requeued"), ("second", 3600, 10800, "")):
        times = {"created_at": at(made), "started_at": at(made), "ended_at": at(ended)}
        JobRecord.objects.create(uid=uid, state="terminated", reason=reason, **times, **same)
    for started, hours in ((0, 1), (3601, 2)):
        run_row("vision", started, hours, gpus=1, job="etl")

    assert [api.get(f"past-jobs/{uid}/")["gpu_hours"] for uid in ("first", "second")] == [1, 2]
