"""Node locks and the device config, on the sandbox."""

import json
from datetime import datetime
from queue import SimpleQueue

import pytest

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import NotFound, Unavailable
from controlplane.cluster.timestamps import timestamp
from controlplane.offline.manifest_files import read_manifests
from controlplane.runtime.binding.binder import Binder
from controlplane.runtime.binding.node_locks import NodeLocks
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.configs.device_config import DeviceConfigFollower
from controlplane.runtime.worker import Runtime
from controlplane.sandbox.kubelet import SandboxKubelet
from scheduler.engine.config import default_config
from scheduler.engine.schedule import schedule
from scheduler.manifests.kinds import CONFIG_MAP, DEVICE_CONFIG, NODE, POD
from scheduler.plan.plan import Binding
from scheduler.plugins.deviceshare.shares import ASCEND_LOCK, NodeLock
from tests.support.builders import NOW, cluster, config, pod
from tests.support.devices import LEDGER, asking, deviceshare, gpu_node, mig_card, mig_settings, sharing, vgpu
from tests.support.explained import create
from tests.support.waiting import eventually

ADDRESS = "kube-system", "volcano-vgpu-device-config"


def binding(name):
    return Binding("default", name, name, "n", "default/j", (NodeLock("hamivgpu"),))


def stored_binding(cluster, name):
    create(cluster, pod(name))
    return binding(name)._replace(uid=cluster.get(POD, "default", name)["metadata"]["uid"])


def lock(cluster):
    return cluster.get(NODE, "", "n")["metadata"]["annotations"].get("hamivgpu")


def set_lock(cluster, value):
    cluster.patch(NODE, "", "n", {"metadata": {"annotations": {"hamivgpu": value}}})


def config_map(text):
    metadata = {"namespace": ADDRESS[0], "name": ADDRESS[1]}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"device-config.yaml": text}}


def test_a_node_takes_one_bind_until_the_device_plugin_unlocks_it(sandbox):
    create(sandbox, gpu_node("n"))
    locks, first, second = NodeLocks(sandbox, lambda: NOW), stored_binding(sandbox, "a"), binding("b")

    assert (locks.wait_for(first), locks.wait_for(second) > 0) == (0, True)
    assert datetime.fromisoformat(lock(sandbox)).timestamp() == NOW
    locks.done(first, bound=True)
    assert locks.wait_for(second)

    set_lock(sandbox, None)
    assert not locks.wait_for(second)


@pytest.mark.parametrize(
    ("value", "waits"),
    [(timestamp(NOW - 301), 0), (timestamp(NOW - 200) + ",ns,pod", 101), ("junk", 301), (timestamp(NOW + 9999), 301)],
)
def test_a_lock_is_taken_over_after_five_minutes(sandbox, value, waits):
    create(sandbox, gpu_node("n"))
    set_lock(sandbox, value)
    moments = [NOW + each for each in (0, 100, 101, 300, 301)]
    locks, own = NodeLocks(sandbox, iter(moments).__next__), binding("a")

    assert next(moment for moment in moments if not locks.wait_for(own)) == NOW + waits


@pytest.mark.parametrize("kubelet", ["v1.34.3", ""])
def test_by_default_a_node_with_a_kubelet_is_locked_until_its_pod_has_gone(sandbox, kubelet):
    create(sandbox, gpu_node("n"))
    sandbox.patch(NODE, "", "n", {"status": {"nodeInfo": {"kubeletVersion": kubelet}}}, status=True)
    (planned,) = schedule(cluster(gpu_node("n"), asking("j", vgpu(5))), default_config(), NOW).bindings
    locks = NodeLocks(sandbox, lambda: NOW)
    first, second = (stored_binding(sandbox, name)._replace(grants=planned.grants) for name in "ab")

    assert not locks.wait_for(first)
    locks.done(first, bound=True)
    assert bool(lock(sandbox)) == bool(locks.wait_for(second)) == bool(kubelet)

    sandbox.delete(POD, "default", "a")
    create(sandbox, pod("a"))
    assert not locks.wait_for(second)


def test_a_lock_whose_answer_was_lost_is_known_as_its_own(sandbox, monkeypatch):
    create(sandbox, gpu_node("n"))
    locks, own, patch = NodeLocks(sandbox), binding("a"), sandbox.patch

    def lose_answer(*given):
        patch(*given)
        raise Unavailable(0, "no answer")

    monkeypatch.setattr(sandbox, "patch", lose_answer)
    with pytest.raises(Unavailable):
        locks.wait_for(own)

    assert not locks.wait_for(own)


