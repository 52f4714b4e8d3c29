"""Suspending, resuming and cancelling operators' jobs. The test writes what the controllers would."""

import pytest
from django.core.exceptions import PermissionDenied
from django.utils import timezone

from controlplane.db.mirror import tables
from controlplane.db.mirror.jobs import JobParts, job_row
from controlplane.db.mirror.models import Job
from controlplane.selectors.workloads.jobs import get_job
from controlplane.services import commands
from controlplane.services.errors import StaleEdit, WrongState
from controlplane.services.workloads.cancelling import cancel_jobs
from controlplane.services.workloads.jobs import resume_job, suspend_job
from scheduler.job_queueing.names import HELD, KUEUE_QUEUE, RELEASED, STATE
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import JOB_SET, LEADER_WORKER_SET, POD_GROUP, Kind
from scheduler.manifests.kubernetes.operators import LWS_NAME, LWS_REPLICA, WORKLOAD_STATE
from scheduler.manifests.names import GPU
from scheduler.manifests.queueing import Workload
from scheduler.queues.tenancy import Tenancy
from tests.support import mirror
from tests.support.commanded import controllers_on
from tests.support.operated import below, job_set, leader_worker_set, replicated
from tests.support.rest import Rest


@pytest.fixture
def add(cast, cluster, monkeypatch):
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    with controllers_on(cluster):
        cast.onboard(capability={GPU: 8})

    def add(kind, document, state="Active"):
        owner = cluster.create(kind, document)
        name, uid = owner["metadata"]["name"], owner["metadata"]["uid"]
        replicas = [{LWS_NAME: name, LWS_REPLICA: str(each)} for each in range(owner["spec"].get("replicas", 0))]
        for labels in replicas or [{}]:
            meta = {"name": f"podgroup-{uid}-{labels.get(LWS_REPLICA, '')}".rstrip("-"), "labels": labels}
            meta |= below(owner) | {"annotations": {WORKLOAD_STATE: state}}
            group = read(POD_GROUP, cluster.create(POD_GROUP, {"metadata": meta}))
            parts = JobParts(group.metadata.namespace, meta["name"], None, group, None)
            row = job_row(parts, Tenancy((), "default"), None, timezone.now())
            tables.write(Job, [row | {"tenant": parts.namespace.replace("default", "")}])

    return add


def train(namespace="vision", **more):
    return job_set("train", replicated("w", 2), namespace=namespace, **more)


def test_a_member_suspends_and_resumes_a_job_set_by_its_name(cast, cluster, add):
    add(JOB_SET, train())
    browser, flags = cast.browser("member"), []
    assert 'id="job-suspend"' in browser.get("/jobs/vision/train/").text

    for verb in ("suspend", "resume"):
        browser.post(f"/jobs/vision/train/{verb}/")
        flags.append(cluster.get(JOB_SET, "vision", "train")["spec"]["suspend"])

    assert flags == [True, False]
    told = [(each["action"], each["kind"]) for each in Rest(cast.api("admin")).get("audit/")["results"]]
    assert told[:2] == [("resume", "JobSet"), ("suspend", "JobSet")]


def test_nobody_else_does(cast, cluster, add):
    add(JOB_SET, train())
    add(JOB_SET, train("default"))

    with pytest.raises(PermissionDenied):
        suspend_job(actor=cast.viewer, namespace="vision", name="train")
    with pytest.raises(Job.DoesNotExist):
        suspend_job(actor=cast.member, namespace="default", name="train")
    assert cancel_jobs(actor=cast.member, jobs={"default/train": ""}).refused == {
        "default/train": "There is no job default/train."
    }


def test_a_queued_job_is_resumed_only_into_its_line(cast, cluster, add):
    add(JOB_SET, train(suspend=True, annotations={STATE: RELEASED}), "Suspended")

    resume_job(actor=cast.member, namespace="vision", name="train")
    with pytest.raises(WrongState, match="waits for its quota"):
        resume_job(actor=cast.member, namespace="vision", name="train")

    live = cluster.get(JOB_SET, "vision", "train")
    assert (live["spec"]["suspend"], live["metadata"]["annotations"][STATE]) == (True, HELD)


def test_kueues_job_is_not_resumed(cast, cluster, add):
    add(JOB_SET, train(suspend=True), "Suspended")
    cluster.patch(JOB_SET, "vision", "train", {"metadata": {"labels": {KUEUE_QUEUE: "lab"}}})

    with pytest.raises(WrongState, match="Kueue"):
        resume_job(actor=cast.member, namespace="vision", name="train")


def test_a_later_job_set_of_the_same_name_is_left_alone(cast, cluster, add):
    add(JOB_SET, train())
    cluster.delete(JOB_SET, "vision", "train")
    cluster.create(JOB_SET, train())

    with pytest.raises(StaleEdit):
        suspend_job(actor=cast.member, namespace="vision", name="train")


@pytest.mark.parametrize("state", ["Suspended", "Succeeded", "Failed"])
def test_its_state_is_its_operators(cast, add, state):
    add(JOB_SET, train(), state)

    assert get_job(actor=cast.member, namespace="vision", name="train").state == state.lower()


def test_a_leader_worker_set_gets_its_replicas_back(cast, cluster, add):
    add(LEADER_WORKER_SET, leader_worker_set("serve", 3, 2, namespace="vision"))
    counts = []

    for change, name in ((suspend_job, "serve-1"), (resume_job, "serve")):
        change(actor=cast.member, namespace="vision", name=name)
        counts.append(cluster.get(LEADER_WORKER_SET, "vision", "serve")["spec"]["replicas"])

    assert counts == [0, 3]


