"""The whole runtime, with the real engine, dies after each write of a drain in turn."""

import threading

import pytest

from controlplane.cluster.port import Unavailable
from controlplane.runtime import leadership, scheduling
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.drains.marks import mark_patch
from controlplane.runtime.worker import Runtime
from controlplane.sandbox.kubelet import SandboxKubelet
from scheduler.manifests.kinds import NODE, POD, POD_GROUP
from scheduler.manifests.names import DRAIN_PREFIX
from scheduler.plan.plan import Mark
from tests.support.scattered import RACKS, add_pod, marked_nodes, scatter
from tests.support.waiting import eventually
from tests.support.workloads import node_of, pod_spec

#: The record, then two each of taints, evictions and binds, then the record again and two lifts.
WRITES = 10


class Mortal:
    """A worker's connection. After `writes` writes of a drain, nothing more that it sends arrives."""

    def __init__(self, cluster, evicted, writes):
        self._cluster, self._evicted, self.left = cluster, evicted, writes
        self._lock = threading.Lock()

    def __getattr__(self, name):
        return getattr(self._cluster, name)

    def patch(self, kind, namespace, name, merge, **options):
        counts = kind is NODE or (kind is POD_GROUP and "annotations" in merge.get("metadata", {}))
        return self._send(counts, lambda: self._cluster.patch(kind, namespace, name, merge, **options))

    def bind(self, namespace, name, *rest):
        self._send(name.startswith("big"), lambda: self._cluster.bind(namespace, name, *rest))

    def evict(self, namespace, name, uid, **why):
        def evict():
            self._evicted.append((name, marked_nodes(self._cluster)))
            self._cluster.evict(namespace, name, uid, **why)
            # As its controller would, so that a second eviction has something to hit.
            eventually(lambda: not self._cluster.list(POD, fields={"metadata.name": name}).items)
            add_pod(self._cluster, name, pod_spec(1))

        self._send(True, evict)

    def _send(self, counts, write):
        with self._lock:
            if not self.left:
                raise Unavailable(0, "killed")
            answer = write()
            self.left -= counts
            return answer


@pytest.fixture
def evicted():
    """Each evicted pod, with the nodes that were marked at the time."""
    return []


@pytest.fixture
def run(sandbox, evicted, monkeypatch):
    monkeypatch.setattr(leadership, "RENEW_S", 0.05)
    monkeypatch.setattr(scheduling, "STOP_GRACE_S", 0)
    monkeypatch.setattr(scheduling, "IDLE_S", 0.02)
    scatter(sandbox)
    (kubelet := SandboxKubelet(sandbox)).start()
    runtimes = []

    def run(*, dies_after=None):
        cluster = Mortal(sandbox, evicted, dies_after or 1000)
        runtimes.append(runtime := Runtime(cluster, identity="a", config_file=ConfigFile(None), roles=["scheduler"]))
        runtime.start()
        if dies_after:
            eventually(lambda: not cluster.left)
            runtime.stop()
        return runtime

    yield run
    for runtime in runtimes:
        runtime.stop()
    kubelet.stop()


def record(cluster):
    annotations = cluster.get(POD_GROUP, "default", "big")["metadata"].get("annotations", {})
    return {key: value for key, value in annotations.items() if key.startswith(DRAIN_PREFIX)}


@pytest.mark.parametrize("writes", range(1, WRITES + 1))
def test_the_next_worker_finishes_the_drain_and_evicts_nobody_twice(sandbox, run, evicted, writes):
    run(dies_after=writes)
    run()

    eventually(lambda: {node_of(sandbox, "big-0"), node_of(sandbox, "big-1")} == set(RACKS["rack-b"]))
    eventually(lambda: not marked_nodes(sandbox) and not record(sandbox))
    eventually(lambda: {node_of(sandbox, "on-b-0"), node_of(sandbox, "on-b-1")} <= set(RACKS["rack-a"]))
    assert sorted(evicted) == [("on-b-0", ["b-0", "b-1"]), ("on-b-1", ["b-0", "b-1"])]


def test_the_record_is_cleared_although_the_taints_were_lifted_first(sandbox, run):
    run(dies_after=7)
    for name in marked_nodes(sandbox):
        sandbox.patch(NODE, "", name, mark_patch(sandbox.get(NODE, "", name), Mark(name, "", "")))
    assert record(sandbox)

    run()

    eventually(lambda: not record(sandbox))


@pytest.mark.parametrize("writes", [2, 4])
def test_a_hero_that_goes_while_no_worker_runs_leaves_no_taint(sandbox, run, evicted, writes):
    run(dies_after=writes)
    assert marked_nodes(sandbox)
    before = list(evicted)
    for kind, name in ((POD, "big-0"), (POD, "big-1"), (POD_GROUP, "big")):
        sandbox.delete(kind, "default", name)

    run()

    eventually(lambda: not marked_nodes(sandbox))
    assert evicted == before


@pytest.mark.parametrize("writes", [1, 2])
def test_a_kill_during_a_timeout_counts_it_once_and_leaves_no_taint(sandbox, run, evicted, writes):
    run(dies_after=3)
    long_ago = {f"{DRAIN_PREFIX}started": "2020-01-01T00:00:00Z"}
    sandbox.patch(POD_GROUP, "default", "big", {"metadata": {"annotations": long_ago}})
    run(dies_after=writes)

    runtime = run()

    eventually(lambda: runtime.caught_up and not marked_nodes(sandbox))
    eventually(lambda: record(sandbox).get(f"{DRAIN_PREFIX}attempts") == "1")
    assert f"{DRAIN_PREFIX}domain" not in record(sandbox) and not evicted


def test_the_janitor_forces_a_session(sandbox, run):
    runtime = run()
    eventually(lambda: runtime.metrics.registry.get_sample_value("hero_drains_completed_total") == 1)
    eventually(lambda: not marked_nodes(sandbox))
    sessions = runtime.health().sessions

    for _ in range(20):
        runtime.sweep_drains()

    assert runtime.health().sessions >= sessions + 20
    assert runtime.metrics.registry.get_sample_value("hero_drains_active") == 0
