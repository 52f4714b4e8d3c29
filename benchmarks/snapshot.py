"""Times the writing and the reading of the snapshot on a large, busy cluster, with SQLite. Prints a JSON line."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from typing import cast

import django
from msgspec.structs import replace

from benchmarks.stores import Stores
from controlplane.cluster.cache import Cache
from scheduler.engine.config import DEFAULT
from scheduler.manifests import kinds, names
from scheduler.manifests.codec import read
from scheduler.manifests.meta import Json

GANG = 20


def busy_cluster(nodes: int, pods: int) -> Stores:
    stores = Stores()

    def add(kind: kinds.Kind, name: str, namespace: str = "", annotations: Json | None = None, **rest: Json) -> None:
        metadata = {"name": name, "namespace": namespace, "uid": os.urandom(16).hex(), "resourceVersion": "1"}
        stores.store(kind).put(read(kind, {"metadata": metadata | {"annotations": annotations}, **rest}))

    for i in range(nodes):
        add(kinds.NODE, f"n-{i}", status={"allocatable": {"cpu": "96", "memory": "768Gi", "pods": "110"}})
    container = {"name": "main", "image": "trainer:1", "resources": {"requests": {"cpu": "2", "memory": "8Gi"}}}
    for i in range(pods):
        job = f"job-{i // GANG}"
        if i % GANG == 0:
            add(kinds.POD_GROUP, job, "team", spec={"minMember": GANG}, status={"phase": "Running"})
        spec = {"schedulerName": names.SCHEDULER_NAME, "nodeName": f"n-{i % nodes}", "containers": [container]}
        add(kinds.POD, f"{job}-{i}", "team", {names.GROUP_NAME: job}, spec=spec, status={"phase": "Running"})
    return stores


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return round(time.process_time() - began, 4)


def measure(stores: Stores, changed: int) -> Json:
    from controlplane.answers.encoding import PERIOD_S, SnapshotHeader
    from controlplane.answers.reader import Replica
    from controlplane.db.explain.models import SnapshotPart
    from controlplane.tasks.publishing.snapshot import SnapshotWriter

    now, turns, replica = time.time(), list[float](), Replica()
    writer = SnapshotWriter(cast("Cache", stores), lambda: SnapshotHeader(DEFAULT), lambda: now)

    def keep_going() -> bool:
        turns.append(time.process_time())
        return True

    found: Json = {"write_whole_s": seconds(lambda: writer.flush(keep_going))}
    found["longest_turn_s"] = round(max(later - turn for turn, later in pairwise(turns)), 4)
    found["whole_bytes"] = len(SnapshotPart.objects.get().data)
    found["read_whole_s"] = seconds(replica.catch_up)
    found["build_world_s"] = seconds(lambda: replica.world(now))
    now += PERIOD_S
    found["write_nothing_s"] = seconds(lambda: writer.flush(keep_going))
    for pod in stores.store(kinds.POD).all()[:changed]:
        ended = replace(pod.status, phase="Succeeded")
        stores.store(kinds.POD).put(replace(pod, metadata=replace(pod.metadata, resource_version="2"), status=ended))
    now += PERIOD_S
    found["write_changes_s"] = seconds(lambda: writer.flush(keep_going))
    return found | {"read_changes_s": seconds(replica.catch_up)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=100_000)
    parser.add_argument("--changed", type=int, default=1000, help="pods that change between two snapshots")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("DATABASE_URL", None)
        os.environ |= {"PUMICE_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "controlplane.settings"}
        django.setup()
        from controlplane.db import boot

        boot.migrate()
        print(json.dumps(vars(args) | measure(busy_cluster(args.nodes, args.pods), args.changed)))


if __name__ == "__main__":
    main()
