"""Times a gang that takes its share back on a full cluster, and the sessions around it. Prints a JSON line a variant.

Times are CPU seconds, with the garbage collector as `pumice` sets it.
"""

import argparse
import gc
import json
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from benchmarks import clusters
from benchmarks.clusters import GPUS
from controlplane.cli import YOUNG_OBJECTS
from scheduler.engine.config import DEFAULT, parse_config
from scheduler.engine.live import Engine
from scheduler.engine.settle import state_of
from scheduler.manifests import names
from scheduler.manifests.meta import Manifest
from scheduler.plan.plan import Plan

T = TypeVar("T")
GANG = 512


def _volcano(sharing: dict[str, object]) -> dict[str, object]:
    first = [{"name": name} for name in ("priority", "gang", "conformance")]
    second = [{"name": name} for name in ("drf", "predicates", "nodeorder", "binpack", "network-topology-aware")]
    tiers = [{"plugins": first}, {"plugins": [sharing, *second]}]
    return {"actions": "enqueue, allocate, backfill, reclaim", "tiers": tiers}


CONFIGS = {
    "default": DEFAULT,
    "capacity": _volcano({"name": "capacity", "enableHierarchy": True}),
    "proportion": _volcano({"name": "proportion"}),
}
#: What fills the nodes: the GPUs of a pod, the pods of a job, and its minimum.
FILLS = {"gangs": (1, 16, 16), "elastic": (1, 16, 4), "singles": (1, 1, 1), "whole-nodes": (8, 2, 2)}


class Variant(NamedTuple):
    config: str = "default"
    fill: str = "gangs"
    #: Whether each job's pods lie on nodes picked at random, as opposed to side by side.
    scattered: bool = False
    #: Whether queues are three levels deep.
    nested: bool = False
    #: Whether ten queues hold all that is borrowed, as opposed to nearly all queues.
    few_borrow: bool = False
    #: Of each of the claimant's pods.
    gpus: int = 8
    topology: bool = False

    def __str__(self) -> str:
        flags = [name for name, value in self._asdict().items() if value is True]
        return " ".join([self.config, self.fill, f"{self.gpus}-gpu", *flags])


def variants() -> Iterator[Variant]:
    for config in CONFIGS:
        for fill in FILLS:
            plain = Variant(config, fill)
            yield from (plain, plain._replace(gpus=1, nested=True), plain._replace(few_borrow=True, scattered=True))
            yield from (plain._replace(topology=True, nested=True), plain._replace(topology=True, gpus=1))
            yield plain._replace(scattered=True, nested=True)


