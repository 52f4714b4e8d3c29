"""How many GPUs are evicted for each that is claimed, as the cluster of `rig/steady` comes to rest."""

import argparse
import json
import time

from tests.support.crowds import Crowd


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500)
    parser.add_argument("--queues", type=int, default=20)
    parser.add_argument("--waiting", type=int, default=300)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()
    for seed in args.seeds:
        crowd, began = Crowd(args.nodes, args.queues, args.waiting, seed), time.process_time()
        crowd.come_to_rest(most_sessions=1000)
        figures = {"seed": seed, "evicted_gpus": crowd.evicted_gpus, "claimed_gpus": crowd.claimed_gpus}
        figures["ratio"] = round(crowd.evicted_gpus / max(1, crowd.claimed_gpus), 2)
        figures["never_started"] = len(set(crowd.promised.values()))
        print(json.dumps(figures | {"cpu_s": round(time.process_time() - began, 1)}), flush=True)


if __name__ == "__main__":
    main()
