"""What the whole runtime, on the sandbox, writes into a tenant's namespace."""

import pytest

from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.reporting import reporter
from controlplane.runtime.worker import Runtime
from scheduler.manifests import kinds
from scheduler.manifests.names import GPU, TENANT
from tests.support.builders import volcano_job
from tests.support.queueing import held_job, quota_tree
from tests.support.waiting import await_watch, eventually
from tests.support.workloads import add_gang, add_node, node_of

WRITTEN = (kinds.POD_GROUP, kinds.POD, kinds.JOB, kinds.EVENT, kinds.QUEUE_UNIT, kinds.NAMESPACE_QUEUE)


@pytest.fixture(autouse=True)
def runtime(sandbox, monkeypatch):
    monkeypatch.setattr(reporter, "SETTLE_S", 0.05)
    add_node(sandbox, "n1", gpus=8, labels={"team": "speech"})
    for name in ("vision", "speech"):
        sandbox.create(kinds.NAMESPACE, {"metadata": {"name": f"{name}-ns"}})
    runtime = Runtime(sandbox, identity="a", config_file=ConfigFile(None))
    runtime.start()
    yield runtime
    runtime.stop()


def add_tenant(cluster, name, **spec):
    metadata = {"name": f"{name}-gpus", "labels": {TENANT: name}}
    cluster.create(kinds.QUEUE, {"metadata": metadata, "spec": {"allowedNamespaces": [f"{name}-ns"], **spec}})
    eventually(lambda: cluster.get(kinds.QUEUE, "", metadata["name"]).get("status", {}).get("state") == "Open")


def keep_for_speech(cache):
    taint = {"key": "team", "value": "speech", "effect": "NoSchedule"}
    cache.cluster.patch(kinds.NODE, "", "n1", {"spec": {"taints": [taint]}})
    await_watch(cache, kinds.NODE)


def written(cluster, *of, namespace="vision-ns"):
    return " ".join(bytes(raw).decode() for kind in of or WRITTEN for raw in cluster.list(kind, namespace).items)


def await_in(cluster, words, *of, namespace="vision-ns"):
    eventually(lambda: all(words in written(cluster, kind, namespace=namespace) for kind in of))


def test_another_tenants_taint_is_named_only_outside_tenants(sandbox, runtime):
    for name in ("vision", "speech"):
        add_tenant(sandbox, name)
    keep_for_speech(runtime.cache)
    job = volcano_job("train", gpus=1)
    sandbox.create(kinds.JOB, job | {"metadata": {"name": "train", "namespace": "vision-ns"}})
    for namespace in ("vision-ns", "default"):
        add_gang(sandbox, "gang", namespace=namespace)

    await_in(sandbox, "untolerated taint (in use)", kinds.POD_GROUP, kinds.POD, kinds.JOB, kinds.EVENT)
    await_in(sandbox, "taint team=speech:NoSchedule", kinds.POD_GROUP, kinds.POD, kinds.EVENT, namespace="default")
    assert "speech" not in written(sandbox)


def test_a_condition_is_rewritten_when_its_name_becomes_a_tenants(sandbox, runtime):
    add_tenant(sandbox, "vision")
    keep_for_speech(runtime.cache)
    add_gang(sandbox, "gang", namespace="vision-ns")
    await_in(sandbox, "team=speech", kinds.POD_GROUP, kinds.POD)

    add_tenant(sandbox, "speech")

    await_in(sandbox, "untolerated taint (in use)", kinds.POD_GROUP, kinds.POD)
    assert "speech" not in written(sandbox, kinds.POD_GROUP, kinds.POD)


def test_another_tenants_queue_above_is_not_named(sandbox):
    add_tenant(sandbox, "speech", capability={GPU: "2"})
    add_tenant(sandbox, "vision", parent="speech-gpus")
    add_gang(sandbox, "gang", gpus=4, namespace="vision-ns", minResources={GPU: "4"})
    spec = {"parent": "cluster/vision-gpus", "capability": {GPU: "4"}}
    sandbox.create(kinds.NAMESPACE_QUEUE, {"metadata": {"name": "team", "namespace": "vision-ns"}, "spec": spec})

    await_in(sandbox, "Insufficient quota in queue (in use)", kinds.POD_GROUP, kinds.EVENT)
    await_in(sandbox, "Ready", kinds.NAMESPACE_QUEUE)
    assert "speech" not in written(sandbox)


def test_a_victim_is_not_told_whose_job_took_its_room(sandbox):
    add_tenant(sandbox, "vision")
    add_tenant(sandbox, "speech", deserved={GPU: "8"})
    add_gang(sandbox, "gang", gpus=8, namespace="vision-ns")
    eventually(lambda: node_of(sandbox, "gang-0", "vision-ns"))

    add_gang(sandbox, "dictation", gpus=8, namespace="speech-ns")

    await_in(sandbox, "Reclaimed for a job of another queue", kinds.EVENT)
    assert [name for name in ("speech", "dictation") if name in written(sandbox)] == []


def test_a_queue_unit_does_not_name_another_tenants_quota(sandbox):
    add_tenant(sandbox, "vision")
    add_tenant(sandbox, "speech")
    leaf = {"name": "ours", "namespaces": ["vision-ns"]}
    sandbox.create(kinds.ELASTIC_QUOTA_TREE, quota_tree(leaf, name="speech", max={"cpu": 1}))
    sandbox.create(kinds.BATCH_JOB, held_job("train", cpu=2, namespace="vision-ns"))

    await_in(sandbox, "Insufficient quota in queue (in use)", kinds.QUEUE_UNIT)
    assert "speech" not in str(sandbox.get(kinds.QUEUE_UNIT, "vision-ns", "job-train")["status"])
