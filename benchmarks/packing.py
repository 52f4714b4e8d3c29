"""The packing study on a trace, for several seeds. Prints a JSON line for each, and one with their mean."""

import argparse
import json
import statistics
import time
from pathlib import Path

from controlplane.inputs.files import load_scheduler_config
from controlplane.offline.replay.fleets import read_fleet
from controlplane.offline.replay.traces import read_trace
from scheduler.replay.fill import fill, pods_to_offer
from scheduler.replay.stage import fit_for


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("nodes", type=Path)
    parser.add_argument("--scheduler-config", type=Path)
    parser.add_argument("--fill", type=float, default=1.3)
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    jobs, fleet = read_trace(args.trace, timed=False), read_fleet(args.nodes)
    config, _ = fit_for(load_scheduler_config(args.scheduler_config), jobs)
    results = []
    for seed in range(args.seeds):
        began = time.process_time()
        filled = fill(pods_to_offer(jobs, fleet, args.fill, seed), fleet, config)
        results.append(filled.allocated_percent)
        line = {"seed": seed, "pods": len(filled.offers), "allocated_percent": round(results[-1], 2)}
        print(json.dumps(line | {"cpu_s": round(time.process_time() - began, 1)}), flush=True)
    figures = {"mean_percent": statistics.mean(results), "least": min(results), "most": max(results)}
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