def test_a_failed_bind_unlocks_the_node(sandbox):
    create(sandbox, gpu_node("n"))
    errors = SimpleQueue()
    binder = Binder(sandbox, lambda _, error: errors.put(error))
    binder.start()

    binder.submit([binding("gone"), binding("gone-too")])

    assert [type(errors.get(timeout=10)) for _ in range(2)] == [NotFound] * 2
    binder.stop(grace=1)
    assert lock(sandbox) is None


def test_a_gang_gets_mig_instances_one_pod_at_a_time(sandbox, tmp_path):
    plugins = [{"name": "gang"}, deviceshare(NodeLockEnable=True)]
    (path := tmp_path / "conf").write_text(
        json.dumps({"actions": "enqueue, allocate", "tiers": [{"plugins": plugins}]})
    )
    create(
        sandbox, config_map(json.dumps(mig_settings())), gpu_node("n", mig_card("a")), asking("j", vgpu(5), replicas=3)
    )
    runtime, kubelet = Runtime(sandbox, identity="a", config_file=ConfigFile(path)), SandboxKubelet(sandbox)

    def ledgers():
        pods = (sandbox.get(POD, "default", f"j-{i}") for i in range(3))
        return sorted(pod["metadata"]["annotations"][LEDGER] for pod in pods if pod["spec"].get("nodeName"))

    try:
        runtime.start()
        eventually(lambda: ledgers() and runtime.caught_up)
        assert len(ledgers()) == 1
        kubelet.start()
        eventually(lambda: len(ledgers()) == 3 and not lock(sandbox))
    finally:
        runtime.stop()
        kubelet.stop()
    assert ledgers() == [f"a[small-{i}],NVIDIA,5,0:" for i in range(3)]


def test_the_device_config_is_followed_and_a_bad_edit_keeps_the_last_good_one(sandbox):
    cache = Cache(sandbox)
    follower, store = DeviceConfigFollower(sandbox, cache, sharing), cache.store(DEVICE_CONFIG)
    create(sandbox, config_map("nvidia: [oops"))

    def after(text):
        sandbox.patch(CONFIG_MAP, *ADDRESS, {"data": {"device-config.yaml": text}})
        follower.look()
        return store.all()[0]

    assert "volcano-vgpu-device-config cannot be read (line " in after("nvidia: [oops").problem
    assert follower.problem.endswith("Pods that ask for shared devices wait.")
    assert (after("nvidia: {gpuMemoryFactor: 4}").nvidia.gpu_memory_factor, follower.problem) == (4, "")
    assert after("nvidia: {gpuMemoryFactor: -1}").nvidia.gpu_memory_factor == 4
    assert "nvidia.gpuMemoryFactor: expected a whole number of at least 0). The last good one stays" in follower.problem
    sandbox.delete(CONFIG_MAP, *ADDRESS)
    follower.look()
    assert store.all()[0].nvidia.gpu_memory_factor == 1


def test_nothing_is_read_without_the_plugin(sandbox):
    create(sandbox, config_map("nvidia: [oops"))
    follower = DeviceConfigFollower(sandbox, cache := Cache(sandbox), config)

    follower.look()

    assert (cache.store(DEVICE_CONFIG).all(), follower.problem) == ([], "")


def test_a_simulation_reads_the_config_map_among_its_files(tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(config_map("nvidia: {gpuMemoryFactor: 4}")))

    ((found, _),) = read_manifests([path]).objects.values()

    assert found.nvidia.gpu_memory_factor == 4


@pytest.mark.parametrize("ends", ["gone", "started"])
def test_an_ascend_lock_names_its_pod_and_lasts_while_that_is_pending(sandbox, ends):
    create(sandbox, gpu_node("n"))
    locks = NodeLocks(sandbox, lambda: NOW)
    first, second = (stored_binding(sandbox, name)._replace(grants=(NodeLock(ASCEND_LOCK),)) for name in "ab")

    assert not locks.wait_for(first)
    assert sandbox.get(NODE, "", "n")["metadata"]["annotations"][ASCEND_LOCK] == f"{timestamp(NOW)},default,a"
    locks.done(first, bound=True)
    assert locks.wait_for(second)

    if ends == "gone":
        sandbox.delete(POD, "default", "a")
    else:
        sandbox.patch(POD, "default", "a", {"status": {"phase": "Running"}}, status=True)
    assert not locks.wait_for(second)
