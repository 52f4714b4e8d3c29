"""GPU-hours that node failures cost on 1,000 GPUs at one failure a day, with lost pods removed and with them left."""

import argparse
import math
import random

from scheduler.engine.config import default_config
from scheduler.replay.failures import DAY, RECOVERY_S, at_rate
from scheduler.replay.figures import timed_figures
from scheduler.replay.timed import play
from scheduler.replay.trace import Fleet, Machine, Needs, TraceJob

NODES, LOAD, DOWNTIME_S = 125, 0.9, 4 * 3600
#: Pods and the GPUs of each, and how common such jobs are.
SIZES = {(1, 1): 40, (1, 4): 15, (1, 8): 20, (4, 8): 15, (8, 8): 7, (16, 8): 3}


def trace(days: int, seed: int) -> list[TraceJob]:
    draw, jobs, gpu_seconds = random.Random(seed), list[TraceJob](), 0.0
    while (submitted := gpu_seconds / (LOAD * 8 * NODES)) < days * DAY:
        [(pods, cards)] = draw.choices(list(SIZES), list(SIZES.values()))
        duration = draw.uniform(2, 22) * 3600
        jobs.append(TraceJob(f"j{len(jobs)}", Needs(1000 * cards, cards << 33, cards), submitted, duration, pods))
        gpu_seconds += pods * cards * duration
    return jobs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    fleet = Fleet(tuple(Machine(f"n{i}", 64_000, 1 << 39, 8, {}) for i in range(NODES)))
    jobs = trace(given.days, given.seed)
    failures = at_rate(jobs, fleet, 1, DOWNTIME_S, given.seed)
    for label, recovery in (("removed", RECOVERY_S), ("left until the node is back", math.inf)):
        found = timed_figures(play(jobs, fleet, default_config(), failures=failures, recovery=recovery))
        print(
            label, {name: round(found[name] or 0, 1) for name in ("failures", "stranded_gpu_hours", "lost_gpu_hours")}
        )


if __name__ == "__main__":
    main()
