"""The test admits PodGroups in the engine's stead, and makes the pods."""

import pytest

from scheduler.manifests import names
from scheduler.manifests.kinds import BATCH_JOB, ELASTIC_QUOTA, EVENT, NAMESPACE, POD, POD_GROUP, QUEUE, QUEUE_UNIT
from tests.support.builders import GPU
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

    eventually(lambda: list(team.groups()) == ["later"])
    assert released(sandbox) == []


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
