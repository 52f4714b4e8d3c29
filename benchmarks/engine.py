"""Times one session of the engine on a large, idle cluster. Prints a JSON line."""

import argparse
import json
import statistics
import time

from scheduler.config import default_config
from scheduler.manifests import kinds, names
from scheduler.manifests.codec import decode
from scheduler.manifests.meta import Json, Manifest
from scheduler.schedule import schedule
from scheduler.settle import state_of


def workload(nodes: int, gangs: int, size: int) -> list[Manifest]:
    """Nodes of 8 GPUs, and gangs of one-GPU pods in eight shapes."""
    documents: list[tuple[kinds.Kind, Json]] = []
    for i in range(nodes):
        allocatable = {"cpu": "96", "memory": "768Gi", "pods": "110", names.GPU: "8"}
        metadata = {"name": f"n-{i}", "labels": {names.HOSTNAME: f"n-{i}"}}
        documents.append((kinds.NODE, {"metadata": metadata, "status": {"allocatable": allocatable}}))
    for i in range(gangs):
        job, request = f"job-{i}", {"cpu": 1 + i % 8, "memory": 2**30, names.GPU: 1}
        spec = {"minMember": size, "minResources": {name: amount * size for name, amount in request.items()}}
        documents.append((kinds.POD_GROUP, {"metadata": {"name": job, "namespace": "default"}, "spec": spec}))
        pod = {"schedulerName": names.SCHEDULER_NAME, "containers": [{"resources": {"requests": request}}]}
        for j in range(size):
            meta = {"name": f"{job}-{j}", "namespace": "default", "annotations": {names.GROUP_NAME: job}}
            documents.append((kinds.POD, {"metadata": meta, "spec": pod}))
    return [decode(kind, json.dumps(document).encode()) for kind, document in documents]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--gangs", type=int, default=100)
    parser.add_argument("--size", type=int, default=100, help="pods in a gang")
    parser.add_argument("--runs", type=int, default=5, help="each on a new state, with nothing cached")
    args = parser.parse_args()
    objects, config = workload(args.nodes, args.gangs, args.size), default_config()
    loads, sessions = [], []
    for _ in range(args.runs):
        began = time.perf_counter()
        state = state_of(objects)
        loaded = time.perf_counter()
        plan = schedule(state, config, now=0)
        loads.append(loaded - began)
        sessions.append(time.perf_counter() - loaded)
    seconds = {"load_s": statistics.median(loads), "session_s": statistics.median(sessions), "worst_s": max(sessions)}
    counts = {"nodes": args.nodes, "pods": args.gangs * args.size, "bound": len(plan.bindings)}
    print(json.dumps(counts | {name: round(value, 3) for name, value in seconds.items()}))


if __name__ == "__main__":
    main()