def full_cluster(variant: Variant, nodes: int, queues: int) -> Iterator[Manifest]:
    """The queue `owner` deserves the gang's GPUs and runs nothing. The others hold all, in turn."""
    yield from clusters.nodes(nodes)
    yield from clusters.network(nodes) if variant.topology else ()
    gpus, size, least = FILLS[variant.fill]
    places = [f"n-{i}" for i in range(nodes) for _ in range(GPUS // gpus)]
    if variant.scattered:
        random.Random(0).shuffle(places)
    owed, jobs = GANG * variant.gpus, len(places) // size
    # Victims go in whole jobs and must clear whole nodes, so the borrowers hold more than is owed.
    if variant.config == "proportion":
        # There a share is only what others want, so one more queue has a large job whose pods are yet to come.
        yield clusters.queue("late", wanted := nodes * GPUS * 6 // 10)
        yield from clusters.job("late", _request(1), [], least=wanted, queue="late")
    borrowed = jobs * 9 // 10
    lenders = 10 if variant.few_borrow else queues - 1
    shares: Counter[str] = Counter()
    for i in range(jobs):
        is_borrowed = i < borrowed or not variant.few_borrow
        queue = f"q-{i % lenders if is_borrowed else lenders + i % (queues - 1 - lenders)}"
        shares[queue] += gpus * size * (not is_borrowed)
        hosts = places[i * size : (i + 1) * size]
        yield from clusters.job(f"job-{i}", _request(gpus), hosts, least=least, queue=queue)
    deserved = {f"q-{i}": max(1, shares[f"q-{i}"]) for i in range(queues - 1)} | {"owner": owed}
    above: Counter[tuple[str, str]] = Counter()
    for i, (queue, amount) in enumerate(deserved.items()):
        team, org = f"team-{i // 10}", f"org-{i // 100}"
        above.update({(team, org): amount, (org, names.ROOT_QUEUE): amount} if variant.nested else {})
        yield clusters.queue(queue, amount, team if variant.nested else names.ROOT_QUEUE)
    yield from (clusters.queue(queue, amount, parent) for (queue, parent), amount in above.items())


def claimant(variant: Variant) -> list[Manifest]:
    tier = 2 if variant.topology else None
    return list(clusters.job("claim", _request(variant.gpus), [""] * GANG, queue="owner", tier=tier))


def measure(variant: Variant, nodes: int, queues: int) -> dict[str, object]:
    engine = Engine(parse_config(CONFIGS[variant.config]))
    state_of([*full_cluster(variant, nodes, queues)], engine.state)
    engine.session(0)
    engine.changes()
    gc.collect()
    small = [_small_job(engine, i) for i in range(5)]
    seconds = dict(zip(("small_job_s", "its_changes_s"), map(statistics.median, zip(*small, strict=True)), strict=True))
    for each in claimant(variant):
        engine.put(each)
    plan, seconds["decide_s"] = _timed(lambda: engine.session(1))
    _, seconds["changes_s"] = _timed(engine.changes)
    waiting, seconds["waiting_s"] = _timed(lambda: engine.session(2))
    for each in plan.evictions:
        engine.drop(engine.state.tasks[f"{each.namespace}/{each.name}"].pod)
    bound, seconds["bind_s"] = _timed(lambda: engine.session(3))
    _check(variant, plan, waiting, bound)
    return {"variant": str(variant), "evicted": len(plan.evictions)} | {k: round(v, 4) for k, v in seconds.items()}


def _small_job(engine: Engine, number: int) -> tuple[float, float]:
    """One pod arrives in a queue that is over its share, is told why it waits, and goes."""
    objects = list(clusters.job(f"small-{number}", _request(1), [""], queue="q-0"))
    for each in objects:
        engine.put(each)
    seconds = _timed(lambda: engine.session(0))[1], _timed(engine.changes)[1]
    for each in objects:
        engine.drop(each)
    return seconds


def _check(variant: Variant, plan: Plan, waiting: Plan, bound: Plan) -> None:
    """Counts from the plans alone: every node was full, so a pod can only have what was freed on its node."""
    freed = Counter(each.node for each in plan.evictions)
    taken = Counter(each.node for each in bound.bindings)
    faults = {
        "the gang was not nominated whole": len(plan.nominations) != GANG,
        "a later session evicted again": bool(waiting.evictions or bound.evictions),
        "the gang was not bound whole": len(bound.bindings) != GANG,
        "a node is overfull": any(n * variant.gpus > freed[node] * FILLS[variant.fill][0] for node, n in taken.items()),
        "the gang left its domain": variant.topology
        and len({int(node.removeprefix("n-")) // clusters.DOMAIN_SIZES[2] for node in taken}) > 1,
    }
    if found := [fault for fault, is_so in faults.items() if is_so]:
        raise SystemExit(f"{variant}: {'; '.join(found)}")


def _request(gpus: int) -> dict[str, int]:
    return {"cpu": 8 * gpus, "memory": gpus * 2**36, names.GPU: gpus}


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.process_time()
    return work(), time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--queues", type=int, default=1000)
    parser.add_argument("words", nargs="*", help="only the variants whose names have all of these")
    args = parser.parse_args()
    gc.set_threshold(YOUNG_OBJECTS)
    for variant in variants():
        if set(args.words) <= set(str(variant).split()):
            print(json.dumps(measure(variant, args.nodes, args.queues)), flush=True)


if __name__ == "__main__":
    main()
