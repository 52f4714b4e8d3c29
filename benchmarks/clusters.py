"""Objects for the benchmarks of the engine, decoded as the watch would decode them."""

import json
from collections.abc import Iterator, Sequence

from scheduler.manifests import kinds, names
from scheduler.manifests.codec import decode
from scheduler.manifests.meta import Json, Manifest

GPUS = 8
#: By tier, how many nodes a network domain has.
DOMAIN_SIZES = {1: 32, 2: 1024}


def nodes(count: int) -> Iterator[Manifest]:
    allocatable = {"cpu": "96", "memory": "768Gi", "pods": "110", names.GPU: GPUS}
    for i in range(count):
        metadata = {"name": f"n-{i}", "labels": {names.HOSTNAME: f"n-{i}"}}
        yield _read(kinds.NODE, metadata, status={"allocatable": allocatable})


def network(count: int) -> Iterator[Manifest]:
    """The HyperNodes over that many nodes."""
    kind, below = "Node", [f"n-{i}" for i in range(count)]
    for tier, size in DOMAIN_SIZES.items():
        step, domains = size // DOMAIN_SIZES.get(tier - 1, 1), []
        for start in range(0, len(below), step):
            domains.append(f"tier{tier}-{len(domains)}")
            members = [{"type": kind, "selector": {"exactMatch": {"name": n}}} for n in below[start : start + step]]
            yield _read(kinds.HYPER_NODE, {"name": domains[-1]}, spec={"tier": tier, "members": members})
        kind, below = "HyperNode", domains


def queue(name: str, gpus: int, parent: str = names.ROOT_QUEUE) -> Manifest:
    """It deserves that many GPUs, by `capacity` and, if all queues want more, by `proportion`."""
    return _read(kinds.QUEUE, {"name": name}, spec={"parent": parent, "weight": gpus, "deserved": {names.GPU: gpus}})


def job(
    name: str,
    request: dict[str, int],
    hosts: Sequence[str],
    *,
    least: int | None = None,
    queue: str = names.DEFAULT_QUEUE,
    tier: int | None = None,
) -> Iterator[Manifest]:
    """A pod runs on each of `hosts`, or waits if that is "". With `tier`, all must lie in one such domain."""
    least = least or len(hosts)
    spec: Json = {"queue": queue, "minMember": least, "minResources": {key: n * least for key, n in request.items()}}
    if tier:
        spec["networkTopology"] = {"mode": "hard", "highestTierAllowed": tier}
    status = {"phase": "Running" if hosts and all(hosts) else "Pending"}
    yield _read(kinds.POD_GROUP, {"name": name, "namespace": "default"}, spec=spec, status=status)
    pod = {"schedulerName": names.SCHEDULER_NAME, "containers": [{"resources": {"requests": request}}]}
    for i, host in enumerate(hosts):
        metadata = {"name": f"{name}-{i}", "namespace": "default", "annotations": {names.GROUP_NAME: name}}
        yield _read(kinds.POD, metadata, spec=pod | {"nodeName": host}, status=status)


def _read(kind: kinds.Kind, metadata: Json, **parts: object) -> Manifest:
    return decode(kind, json.dumps({"metadata": metadata, **parts}).encode())