@pytest.mark.parametrize("chosen", [["serve"], ["serve-0", "serve-1"]])
def test_a_leader_worker_set_is_cancelled_only_whole(cast, cluster, add, chosen):
    add(LEADER_WORKER_SET, leader_worker_set("serve", 2, 2, namespace="vision"))
    assert "one replica of" in cancel_jobs(actor=cast.member, jobs={"vision/serve-1": ""}).refused["vision/serve-1"]
    page = cast.browser("member").get("/jobs/cancel/", {"job": "vision/serve"}).text
    assert "LeaderWorkerSet serve is deleted from the cluster" in page

    done = cancel_jobs(actor=cast.member, jobs={f"vision/{name}": "" for name in chosen})

    assert ([each.title for each in done.cancelled], done.refused) == (["serve-0", "serve-1"], {})
    assert not cluster.list(LEADER_WORKER_SET).items
    past = Rest(cast.api("member")).get("past-jobs/")["results"]
    assert [each["outcome"]["kind"] for each in past] == ["cancelled"] * 2


def foreign(api_version, kind, **meta):
    document = {"apiVersion": api_version, "kind": kind, "metadata": {"name": "train", "namespace": "vision", **meta}}
    return Kind(api_version, kind, f"{kind.lower()}s", Workload), document | {
        "spec": {"shutdownAfterJobFinishes": True}
    }


@pytest.mark.parametrize(
    ("api_version", "name"),
    [("ray.io/v1", "RayJob"), ("ray.io/v1", "RayCluster"), ("sparkoperator.k8s.io/v1beta2", "SparkApplication")],
)
def test_ray_and_spark_jobs_are_suspended_resumed_and_cancelled(cast, cluster, add, api_version, name):
    kind, document = foreign(api_version, name)
    add(kind, document)
    flags = []

    for change in (suspend_job, resume_job):
        change(actor=cast.member, namespace="vision", name="train")
        flags.append(cluster.get(kind, "vision", "train")["spec"]["suspend"])
    done = cancel_jobs(actor=cast.member, jobs={"vision/train": ""})

    assert (flags, done.refused, cluster.list(kind).items) == ([True, False], {}, [])


def test_a_job_whose_operator_would_delete_its_group_can_only_be_cancelled(cast, cluster, add):
    kind, document = foreign("kubeflow.org/v1", "PyTorchJob")
    add(kind, document)
    page = cast.browser("member").get("/jobs/vision/train/").text
    assert ('id="job-suspend"' in page, 'id="job-cancel"' in page) == (False, True)

    with pytest.raises(WrongState, match="would leave Pumice's lists while suspended"):
        suspend_job(actor=cast.member, namespace="vision", name="train")
    cancel_jobs(actor=cast.member, jobs={"vision/train": ""})

    assert not cluster.list(kind).items


@pytest.mark.parametrize(
    ("api_version", "above", "words"),
    [("ray.io/v1", "RayService", "RayService serve would undo"), ("example.com/v1", "", "Change it with kubectl")],
)
def test_what_another_object_keeps_or_only_shares_a_kinds_name_is_left_alone(
    cast, cluster, add, api_version, above, words
):
    owners = [{"apiVersion": "ray.io/v1", "kind": above, "name": "serve", "uid": "1", "controller": True}]
    kind, document = foreign(api_version, "RayCluster", ownerReferences=owners if above else [])
    add(kind, document)

    assert words in cancel_jobs(actor=cast.member, jobs={"vision/train": ""}).refused["vision/train"]
    assert len(cluster.list(kind).items) == 1


@pytest.mark.parametrize("spec", [{"shutdownAfterJobFinishes": False}, {"clusterSelector": {"ray.io/cluster": "c"}}])
def test_a_ray_job_that_kuberay_would_fail_for_it_is_not_suspended(cast, cluster, add, spec):
    kind, document = foreign("ray.io/v1", "RayJob")
    add(kind, document | {"spec": document["spec"] | spec})

    with pytest.raises(WrongState, match=f"cannot be suspended, since .*spec.{next(iter(spec))}"):
        suspend_job(actor=cast.member, namespace="vision", name="train")

    assert "suspend" not in cluster.get(kind, "vision", "train")["spec"]


@pytest.mark.parametrize(("held", "left"), [({GPU: 8}, 0), ({}, 1)])
def test_a_job_that_has_ended_is_cancelled_only_while_it_keeps_its_pods(cast, cluster, add, held, left):
    kind, document = foreign("ray.io/v1", "RayJob")
    add(kind, document)
    cluster.patch(kind, "vision", "train", {"status": {"jobDeploymentStatus": "Failed"}})
    Job.objects.update(allocated=held)

    done = cancel_jobs(actor=cast.member, jobs={"vision/train": ""})

    assert (len(done.refused), len(cluster.list(kind).items)) == (left, left)


@pytest.mark.django_db
def test_a_resumed_job_is_listed_once_beside_the_resting_group_of_its_operator(cast):
    for name, state in (("ray-train-pg", "suspended"), ("podgroup-1", "waiting")):
        mirror.job_row(name, kind="PodGroup", owner="RayJob/train", known_as="train", state=state)

    assert Rest(cast.api("admin")).column("jobs/", "state") == ["waiting"]
