"""The test admits PodGroups in the engine's stead, and makes the pods."""

import time
from uuid import uuid4

import pytest

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Refused
from controlplane.controllers.job_queueing.tenant_jobs import TenantJobController
from controlplane.controllers.pod_groups import PodGroupController
from scheduler.job_queueing.board import Board
from scheduler.job_queueing.config import parse_queueing
from scheduler.job_queueing.groups import group_of, names_own_group
from scheduler.job_queueing.jobs import read_job
from scheduler.job_queueing.names import RELEASED, STARTING_SINCE, STATE
from scheduler.manifests import names
from scheduler.manifests.codec import convert, read
from scheduler.manifests.kinds import (
    BATCH_JOB,
    ELASTIC_QUOTA,
    EVENT,
    NAMESPACE,
    POD,
    POD_GROUP,
    QUEUE,
    QUEUE_UNIT,
    Kind,
)
from scheduler.manifests.kubernetes.operators import WORKLOAD_STATE
from scheduler.manifests.queueing import Workload
from scheduler.manifests.scope import USUAL_SCOPE
from scheduler.queues.tenancy import Tenancy
from tests.support.builders import GPU
from tests.support.operated import below, job_set, replicated, template
from tests.support.queueing import FINISHED, elastic_quota, gpu_job, released, stored
from tests.support.waiting import eventually


class Team:
    def __init__(self, cluster):
        self.cluster = cluster
        cluster.create(NAMESPACE, {"metadata": {"name": "vision"}})
        metadata = {"name": "vision", "labels": {names.TENANT: "vision"}}
        cluster.create(QUEUE, {"metadata": metadata, "spec": {"allowedNamespaces": ["vision"]}})
        self.switch("true")

    def switch(self, value):
        self.cluster.patch(QUEUE, "", "vision", {"metadata": {"annotations": {names.TENANT_QUEUE_SUSPENDED: value}}})

    def groups(self):
        return {
            each["metadata"]["ownerReferences"][0]["name"]: each for each in stored(self.cluster, POD_GROUP).values()
        }

    def group(self, name):
        return eventually(lambda: self.groups().get(name))

    def submit(self, name, **given):
        self.cluster.create(BATCH_JOB, gpu_job(name, **given))
        return self.group(name)

    def admit(self, name):
        self.cluster.patch(POD_GROUP, "vision", self.group(name)["metadata"]["name"], {"status": {"phase": "Inqueue"}})
        eventually(lambda: name in released(self.cluster))

    def edit(self, name, **spec):
        self.cluster.patch(BATCH_JOB, "vision", name, {"spec": spec})


@pytest.fixture
def team(sandbox):
    return Team(sandbox)


def test_a_job_waits_as_one_pod_group_until_that_is_admitted(team, sandbox, queueing):
    queueing()

    group = team.submit("a", pods=3, annotations={names.USER: "ann", names.EXPECTED_RUNTIME: "1h"})
    team.submit("b")
    team.admit("b")

    assert (group["spec"]["minMember"], str(group["spec"]["minResources"][GPU])) == (3, "6")
    assert {(names.USER, "ann"), (names.EXPECTED_RUNTIME, "1h")} <= group["metadata"]["annotations"].items()
    assert (released(sandbox), stored(sandbox, QUEUE_UNIT)) == (["b"], {})


def test_its_pods_join_the_group_and_its_end_frees_the_quota(team, sandbox, queueing):
    queueing()
    group = team.submit("a", pods=2)["metadata"]
    team.admit("a")

    spec = gpu_job("a")["spec"]["template"]["spec"] | {"nodeName": "n", "schedulerName": "other"}
    metadata = {"name": "p", "namespace": "vision", "ownerReferences": group["ownerReferences"]}
    sandbox.create(POD, {"metadata": metadata, "spec": spec})

    joined = {(names.GROUP_NAME, group["name"]), (names.JOINED, "true")}
    eventually(lambda: joined <= sandbox.get(POD, "vision", "p")["metadata"].get("annotations", {}).items())
    assert team.group("a")["spec"]["minMember"] == 1
    sandbox.patch(BATCH_JOB, "vision", "a", FINISHED, status=True)
    eventually(lambda: "minResources" not in team.group("a")["spec"])
    assert names.POD_SETS not in team.group("a")["metadata"]["annotations"]


