"""Times sessions on the full cluster of unlike jobs of `rig/steady`. Prints a JSON line for each kind of work.

Times are CPU seconds. Run it as `python -m benchmarks.small_claims`.
"""

import argparse
import gc
import json
import statistics
import time
from collections.abc import Iterable, Iterator

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.manifests.codec import read
from scheduler.manifests.meta import Json, Manifest
from scheduler.plan.plan import Plan
from tests.acceptance.rig.full_cluster import GPU, PRIORITIES, RACK, SCHEDULING, FullCluster, manifest

RECLAIMS, MOST_SESSIONS = 20, 40
KINDS = {each.name: each for each in Engine.KINDS}


class Bench:
    def __init__(self, args: argparse.Namespace) -> None:
        self.engine, self.now = Engine(default_config()), time.time()
        maker = FullCluster(argparse.Namespace(**vars(args), waiting=0))
        self.put([manifest(SCHEDULING, "Queue", "root", spec={}), *maker.items()])
        self.session()
        tree = self.engine.state.queues
        owed = {
            name: record.deserved[GPU] - tree.own(name).allocated.get(GPU, 0)
            for name, record in tree.records.items()
            if name.startswith("q-")
        }
        #: From the one that is owed most to the one that borrows most.
        self.queues = sorted(owed, key=owed.__getitem__, reverse=True)
        gc.collect()

    def put(self, documents: Iterable[Json]) -> list[Manifest]:
        objects = [read(KINDS[each["kind"]], each) for each in documents]
        for each in objects:
            self.engine.put(each)
        return objects

    def session(self) -> tuple[Plan, float]:
        self.now += 1
        began = time.process_time()
        return self.engine.session(self.now), time.process_time() - began

    def in_vain(self, documents: Iterable[Json]) -> Json:
        """The jobs come, move nothing and go, five times."""
        documents, seconds = list(documents), []
        for _ in range(5):
            objects = self.put(documents)
            plan, spent = self.session()
            if plan.evictions or plan.bindings:
                raise SystemExit("a job that was to wait in vain has moved pods")
            seconds.append(spent)
            for each in objects:
                self.engine.drop(each)
        return {"first_s": seconds[0], "later_s": statistics.median(seconds[1:])}

    def leader_gang(self) -> Json:
        """A leader and as many workers as a rack has nodes."""
        rack = {"mode": "hard", "highestTierAllowed": 1}
        return self.in_vain(job("led", self.queues[0], "high", [1, *[8] * RACK], networkTopology=rack))

    def nothing_to_evict(self) -> Json:
        """Jobs of the lowest priority in queues that borrow."""
        return self.in_vain(each for name in self.queues[-5:] for each in job(f"late-{name}", name, "low", [8]))

    def reclaims(self, wave: str) -> Json:
        """Twenty pods of queues that are owed room, and an urgent one that can only preempt in its own queue."""
        for i in range(RECLAIMS):
            self.put(job(f"{wave}-{i}", self.queues[i % 5], "low", [8]))
        self.put(job(f"{wave}-urgent", self.queues[-1], "high", [8]))
        total, served = 0.0, dict[str, float]()
        for number in range(1, MOST_SESSIONS):
            plan, spent = self.session()
            total += spent
            served |= {each.name: total for each in plan.nominations if each.node and each.name.startswith(wave)}
            if len(served) > RECLAIMS:
                return {"all_s": total, "sessions": number, "urgent_s": served[f"{wave}-urgent-0"]}
        raise SystemExit(f"only {len(served)} jobs got room")


def job(name: str, queue: str, priority: str, gpus: list[int], **spec: object) -> Iterator[Json]:
    """It has a pod for each number of GPUs."""
    meta = {"namespace": "bench"}
    spec |= {"queue": queue, "minMember": len(gpus), "minResources": {GPU: sum(gpus)}, "priorityClassName": priority}
    yield manifest(SCHEDULING, "PodGroup", name, meta, spec=spec)
    for i, count in enumerate(gpus):
        request = {"cpu": 4 * count, "memory": f"{32 * count}Gi", GPU: count}
        pod: Json = {"schedulerName": "volcano", "containers": [{"name": "main", "resources": {"requests": request}}]}
        pod |= {"priorityClassName": priority, "priority": PRIORITIES[priority]}
        own = meta | {"annotations": {"scheduling.k8s.io/group-name": name}}
        yield manifest("v1", "Pod", f"{name}-{i}", own, spec=pod)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--queues", type=int, default=80)
    parser.add_argument("--seed", type=int, default=1)
    bench = Bench(parser.parse_args())
    for work, measure in {
        "nothing to evict": bench.nothing_to_evict,
        "leader gang": bench.leader_gang,
        "twenty reclaims": lambda: bench.reclaims("first"),
        "twenty more": lambda: bench.reclaims("second"),
    }.items():
        print(json.dumps({"work": work} | {key: round(value, 4) for key, value in measure().items()}), flush=True)


if __name__ == "__main__":
    main()
