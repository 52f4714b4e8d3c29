"""Random nodes, volumes and pods go to the real kube-scheduler one by one, and the engine is asked about each first."""

import json
import random

import pytest

from scheduler.engine.schedule import schedule
from scheduler.engine.settle import state_of
from scheduler.manifests import kinds
from scheduler.manifests.codec import decode
from scheduler.state import cluster as engine_state
from tests.support.apiserver import ApiServer
from tests.support.builders import GPU, NOW, config, flatten, node, pod
from tests.support.kube_scheduler import kube_scheduler, peers_verdict
from tests.support.random_clusters import APPS, REQUIRED, ZONES, random_relations
from tests.support.storage import attach_limit, claim, mounts, volume
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

NODES, PODS = 6, 45
ZONE = "topology.kubernetes.io/zone"
RULES_ALONE = config("allocate, backfill", ["predicates"])
MADE = (kinds.POD, kinds.PERSISTENT_VOLUME_CLAIM, kinds.PERSISTENT_VOLUME, kinds.CSI_NODE, kinds.NODE)


@pytest.fixture(scope="module")
def server():
    with ApiServer() as server, kube_scheduler(server):
        yield server


def random_estate(draw, prefix):
    hosts = [f"{prefix}-n{i}" for i in range(NODES)]
    for host in hosts:
        zone = draw.choice([*ZONES, *ZONES, None])
        labels = {"rank": str(draw.randint(1, 9))} | ({"zone": zone, ZONE: zone} if zone else {})
        taints = [{"key": "team", "value": "ml", "effect": draw.choice(["NoSchedule", "PreferNoSchedule"])}]
        size = {"gpus": draw.choice([0, 4, 8]), "cpu": draw.choice([8, 16]), "pods": draw.choice([4, 110])}
        yield node(
            host, **size, labels=labels, taints=taints * (draw.random() < 0.3), unschedulable=draw.random() < 0.1
        )
        yield attach_limit(host, "disk.example.com", draw.randint(1, 2))
    for i in range(6):
        name, modes = f"{prefix}-v{i}", [draw.choice(["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOncePod"])]
        where = draw.choice([{}, {"on": draw.choice(hosts)}, {"labels": {ZONE: draw.choice(ZONES)}}])
        yield volume(name, csi={"driver": "disk.example.com", "volumeHandle": name}, accessModes=modes, **where)
        yield claim(name, bound_to=name, modes=modes)


def random_pod(draw, prefix, number):
    gpus = draw.choice([0, 0, 1, 4])
    requests = {"cpu": draw.choice(["0", "100m", "1", "3"]), GPU: gpus}
    container = {"resources": {"requests": requests, "limits": {GPU: gpus}}}
    spec = random_relations(draw) if draw.random() < 0.5 else {}
    if draw.random() < 0.15:
        port = {"containerPort": 80, "hostPort": 80, "protocol": draw.choice(["TCP", "UDP"])}
        container["ports"] = [port | draw.choice([{}, {"hostIP": "127.0.0.2"}])]
    if draw.random() < 0.2:
        first = {"name": "first", "image": "busybox", "resources": {"requests": {"cpu": draw.choice([1, 6])}}}
        spec["initContainers"] = [first | draw.choice([{}, {"restartPolicy": "Always"}])]
    if draw.random() < 0.2:
        rule = {"key": "rank", "operator": draw.choice(["Gt", "Lt", "NotIn"]), "values": [str(draw.randint(2, 8))]}
        spec.setdefault("affinity", {})["nodeAffinity"] = {
            REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
        }
    if draw.random() < 0.25:
        spec["volumes"] = mounts(f"{prefix}-v{draw.randrange(7)}")
    spec["nodeSelector"] = draw.choice([{}, {}, {}, {"zone": draw.choice(ZONES)}])
    spec["tolerations"] = draw.choice([[], [], [{"key": "team", "value": "ml"}], [{"operator": "Exists"}]])
    made = pod(f"{prefix}-p{number}", labels={"app": draw.choice(APPS)}, container=container, **spec)
    made["metadata"] = {key: made["metadata"][key] for key in ("name", "namespace", "labels")}
    return made | {"spec": made["spec"] | {"schedulerName": "default-scheduler", "terminationGracePeriodSeconds": 0}}


def engine_places(objects, candidate, only_on=None):
    """Whether the engine finds the pod a node. With `only_on`, every other node is made not ready."""
    documents = [(kinds.POD, candidate | {"spec": candidate["spec"] | {"schedulerName": "volcano"}}), *objects]
    for i, (kind, document) in enumerate(documents):
        if kind is kinds.NODE and only_on not in (None, document["metadata"]["name"]):
            documents[i] = kind, document | {"status": document["status"] | {"conditions": [{"type": "Ready"}]}}
    state = state_of(decode(kind, json.dumps(document).encode()) for kind, document in documents)
    return bool(schedule(state, RULES_ALONE, NOW).bindings)


@pytest.mark.parametrize("seed", range(6))
def test_both_find_the_same_pods_placeable(server, seed):
    cluster, draw, prefix = server.cluster, random.Random(seed), f"s{seed}"
    for kind in MADE:
        for item in map(json.loads, map(bytes, cluster.list(kind).items)):
            cluster.delete(kind, item["metadata"].get("namespace", ""), item["metadata"]["name"])
    for document in flatten(random_estate(draw, prefix)):
        cluster.create(kinds.find_kind(document["apiVersion"], document["kind"]), document)
    served = [kind for kind in engine_state.KINDS if not kind.derived]
    objects = [(kind, json.loads(bytes(item))) for kind in served for item in cluster.list(kind).items]
    # The peer's watches have no order among them, so give them a pod that needs the last object of each.
    probe = random_pod(draw, prefix, "robe")
    probe["spec"] = {"containers": [{"name": "c", "image": "x"}], "tolerations": [{"operator": "Exists"}]}
    probe["spec"] |= {"volumes": mounts(f"{prefix}-v5"), "terminationGracePeriodSeconds": 0}
    cluster.create(kinds.POD, probe)
    bound = eventually(
        lambda: (found := peers_verdict(cluster, f"{prefix}-probe")) and found["spec"].get("nodeName") and found, 30
    )
    objects.append((kinds.POD, bound))

    verdicts = []
    for number in range(PODS):
        candidate = cluster.create(kinds.POD, random_pod(draw, prefix, number))
        stored = eventually(lambda name=candidate["metadata"]["name"]: peers_verdict(cluster, name))
        chosen = stored["spec"].get("nodeName")

        assert engine_places(objects, candidate, only_on=chosen) == bool(chosen), (candidate["spec"], stored["status"])

        verdicts.append(bool(chosen))
        if chosen:
            objects.append((kinds.POD, stored))
        else:
            cluster.delete(kinds.POD, "default", stored["metadata"]["name"])
    assert 5 <= sum(verdicts) <= PODS - 5