def test_a_job_that_its_user_suspends_is_never_resumed(team, sandbox, queueing):
    queueing()
    team.submit("a")
    team.admit("a")
    running = gpu_job("stopped")
    running["spec"]["suspend"] = False
    sandbox.create(BATCH_JOB, running)

    team.edit("a", suspend=True)
    team.edit("stopped", suspend=True)
    team.submit("later")

    eventually(lambda: "minResources" not in team.group("a")["spec"])
    assert (sorted(team.groups()), released(sandbox)) == (["a", "later"], [])
    assert team.group("a")["metadata"]["annotations"][WORKLOAD_STATE] == "Suspended"


def test_a_job_that_its_user_resumes_waits_for_its_quota_again(team, sandbox, queueing):
    queueing()
    first = team.submit("a")["metadata"]["uid"]
    team.admit("a")
    team.edit("a", suspend=True)
    eventually(lambda: "minResources" not in team.group("a")["spec"])

    team.edit("a", suspend=False)

    eventually(lambda: team.group("a")["metadata"]["uid"] != first)
    assert (released(sandbox), int(team.group("a")["spec"]["minResources"][GPU])) == ([], 2)


def test_nothing_is_taken_until_the_tenant_has_the_setting_or_after_it_has_lost_it(team, sandbox, queueing):
    team.switch(None)
    sandbox.create(BATCH_JOB, gpu_job("kept"))
    controller = queueing()
    eventually(lambda: controller.settled)
    assert (team.groups(), sandbox.get(BATCH_JOB, "vision", "kept")["metadata"].get("annotations")) == ({}, None)

    team.switch("true")
    team.group("kept")
    team.switch(None)

    eventually(lambda: not team.groups())
    assert released(sandbox) == []


def test_another_quota_of_the_namespace_comes_first(team, sandbox, queueing):
    queueing()
    team.submit("a")

    sandbox.create(ELASTIC_QUOTA, elastic_quota(namespace="vision"))

    eventually(lambda: released(sandbox) == ["a"] and not team.groups())
    assert list(stored(sandbox, QUEUE_UNIT)) == ["job-a"]


def test_a_job_that_another_quota_released_before_its_group_was_seen_loses_that_group(team, sandbox, queueing):
    first = queueing()
    team.submit("a")
    first.stop()
    sandbox.create(ELASTIC_QUOTA, elastic_quota(namespace="vision"))
    release = {"metadata": {"annotations": {STATE: RELEASED}}, "spec": {"suspend": False}}
    sandbox.patch(BATCH_JOB, "vision", "a", release)

    queueing()

    eventually(lambda: not team.groups())


def test_the_group_follows_an_edit_of_the_job(team, queueing):
    queueing()
    team.submit("a")

    team.edit("a", parallelism=4)

    eventually(lambda: str(team.group("a")["spec"]["minResources"][GPU]) == "8")


def test_a_job_whose_pods_do_not_start_waits_in_line_again(team, sandbox, queueing):
    queueing(startTimeout="1s")
    first = team.submit("a")["metadata"]["uid"]

    team.admit("a")

    eventually(lambda: team.group("a")["metadata"]["uid"] != first)
    assert (released(sandbox), team.group("a")["status"]["phase"]) == ([], "Pending")
    assert "Requeued" in [each["reason"] for each in stored(sandbox, EVENT).values()]


