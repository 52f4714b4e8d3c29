"""Random devices and claims go to the real kube-scheduler one by one, and the engine is asked about each first."""

import json
import random
import time

import pytest

from controlplane.runtime.binding.device_claims import ClaimReserver, free_claim
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import state_of
from scheduler.manifests import kinds
from scheduler.manifests.codec import read
from scheduler.plugins.dra.book import ClaimBook
from tests.support.apiserver import ApiServer
from tests.support.builders import NOW, config, flatten, node
from tests.support.device_claims import (
    DRIVER,
    claim,
    claim_grants,
    device,
    device_class,
    devices_on,
    random_devices,
    random_wish,
    using,
)
from tests.support.kube_scheduler import kube_scheduler, peers_verdict
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

PODS = 25
RULES_ALONE = config("allocate, backfill", ["predicates"])
READ = (kinds.NODE, kinds.POD, *ClaimBook.KINDS)


@pytest.fixture(scope="module")
def cluster():
    """Consumable capacity is not compared: with that alpha gate on, kube-scheduler 1.34.3 panics on such claims."""
    gates = "DRAConsumableCapacity=true,DRADeviceTaints=true"
    # With device taints on, the peer does not start until it has listed DeviceTaintRules.
    api = ApiServer(feature_gates=gates, runtime_config="resource.k8s.io/v1alpha3=true")
    with api as server, kube_scheduler(server, "--feature-gates=DRADeviceTaints=true"):
        yield server.cluster


def create(cluster, *documents):
    return [cluster.create(kinds.find_kind(each["apiVersion"], each["kind"]), each) for each in flatten(documents)]


def random_estate(draw, prefix):
    """Each seed has a class and nodes of its own, so that earlier ones do not matter."""
    yield device_class(prefix, f'device.attributes["{DRIVER}"].estate == "{prefix}"')
    slices = []
    for i in range(4):
        yield node(f"{prefix}-n{i}", labels={"estate": prefix, "rack": f"{prefix}-{i % 2}"})
        slices.append(devices_on(f"{prefix}-n{i}", list(random_devices(draw, draw.randint(2, 5), shares=False))))
    rack = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": [f"{prefix}-0"]}]}]}
    slices.append(
        devices_on(None, list(random_devices(draw, 2, shares=False)), pool=f"{prefix}-rack", nodeSelector=rack)
    )
    for each in slices:
        for one in each["spec"]["devices"]:
            one["attributes"]["estate"] = {"string": prefix}
    yield slices


def pod_using(name, prefix, claims):
    spec = {"containers": [{"name": "c", "image": "x"}], "nodeSelector": {"estate": prefix}, **using(*claims)}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec}


def engine_binds(objects, candidate, only_on=None):
    spec = candidate["spec"] | {"schedulerName": "volcano"}
    spec["nodeSelector"] = spec["nodeSelector"] | ({"kubernetes.io/hostname": only_on} if only_on else {})
    state = state_of([*objects, read(kinds.POD, candidate | {"spec": spec})])
    return schedule(state, RULES_ALONE, NOW).bindings


@pytest.mark.parametrize("seed", range(4))
def test_both_find_the_same_pods_placeable(cluster, seed):
    draw, prefix = random.Random(seed), f"s{seed}"
    create(cluster, list(random_estate(draw, prefix)))
    # The peer's watches have no order among them, so give it a pod that needs the last object of each.
    names = [f"{prefix}-c{i}" for i in range(PODS)]
    for name in names:
        requests, more = random_wish(draw, shares=False)
        for entry in flatten(requests):
            entry["deviceClassName"] = prefix
        create(cluster, claim(name, *requests, **more))
    last = devices_on(f"{prefix}-n3", [device("probe", estate="none")], pool=f"{prefix}-probe")
    wish = {"deviceClassName": f"{prefix}-probe"}
    create(cluster, last, device_class(f"{prefix}-probe", f'device.attributes["{DRIVER}"].estate == "none"'))
    create(cluster, claim(f"{prefix}-probe", wish), pod_using(f"{prefix}-probe", prefix, [f"{prefix}-probe"]))
    eventually(lambda: cluster.get(kinds.POD, "default", f"{prefix}-probe")["spec"].get("nodeName"), 60)

    placed = []
    for name in names:
        objects = [read(kind, json.loads(bytes(item))) for kind in READ for item in cluster.list(kind).items]
        shared = [draw.choice(placed)] if placed and draw.random() < 0.2 else []
        (candidate,) = create(cluster, pod_using(name, prefix, [name, *shared]))
        stored = eventually(lambda name=name: peers_verdict(cluster, name))
        chosen = stored["spec"].get("nodeName")

        bindings = engine_binds(objects, candidate, only_on=chosen)
        if bindings and not chosen:
            # The peer may have judged before its own caches had the last allocation, so it is asked once more.
            cluster.delete(kinds.POD, "default", name)
            time.sleep(2)
            create(cluster, pod_using(name, prefix, [name, *shared]))
            stored = eventually(lambda name=name: peers_verdict(cluster, name))
            chosen = stored["spec"].get("nodeName")
            bindings = engine_binds(objects, candidate, only_on=chosen)

        assert bool(bindings) == bool(chosen), (cluster.get(kinds.RESOURCE_CLAIM, "default", name), stored["status"])
        if chosen:
            placed.append(name)
        else:
            cluster.delete(kinds.POD, "default", name)
    assert 4 <= len(placed) <= PODS - 4


def test_the_api_server_takes_what_the_engine_allocates_and_frees(cluster):
    opaque = {"opaque": {"driver": DRIVER, "parameters": {"sharing": "on"}}}
    card = device("g", memory="1500m", policy={}, estate="own")
    request = {"deviceClassName": "own", "capacity": {"requests": {"memory": "500m"}}}
    objects = node("own", labels={"estate": "own"}), devices_on("own", [card]), claim("own", [request], config=[opaque])
    made = create(cluster, objects, device_class("own", config=[opaque]))
    candidate = pod_using("own", "own", ["own"])
    candidate["metadata"]["uid"] = "some-uid"
    (binding,) = engine_binds([read(kinds.find_kind(e["apiVersion"], e["kind"]), e) for e in made], candidate)

    assert ClaimReserver(cluster, *claim_grants(binding)).advance()

    stored = cluster.get(kinds.RESOURCE_CLAIM, "default", "own")
    devices = stored["status"]["allocation"]["devices"]
    assert devices["results"][0]["consumedCapacity"] == {"memory": "500m"}
    assert [each["source"] for each in devices["config"]] == ["FromClass", "FromClaim"]
    free_claim(cluster, "default/own", stored["metadata"]["resourceVersion"])
    assert not cluster.get(kinds.RESOURCE_CLAIM, "default", "own")["status"]
