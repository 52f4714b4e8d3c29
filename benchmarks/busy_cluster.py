"""A full cluster of 8-GPU nodes in racks, with 100 queues, and jobs that wait for every kind of reason."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime

from scheduler.engine.config import default_config
from scheduler.engine.settle import settle, state_of
from scheduler.manifests import kinds, names
from scheduler.manifests.codec import read
from scheduler.manifests.meta import Json, Manifest

NOW = 1_800_000_000.0
RACK, BLOCK, QUEUES, ORGS = 20, 10, 100, 10
#: By what holds it, the name of the job to ask about. They are all in namespace `team-0`.
ASKED = ("quota", "nodes", "topology", "taint")

Document = tuple[kinds.Kind, Json]


def busy_cluster(nodes: int, waiting: int) -> list[Manifest]:
    """Every GPU is taken, but for one node in each of eight racks and the last rack, which is tainted."""
    draw = random.Random(0)
    free = {i * RACK for i in range(8)} | set(range(nodes - RACK, nodes))
    slots = [f"n-{i}" for i in range(nodes) if i not in free for _ in range(8)]
    documents, held = list(_fabric(nodes)), [0] * QUEUES
    while slots:
        size, team = draw.choice([1, 2, 4, 8, 8, 16, 32]), draw.randrange(QUEUES)
        on, slots[-size:] = slots[-size:], []
        held[team] += len(on)
        documents += _job(f"runs-{len(documents)}", team, len(on), 1, age=draw.randrange(10**4, 10**5), on=on)
    for team, gpus in enumerate(held):
        # Half of the queues are at their limit. All deserve what they hold, so nobody can reclaim.
        spec = {"capability": {names.GPU: gpus + 256 * (1 - team % 2)}, "deserved": {names.GPU: gpus}}
        documents.append((kinds.QUEUE, _named(f"q-{team}") | {"spec": spec | {"parent": f"org-{team % ORGS}"}}))
    for org in range(ORGS):
        spec = {"deserved": {names.GPU: sum(held[org::ORGS])}}
        documents.append((kinds.QUEUE, _named(f"org-{org}") | {"spec": spec}))
    for i in range(waiting):
        team, rack = draw.randrange(1, QUEUES), draw.random() < 0.3
        pods = draw.choice([2, 4, 8] if rack else [1, 2, 4] if team % 2 else [10, 12, 16])
        documents += _job(f"waits-{i}", team, pods, 8, age=draw.randrange(100, 10**4), rack=rack)
    documents += _job("quota", 1, 2, 8, age=50, namespace="team-0")
    documents += _job("nodes", 0, 10, 8, age=40)
    documents += _job("topology", 0, 4, 8, age=30, rack=True)
    documents += _job("taint", 0, 2, 8, age=20, selector={"pool": "reserved"})
    # In a live snapshot, the scheduler has admitted what it can.
    phases = settle(state_of(read(*each) for each in documents), default_config(), NOW).phases
    for kind, document in documents:
        key = "{namespace}/{name}".format_map(document["metadata"]) if kind is kinds.POD_GROUP else ""
        if key in phases:
            document["status"] = {"phase": phases[key]}
    return [read(*each) for each in documents]


def _named(name: str, **more: object) -> Json:
    return {"metadata": {"name": name, **more}}


def _fabric(nodes: int) -> Iterator[Document]:
    status = {"allocatable": {"cpu": "96", "memory": "768Gi", "pods": "110", names.GPU: "8"}}
    for i in range(nodes):
        reserved = i >= nodes - RACK
        labels = {names.HOSTNAME: f"n-{i}", "pool": "reserved" if reserved else "shared"}
        spec = {"taints": [{"key": "reserved", "effect": "NoSchedule"}] * reserved}
        yield kinds.NODE, _named(f"n-{i}", labels=labels) | {"spec": spec, "status": status}
    racks = -(-nodes // RACK)
    for tier, (name, kind, prefix, count, size) in enumerate(
        [("rack", "Node", "n", nodes, RACK), ("block", "HyperNode", "rack", racks, BLOCK)], start=1
    ):
        for first in range(0, count, size):
            inside = (f"{prefix}-{i}" for i in range(first, min(count, first + size)))
            members = [{"type": kind, "selector": {"exactMatch": {"name": each}}} for each in inside]
            spec = {"tier": tier, "tierName": name, "members": members}
            yield kinds.HYPER_NODE, _named(f"{name}-{first // size}") | {"spec": spec}


def _job(
    name: str,
    team: int,
    pods: int,
    gpus: int,
    *,
    age: int,
    on: list[str] | None = None,
    rack: bool = False,
    namespace: str = "",
    selector: Json | None = None,
) -> Iterator[Document]:
    meta = {
        "namespace": namespace or f"team-{team}",
        "creationTimestamp": datetime.fromtimestamp(NOW - age, UTC).isoformat(),
    }
    request = {"cpu": 4 * gpus, "memory": gpus * 2**34, names.GPU: gpus}
    spec = {
        "queue": f"q-{team}",
        "minMember": pods,
        "minResources": {resource: amount * pods for resource, amount in request.items()},
        "networkTopology": {"mode": "hard", "highestTierAllowed": 1} if rack else None,
    }
    status = {"phase": "Running" if on else "Pending"}
    yield kinds.POD_GROUP, _named(name, uid=name, **meta) | {"spec": spec, "status": status}
    for i in range(pods):
        pod = {
            "schedulerName": names.SCHEDULER_NAME,
            "containers": [{"resources": {"requests": request}}],
            "nodeName": on[i] if on else None,
            "nodeSelector": selector,
        }
        head = _named(f"{name}-{i}", uid=f"{name}-{i}", annotations={names.GROUP_NAME: name}, **meta)
        yield kinds.POD, head | {"spec": pod, "status": status}
