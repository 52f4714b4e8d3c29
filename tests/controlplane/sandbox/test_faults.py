"""Nodes that die, or reject pods, on the word of an annotation."""

import time

import pytest

from controlplane.cluster.cache import Cache
from controlplane.sandbox import DEAD, FAULT, REJECTING, RUNTIME, UNREACHABLE, SandboxKubelet, SandboxNodeController
from scheduler.manifests.codec import read
from scheduler.manifests.health import nodes_fault, unreachable_since
from scheduler.manifests.kinds import NODE, POD
from tests.support.waiting import eventually
from tests.support.workloads import add_node, pod_spec


@pytest.fixture(autouse=True)
def stand_ins(sandbox):
    add_node(sandbox, "n")
    cache = Cache(sandbox)
    parts = SandboxKubelet(sandbox), SandboxNodeController(sandbox, cache)
    for each in parts:
        each.start()
    yield
    for each in (*parts, cache):
        each.stop()


def set_fault(cluster, fault):
    cluster.patch(NODE, "", "n", {"metadata": {"annotations": {FAULT: fault}}})


def node(cluster):
    return read(NODE, cluster.get(NODE, "", "n"))


def pod(cluster, name):
    return read(POD, cluster.get(POD, "default", name))


def run(cluster, name, phase="Running", annotations=None, **spec):
    metadata = {"name": name, "annotations": annotations}
    cluster.create(POD, {"metadata": metadata, "spec": pod_spec(nodeName="n", **spec)})
    eventually(lambda: pod(cluster, name).status.phase == phase)


def test_a_dead_node_keeps_its_evicted_pods_until_it_is_revived(sandbox):
    sandbox.patch(NODE, "", "n", {"spec": {"taints": [{"key": "mine", "effect": "NoSchedule"}]}})
    run(sandbox, "brief", tolerations=[{"key": UNREACHABLE, "operator": "Exists", "tolerationSeconds": 2}])
    run(sandbox, "lasting", tolerations=[{"operator": "Exists"}])
    run(sandbox, "usual", annotations={RUNTIME: "1s"})

    set_fault(sandbox, DEAD)

    eventually(lambda: pod(sandbox, "brief").metadata.deletion_timestamp)
    assert time.time() >= unreachable_since(node(sandbox)) + 2
    assert [each.key for each in node(sandbox).spec.taints] == ["mine", UNREACHABLE, UNREACHABLE]
    time.sleep(0.3)
    assert [pod(sandbox, name).status.phase for name in ("brief", "lasting", "usual")] == ["Running"] * 3
    assert not any(pod(sandbox, name).metadata.deletion_timestamp for name in ("lasting", "usual"))

    set_fault(sandbox, None)

    eventually(lambda: node(sandbox).ready and len(sandbox.list(POD).items) == 2)
    eventually(lambda: pod(sandbox, "usual").status.phase == "Succeeded")
    assert [each.key for each in node(sandbox).spec.taints] == ["mine"]


def test_a_rejecting_node_fails_only_new_pods(sandbox):
    run(sandbox, "before")
    set_fault(sandbox, REJECTING)
    run(sandbox, "during", "Failed")
    set_fault(sandbox, None)
    run(sandbox, "after")

    assert "no healthy devices" in nodes_fault(pod(sandbox, "during"))
    assert pod(sandbox, "before").status.phase == "Running"
