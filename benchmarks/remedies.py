"""Checks remedies over seeded clusters, and times explanations on a large one. Prints a JSON line for each part."""

import argparse
import gc
import json
import sys
import time
from collections import Counter

from benchmarks.busy_cluster import ASKED, NOW, busy_cluster
from scheduler.engine.config import default_config
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from scheduler.manifests.meta import Json
from tests.support.crowd_answers import crowd_at_rest, faults_of
from tests.support.remedy_checks import Findings, check_random, check_spoiled
from tests.support.spoiling import SPOILERS

PARTS = ("random", "spoiled", "crowds", "speed")


def on_random_clusters(seeds: int) -> Json:
    findings = Findings()
    for seed in range(seeds):
        check_random(seed, findings)
    return {"clusters": seeds} | _summary(findings)


def on_spoiled_clusters(seeds: int) -> Json:
    findings = Findings()
    for seed in range(seeds):
        for code in SPOILERS:
            check_spoiled(code, seed, findings)
    counts = findings.counts
    return {"percent_with_a_remedy": round(100 * counts["with a remedy"] / counts["waiting"], 1)} | _summary(findings)


def on_crowds(seeds: int) -> Json:
    """Full clusters with lines that are too long to settle for a question."""
    crowds = (crowd_at_rest(seed, waiting=160, varied=seed % 2 == 0, tenants=seed % 3 == 0) for seed in range(seeds))
    faults = [fault for crowd in crowds for fault in faults_of(crowd, asked=5, max_trials=20)]
    for fault in faults:
        print(*fault, file=sys.stderr)
    return {"asked": 5 * seeds, "faults": Counter(fault[0] for fault in faults)}


def _summary(findings: Findings) -> Json:
    for fault in findings.faults:
        print(*fault, file=sys.stderr)
    faults, shown = Counter(fault[0] for fault in findings.faults), findings.counts["remedies"]
    working = round(100 * (shown - faults["does not start"]) / shown, 1)
    return {"percent_of_remedies_that_work": working, "faults": faults, "counts": findings.counts}


def speed(nodes: int, waiting: int) -> Json:
    """In CPU seconds. The first question to a World also works out what happens with no change."""
    objects = busy_cluster(nodes, waiting)
    figures: Json = {"cluster_nodes": nodes}
    for name in ASKED:
        began = time.process_time()
        world = World(objects, default_config(), NOW)
        own = figures[name] = {"build_s": round(time.process_time() - began, 2)}
        for question in ("first_s", "again_s"):
            gc.collect()
            began = time.process_time()
            answer = explain(world, f"team-0/{name}")
            own[question] = round(time.process_time() - began, 2)
        own["remedies"] = [each.message for each in answer.remedies]
        figures |= {"jobs": len(world.state.jobs), "pods": len(world.state.tasks)}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--seeds", type=int, default=70, help="random clusters")
    parser.add_argument("--spoiled", type=int, default=8, help="clusters for each kind of change")
    parser.add_argument("--crowds", type=int, default=8, help="full clusters with long lines")
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--waiting", type=int, default=300, help="jobs")
    args = parser.parse_args()
    runs = {
        "random": lambda: on_random_clusters(args.seeds),
        "spoiled": lambda: on_spoiled_clusters(args.spoiled),
        "crowds": lambda: on_crowds(args.crowds),
        "speed": lambda: speed(args.nodes, args.waiting),
    }
    for part in [args.only] if args.only else PARTS:
        print(json.dumps({"part": part} | runs[part]()), flush=True)


if __name__ == "__main__":
    main()