@pytest.mark.parametrize(("other_on", "is_held_again"), [("", True), ("n", False)])
def test_beside_pumices_pods_only_another_schedulers_are_timed(team, sandbox, other_on, is_held_again):
    head, worker = template(schedulerName="default-scheduler"), template()
    spec = {"headGroupSpec": {"template": head}, "workerGroupSpecs": [{"replicas": 1, "template": worker}]}
    kind = Kind("ray.io/v1", "RayCluster", "rayclusters", Workload)
    job = sandbox.create(kind, ray("RayCluster", "train", spec, annotations={STATE: RELEASED}))
    board = Board(parse_queueing({"startTimeout": "1s"}))
    board.put_tenancy(Tenancy([read(QUEUE, sandbox.get(QUEUE, "", "vision"))]))
    board.put_job("vision/raycluster-train", read_as(job))
    sandbox.create(POD_GROUP, admitted(read_as(job)))
    for name, pod in (("head", {"spec": head["spec"] | {"nodeName": other_on}}), ("worker", worker)):
        sandbox.create(POD, pod | {"metadata": {"name": name, **below(job)}})
    cache = Cache(sandbox)
    controller = TenantJobController(sandbox, cache, board, lambda _: kind)

    def is_suspended():
        return sandbox.get(kind, "vision", "train")["spec"].get("suspend", False)

    controller.start()
    try:
        eventually(is_suspended) if is_held_again else time.sleep(2)
    finally:
        controller.stop()
        cache.stop()

    assert is_suspended() == is_held_again


def test_a_job_that_the_cluster_will_not_resume_gives_its_quota_back(team, sandbox, queueing, monkeypatch):
    queueing()
    name, patch = team.submit("a")["metadata"]["name"], sandbox.patch

    def refusing(kind, *rest, **options):
        if kind.plural == BATCH_JOB.plural:
            raise Refused(403, "frozen")
        return patch(kind, *rest, **options)

    monkeypatch.setattr(sandbox, "patch", refusing)
    patch(POD_GROUP, "vision", name, {"status": {"phase": "Inqueue"}})

    eventually(lambda: not team.groups())
    assert [each["reason"] for each in stored(sandbox, EVENT).values()] == ["CannotRelease"]


def admitted(job):
    return group_of(job, "") | {"status": {"phase": "Inqueue"}}


@pytest.fixture
def spark(team, sandbox):
    """The metadata of a released application's group. The sandbox has no such kind, so the board is told by hand."""
    board = Board(parse_queueing({}))
    board.put_tenancy(Tenancy([read(QUEUE, sandbox.get(QUEUE, "", "vision"))]))
    [kind] = [each for each in board.config.kinds if each.name == "SparkApplication"]
    metadata = {"name": "etl", "namespace": "vision", "uid": str(uuid4()), "annotations": {STATE: RELEASED}}
    job = read_job(kind, convert({"metadata": metadata}, Workload))
    board.put_job("vision/sparkapplication-etl", job)
    meta = sandbox.create(POD_GROUP, admitted(job))["metadata"]
    cache = Cache(sandbox)
    controllers = PodGroupController(sandbox, cache), TenantJobController(sandbox, cache, board, None)
    for each in controllers:
        each.start()
    yield meta
    for each in (*controllers, cache):
        each.stop()


def test_a_drivers_executors_join_its_group_and_keep_none_of_their_own(team, sandbox, spark):
    spec, owners = (
        gpu_job("etl", pod={"schedulerName": "volcano"})["spec"]["template"]["spec"],
        spark["ownerReferences"],
    )

    for name in ("driver", "executor"):
        metadata = {"name": name, "namespace": "vision", "labels": {"sparkoperator.k8s.io/app-name": "etl"}}
        uid = sandbox.create(POD, {"metadata": metadata | {"ownerReferences": owners}, "spec": spec})["metadata"]["uid"]
        owners = [{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}]

    def named():
        return {pod["metadata"].get("annotations", {}).get(names.GROUP_NAME) for pod in stored(sandbox, POD).values()}

    eventually(lambda: named() == set(stored(sandbox, POD_GROUP)) == {spark["name"]})
    assert team.group("etl")["spec"]["minMember"] == 1


def test_a_pod_group_that_the_operator_makes_takes_over(sandbox, spark):
    metadata = {"name": "spark-etl-pg", "namespace": "vision", "ownerReferences": spark["ownerReferences"]}

    sandbox.create(POD_GROUP, {"metadata": metadata, "spec": {"minMember": 1}})

    eventually(lambda: list(stored(sandbox, POD_GROUP)) == ["spark-etl-pg"])


