"""Times sessions beside a long line of waiting jobs, with the job cache on and off. Prints a JSON line for each."""

import argparse
import gc
import json
import statistics
import time
from collections.abc import Iterable

from benchmarks import clusters
from controlplane.cli import YOUNG_OBJECTS
from scheduler.engine.config import DEFAULT, parse_config
from scheduler.engine.live import Engine
from scheduler.manifests import names
from scheduler.manifests.meta import Manifest

WHOLE_NODE = {"cpu": 8, names.GPU: clusters.GPUS}
QUEUES, EVENTS = 10, 9


def measure(nodes: int, waiting: int, cached: bool) -> dict[str, float]:
    """Every node is full, and jobs of five sizes wait in ten queues."""
    engine = Engine(parse_config(DEFAULT | {"unschedulableJobCache": {"enabled": cached}}))

    def after(added: Iterable[Manifest] = (), gone: Iterable[Manifest] = ()) -> float:
        """Milliseconds of the sessions until all is decided, and of their reports."""
        for obj in added:
            engine.put(obj)
        for obj in gone:
            engine.drop(obj)
        began = time.process_time()
        while engine.stale:
            engine.session(0.0)
        engine.changes()
        return 1000 * (time.process_time() - began)

    def line(prefix: str, count: int) -> list[list[Manifest]]:
        sizes = [WHOLE_NODE | {"cpu": 1 + i // QUEUES % 5} for i in range(count)]
        return [
            list(clusters.job(f"{prefix}-{i}", size, [""], queue=f"q-{i % QUEUES}")) for i, size in enumerate(sizes)
        ]

    queues = [clusters.queue(f"q-{i}", nodes * clusters.GPUS // QUEUES) for i in range(QUEUES)]
    running = [list(clusters.job(f"r-{i}", WHOLE_NODE, [f"n-{i}"], queue=f"q-{i % QUEUES}")) for i in range(nodes)]
    everything = [*clusters.nodes(nodes), *queues, *(obj for job in (*running, *line("w", waiting)) for obj in job)]
    return {
        "all_new_ms": after(everything),
        "arrival_ms": statistics.median(after(job) for job in line("late", EVENTS)),
        "end_ms": statistics.median(after(gone=job) for job in running[:EVENTS]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--waiting", type=int, default=5000)
    args = parser.parse_args()
    gc.set_threshold(YOUNG_OBJECTS)
    for cached in (True, False):
        figures = measure(args.nodes, args.waiting, cached)
        print(json.dumps({"cache": cached} | {name: round(value, 1) for name, value in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
