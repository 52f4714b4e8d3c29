"""The queries and the whole runtime, against a real Prometheus."""

import json
import time

import pytest

from controlplane.cluster.cache import Cache
from controlplane.cluster.listing import objects
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.load.gpus import IdleHolder, read_gpus
from controlplane.runtime.load.idle import IdleWatch
from controlplane.runtime.load.sources import read_nodes
from controlplane.runtime.worker import Runtime
from scheduler.manifests.kinds import EVENT, NAMESPACE_QUEUE, POD, POD_GROUP, QUEUE
from scheduler.manifests.names import GROUP_NAME, IDLE_TIMEOUT
from tests.support.builders import config, pod, typed
from tests.support.load import prometheus
from tests.support.tools import free_port
from tests.support.waiting import eventually
from tests.support.workloads import add_gang, add_node, node_of, pod_spec

pytestmark = pytest.mark.real


def node_series(instance, cpu, memory, silent_for=0):
    def scraped(value_at):
        return lambda age: value_at(age) if age >= silent_for else None

    idle = scraped(lambda age: (3600 - age) * (1 - cpu / 100))
    return {
        **{f'node_cpu_seconds_total{{instance="{instance}",cpu="{i}",mode="idle"}}': idle for i in range(2)},
        f'node_cpu_seconds_total{{instance="{instance}",cpu="0",mode="user"}}': scraped(lambda age: 3600 - age),
        f'node_memory_MemAvailable_bytes{{instance="{instance}"}}': scraped(lambda age: 100 - memory),
        f'node_memory_MemTotal_bytes{{instance="{instance}"}}': scraped(lambda age: 100),
    }


def gpu(uuid, value_at, holder=None, **labels):
    labels = {"Hostname": "hot", "namespace": "default", "pod": "exporter"} | labels
    labels |= {"exported_namespace": "default", "exported_pod": holder} if holder else {}
    text = ",".join(f'{name}="{value}"' for name, value in labels.items())
    return {f'DCGM_FI_DEV_GPU_UTIL{{UUID="{uuid}",{text}}}': value_at}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    series = node_series("hot", 90, 40) | node_series("mild:9100", 20, 30) | node_series("gone", 99, 99, silent_for=330)
    series |= gpu("busy", lambda age: 80, "trainer") | gpu("paused", lambda age: 100 * (age == 1200), "trainer")
    series |= gpu("idle0", lambda age: 0, "notebook") | gpu("idle1", lambda age: 2, "notebook")
    series |= gpu("honoured", lambda age: 0, pod="shell", Hostname="exporter-x1") | gpu("free", lambda age: 0)
    series |= gpu("renamed", lambda age: 0, Hostname="", hostname="hot")
    series |= gpu("taken", lambda age: 0 if age < 900 else None, "newcomer")
    series |= gpu("taken", lambda age: 0 if age >= 900 else None, "leaver")
    with prometheus(tmp_path_factory.mktemp("prometheus"), series, time.time()) as found:
        yield found


def test_node_load_is_read_for_nodes_that_are_still_scraped(address):
    found = read_nodes(config(metrics={"address": address}).metrics, None, 600, time.time())

    assert set(found) == {"hot", "mild"}
    assert (found["hot"].cpu, found["hot"].memory) == pytest.approx((90, 40), abs=1)
    assert (found["mild"].cpu, found["mild"].memory) == pytest.approx((20, 30), abs=1)


def test_a_gpu_is_idle_if_one_pod_has_left_it_unused_for_half_an_hour(address):
    holders = [
        pod(name, on="hot", gpus=1, group="g") for name in ("trainer", "notebook", "shell", "newcomer", "leaver")
    ]
    pods = {each.key: each for each in map(typed, [*holders, pod("exporter", on="hot")])}

    report = read_gpus(config(metrics={"address": address}).metrics, pods.get, time.time())

    assert report.nodes == {"hot": (8, pytest.approx(0.82))}
    assert report.idle == (
        IdleHolder("default", "notebook", "g", "hot", 2),
        IdleHolder("default", "shell", "g", "hot", 1),
    )


@pytest.mark.parametrize(("is_up", "home"), [(True, "mild"), (False, "hot")])
def test_the_runtime_avoids_a_busy_node_and_schedules_without_metrics(address, sandbox, tmp_path, is_up, home):
    metrics = {"type": "prometheus", "address": address if is_up else f"http://127.0.0.1:{free_port()}"}
    document = {"actions": "enqueue, allocate", "tiers": [{"plugins": [{"name": "usage"}]}], "metrics": metrics}
    (tmp_path / "config").write_text(json.dumps(document))
    for name in ("hot", "mild"):
        add_node(sandbox, name, gpus=8)
    runtime = Runtime(sandbox, identity="a", config_file=ConfigFile(tmp_path / "config"))
    runtime.start()
    try:
        eventually(lambda: runtime.load and runtime.load.tried.is_set())
        add_gang(sandbox, "job", pods=1, gpus=1)

        assert eventually(lambda: node_of(sandbox, "job-0")) == home
        assert any("Cannot read the nodes' load" in each for each in runtime.problems()) != is_up
        assert "metrics" not in runtime.config_document
    finally:
        runtime.stop()


def test_a_job_is_told_once_all_its_gpus_were_idle_for_its_queues_timeout(address, sandbox):
    add_node(sandbox, "hot", gpus=8)
    sandbox.create(QUEUE, {"metadata": {"name": "lab", "annotations": {IDLE_TIMEOUT: "30m"}}})
    for group, pods in {"idle": ["notebook"], "busy": ["trainer"], "unmeasured": ["shell", "dark"]}.items():
        sandbox.create(POD_GROUP, {"metadata": {"name": group}, "spec": {"queue": "lab"}})
        for name in pods:
            metadata = {"name": name, "annotations": {GROUP_NAME: group}}
            sandbox.create(POD, {"metadata": metadata, "spec": pod_spec(nodeName="hot")})
    cache, source = Cache(sandbox), config(metrics={"address": address}).metrics
    groups, *_ = [cache.store(kind) for kind in (POD_GROUP, POD, QUEUE, NAMESPACE_QUEUE)]
    assert cache.wait_synced(10)
    watch = IdleWatch(sandbox, cache)

    def marked():
        return [each["metadata"]["name"] for each in objects(sandbox, POD_GROUP) if each["metadata"].get("annotations")]

    watch.look(source, time.time())
    assert marked() == []
    watch.look(source, time.time() + 1900)
    assert marked() == ["idle"]
    eventually(lambda: groups.get("default/idle").metadata.annotations)
    watch.look(source, time.time() + 1960)
    assert len(objects(sandbox, EVENT, {"reason": "IdleGpus"})) == 1
    watch.look(config(metrics={"address": f"http://127.0.0.1:{free_port()}"}).metrics, time.time() + 2000)
    assert marked() == []
    cache.stop()