def read_as(document):
    [kind] = [each for each in parse_queueing({}).kinds if each.name == document["kind"]]
    return read_job(kind, convert(document, Workload))


def ray(kind, name, spec=None, **meta):
    metadata = {"name": name, "namespace": "vision", "uid": str(uuid4()), **meta}
    return {"apiVersion": "ray.io/v1", "kind": kind, "metadata": metadata, "spec": spec or {}}


@pytest.mark.parametrize("workers", ["default-scheduler", "volcano"])
def test_only_a_jobs_own_pods_join_whichever_scheduler_they_name(team, sandbox, workers):
    head, worker = template(schedulerName="default-scheduler"), template(schedulerName=workers)
    spec = {"headGroupSpec": {"template": head}, "workerGroupSpecs": [{"replicas": 1, "template": worker}]}
    job = ray("RayJob", "train", {"rayClusterSpec": spec}, annotations={STATE: RELEASED, names.USER: "ann"})
    its, other = ray("RayCluster", "train-x", **below(job)), ray("RayCluster", "train-dev")
    board = Board(parse_queueing({}))
    board.put_tenancy(Tenancy([read(QUEUE, sandbox.get(QUEUE, "", "vision"))]))
    for each in (job, its, other):
        board.put_job(f"vision/{each['kind'].lower()}-{each['metadata']['name']}", read_as(each))
    group = sandbox.create(POD_GROUP, admitted(read_as(job)))["metadata"]["name"]
    for name, cluster, meta, pod in (
        ("bare", "train-x", {"namespace": "vision"}, worker),
        ("dev", "train-dev", below(other), worker),
        ("forged", "train-x", below(job) | {"annotations": {names.USER: "bob"}}, worker),
        ("head", "train-x", below(its), head),
        ("worker", "train-x", below(its), worker),
    ):
        sandbox.create(POD, pod | {"metadata": {"name": name, "labels": {"ray.io/cluster": cluster}, **meta}})
    cache = Cache(sandbox)
    controller = TenantJobController(sandbox, cache, board, None)
    controller.start()
    try:
        eventually(lambda: STARTING_SINCE in sandbox.get(POD_GROUP, "vision", group)["metadata"]["annotations"])
    finally:
        controller.stop()
        cache.stop()

    pods = stored(sandbox, POD)
    joined = {name for name, pod in pods.items() if names.GROUP_NAME in pod["metadata"].get("annotations", {})}
    assert joined == {"head", "worker"}
    assert int(team.group("train")["spec"]["minResources"][GPU]) == 2


@pytest.mark.parametrize(
    ("scheduler", "is_its", "is_early"), [("volcano", True, True), ("volcano", False, False), ("other", True, False)]
)
def test_only_its_own_group_for_pumices_pods_releases_a_job_early(team, sandbox, queueing, scheduler, is_its, is_early):
    job = sandbox.create(BATCH_JOB, gpu_job("a", pod={"schedulerName": scheduler}))
    meta, ours = below(job), f"podgroup-{job['metadata']['uid']}"
    if not is_its:
        meta["ownerReferences"][0]["uid"] = sandbox.get(NAMESPACE, "", "vision")["metadata"]["uid"]
    sandbox.create(POD_GROUP, {"metadata": {"name": "mine", **meta}, "spec": {"minMember": 1}})

    queueing()

    eventually(lambda: released(sandbox) or ours in stored(sandbox, POD_GROUP))
    assert bool(released(sandbox)) == is_early


def test_a_job_names_its_own_group_only_if_all_its_pods_do():
    named = replicated("a", 1, template=template() | {"metadata": {"annotations": {names.GROUP_NAME: "mine"}}})

    assert names_own_group(read_as(job_set("j", named, suspend=True)), USUAL_SCOPE)
    assert not names_own_group(read_as(job_set("j", named, replicated("b", 1), suspend=True)), USUAL_SCOPE)
