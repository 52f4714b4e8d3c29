"""Replays a job log, and compares the start that was foreseen at each submission with the true one.

Only jobs that had to wait count. Prints a JSON line for each way of foreseeing. Times are in minutes.
"""

import argparse
import json
import math
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from controlplane.offline.replay.sources import read_jobs
from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.planning.outlook import Outlook
from scheduler.engine.planning.planner import plan_ahead
from scheduler.manifests.gpus import measure
from scheduler.manifests.meta import Json
from scheduler.plan.timetable import Forecast
from scheduler.replay.stage import START, number_of
from scheduler.replay.timed import Run, play


def by_limits(outlook: Outlook, gpus: int) -> dict[str, float]:
    """As Slurm's backfill foresees starts: every job runs to its limit, and each in line books the first gap that
    holds it. It counts GPUs only."""
    stays = [(outlook.now, each.began + each.run_time.limit, measure(each.held)) for each in outlook.running]
    starts = {}
    for job in outlook.waiting:
        needs, limit = measure(job.asked), job.run_time.limit
        begins, ends, held = np.array(stays).reshape(-1, 3).T
        moments = np.unique([outlook.now, *begins, *ends])
        is_full = ((begins <= moments[:, None]) & (moments[:, None] < ends)) @ held + needs > gpus
        gaps = (at for at in moments.tolist() if not is_full[(at <= moments) & (moments < at + limit)].any())
        if (start := next(gaps, math.inf)) < math.inf:
            starts[job.key] = start
            stays.append((start, start + limit, needs))
    return starts


class Asker:
    """Notes what each job is told when it is first seen waiting, by its number."""

    def __init__(self, gpus: int) -> None:
        self._gpus = gpus
        self.planned: dict[int, Forecast] = {}
        self.by_limits: dict[int, Forecast] = {}

    def __call__(self, engine: Engine) -> None:
        if not (new := [job.key for job in engine.state.waiting_jobs() if number_of(job.key) not in self.planned]):
            return
        outlook = engine.outlook()
        planned = {each.job: Forecast.of(each) for each in plan_ahead(outlook).stays}
        booked = by_limits(outlook, self._gpus)
        for key in new:
            self.planned[number_of(key)] = planned.get(key, Forecast())
            self.by_limits[number_of(key)] = Forecast(booked.get(key))


def figures(told: Mapping[int, Forecast], runs: list[Run]) -> Json:
    waited = {number: START + started for number in told if (started := runs[number].started) is not None}
    known = [(told[number], true) for number, true in waited.items() if told[number].start]
    errors = np.array([(each.start or 0) - true for each, true in known]) / 60
    waits = np.array([runs[number].waited or 0 for number in waited]) / 60
    ranges = [(each.earliest, true, each.latest) for each, true in known if each.earliest and each.latest]
    found = {
        "waited": len(waited),
        "unknown": len(waited) - len(known),
        "median_wait": round(np.median(waits)),
        "p90_wait": round(np.quantile(waits, 0.9)),
        "median_error": round(np.median(abs(errors))),
        "p90_error": round(np.quantile(abs(errors), 0.9)),
        "started_later": round(float(np.mean(errors < -1)), 3),
    }
    if not ranges:
        return found
    earliest, true, latest = np.array(ranges).T
    return found | {
        "before_the_range": round(float(np.mean(true < earliest - 1)), 3),
        "after_the_range": round(float(np.mean(true > latest + 1)), 3),
        "median_range": round(np.median(latest - earliest) / 60),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="in the Standard Workload Format, such as KTH-SP2.swf")
    parser.add_argument("--jobs", type=int, default=3000, help="how many to play")
    parser.add_argument("--skip", type=int, default=0, help="how many to leave out at the beginning")
    args = parser.parse_args()
    log = read_jobs(args.log, None, timed=True)
    jobs, asker = log.jobs[args.skip : args.skip + args.jobs], Asker(log.fleet.gpus)
    runs = play(jobs, log.fleet, default_config(), watch=asker).runs
    if not any(each.start for each in asker.planned.values()):
        parser.error("no job waited for a start that could be foreseen; give more --jobs")
    for way, told in (("Pumice", asker.planned), ("by limits alone", asker.by_limits)):
        print(json.dumps({"way": way, "jobs": len(jobs), **figures(told, runs)}))
    print(json.dumps({"cpu_seconds": round(time.process_time())}))


if __name__ == "__main__":
    main()
