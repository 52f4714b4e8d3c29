"""Kubernetes' own controllers declare a node dead and evict its pod. The test only plays the kubelets."""

import json
from contextlib import ExitStack, suppress

import pytest

from controlplane.cluster.port import Conflict, NotFound
from controlplane.cluster.timestamps import timestamp
from controlplane.controllers.health import lost_pods
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.worker import Runtime
from controlplane.sandbox import UNREACHABLE
from scheduler.manifests.kinds import EVENT, JOB, NODE, POD
from tests.support.apiserver import ApiServer
from tests.support.waiting import eventually
from tests.support.workloads import add_node, pod_spec

pytestmark = pytest.mark.real


def listed(cluster, kind):
    return [json.loads(bytes(raw)) for raw in cluster.list(kind).items]


def play_kubelets(cluster, alive):
    """Returns the nodes of the running pods, by uid."""
    for name in alive:
        ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": timestamp()}
        cluster.patch(NODE, "", name, {"status": {"conditions": [ready]}}, status=True)
    running = {}
    for pod in listed(cluster, POD):
        meta, node = pod["metadata"], pod["spec"].get("nodeName")
        with suppress(NotFound, Conflict):
            if node in alive and "deletionTimestamp" in meta:
                cluster.delete(POD, "default", meta["name"], uid=meta["uid"], at_once=True)
            elif node in alive and pod["status"]["phase"] == "Pending":
                merge = {"metadata": {"uid": meta["uid"]}, "status": {"phase": "Running", "startTime": timestamp()}}
                cluster.patch(POD, "default", meta["name"], merge, status=True)
            elif pod["status"]["phase"] == "Running":
                running[meta["uid"]] = node
    return running


def test_a_gang_runs_again_elsewhere_once_kubernetes_declares_its_node_dead(monkeypatch):
    monkeypatch.setattr(lost_pods, "UNREACHABLE_S", 3.0)
    with ExitStack() as stack:
        api = stack.enter_context(ApiServer())
        cluster, alive = api.cluster, {"n-0", "n-1", "n-2"}
        for name in alive:
            add_node(cluster, name)
        api.start_controllers(
            "node-lifecycle-controller,taint-eviction-controller",
            node_monitor_period="500ms",
            node_monitor_grace_period="6s",
            node_eviction_rate=10,
        )
        runtime = Runtime(cluster, identity="a", config_file=ConfigFile(None))
        runtime.start()
        stack.callback(runtime.stop)
        toleration = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1}
        template = pod_spec(8, restartPolicy="Never", terminationGracePeriodSeconds=1, tolerations=[toleration])
        spec = {
            "queue": "default",
            "minAvailable": 2,
            "policies": [{"event": "PodEvicted", "action": "RestartJob"}],
            "tasks": [{"name": "worker", "replicas": 2, "template": {"spec": template}}],
        }
        cluster.create(JOB, {"metadata": {"namespace": "default", "name": "ring"}, "spec": spec})

        def gang_other_than(old):
            running = play_kubelets(cluster, alive)
            return len(running) == 2 and running.keys().isdisjoint(old) and running

        first = eventually(lambda: gang_other_than(()), timeout=40)
        dead = min(first.values())
        alive.remove(dead)

        second = eventually(lambda: gang_other_than(first), timeout=60)

        assert set(second.values()) == alive
        node = cluster.get(NODE, "", dead)
        assert (UNREACHABLE, "NoExecute") in {(each["key"], each["effect"]) for each in node["spec"]["taints"]}
        assert {each["reason"] for each in node["status"]["conditions"] if each["type"] == "Ready"} == {
            "NodeStatusUnknown"
        }
        eventually(lambda: {"TaintManagerEviction", "PodLost"} <= {each["reason"] for each in listed(cluster, EVENT)})
        assert cluster.get(JOB, "default", "ring")["status"]["retryCount"] == 1
