"""How the engine's time and memory grow with ten times the nodes and pods. Prints a JSON line a size, with ratios.

Each run has a process of its own. Times are CPU seconds, the least of the runs, with the garbage collector as `pumice`
sets it; `*_gc_s` is its part of them. Memory is what the process grew by.
"""

import argparse
import gc
import json
import multiprocessing
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from benchmarks import clusters
from controlplane.cli import YOUNG_OBJECTS
from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.settle import state_of
from scheduler.manifests import names
from scheduler.manifests.meta import Manifest

T = TypeVar("T")
GANG, PODS_PER_NODE = 100, 2
COMPARED = ("load_s", "session_s", "memory_mb")


def gangs(count: int, tier: int | None) -> Iterator[Manifest]:
    """Of one-GPU pods, in eight shapes."""
    for i in range(count):
        yield from clusters.job(f"job-{i}", {"cpu": 1 + i % 8, "memory": 2**30, names.GPU: 1}, [""] * GANG, tier=tier)


def measure(nodes: int, topology: bool) -> dict[str, float]:
    gc.set_threshold(YOUNG_OBJECTS)
    engine, pods = Engine(default_config()), nodes * PODS_PER_NODE
    figures: dict[str, float] = defaultdict(float)

    def timed(name: str, work: Callable[[], T]) -> T:
        def collecting(phase: str, _: object) -> None:
            figures[f"{name}_gc_s"] += time.process_time() * (1 if phase == "stop" else -1)

        figures[f"{name}_gc_s"] += 0
        gc.callbacks.append(collecting)
        began = time.process_time()
        result = work()
        figures[f"{name}_s"] += time.process_time() - began
        gc.callbacks.remove(collecting)
        return result

    def load(objects: list[Manifest]) -> None:
        timed("load", lambda: state_of(objects, engine.state))

    at_first = _peak_bytes()
    load([*clusters.nodes(nodes), *(clusters.network(nodes) if topology else ())])
    with_nodes, figures["load_nodes_s"] = _peak_bytes(), figures["load_s"]
    load(list(gangs(pods // GANG, 1 if topology else None)))
    with_pods = _peak_bytes()
    plan = timed("session", lambda: engine.session(0))
    if len(plan.bindings) != pods:
        raise RuntimeError(f"only {len(plan.bindings)} of {pods} pods were bound")
    timed("changes", engine.changes)
    figures["memory_mb"] = (_peak_bytes() - at_first) / 2**20
    for each in clusters.job("small", {names.GPU: 1}, [""]):
        engine.put(each)
    timed("small_job", lambda: engine.session(1))
    return figures | {"node_bytes": (with_nodes - at_first) / nodes, "pod_bytes": (with_pods - with_nodes) / pods}


def _peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[500, 5000, 50000])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for topology in (False, True):
            before: dict[str, float] = {}
            for nodes in args.nodes:
                runs = [pool.submit(measure, nodes, topology).result() for _ in range(args.runs)]
                least = {name: min(run[name] for run in runs) for name in runs[0]}
                ratios = {f"{name}_ratio": round(least[name] / before[name], 1) for name in COMPARED if before}
                size = {"nodes": nodes, "pods": nodes * PODS_PER_NODE, "topology": topology}
                print(json.dumps(size | {name: round(n, 4) for name, n in least.items()} | ratios), flush=True)
                before = least


if __name__ == "__main__":
    main()
