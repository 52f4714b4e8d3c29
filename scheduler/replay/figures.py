"""What a replay comes to: figures, and curves for plotting."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scheduler.replay.fill import Filled
from scheduler.replay.timed import Played, Run
from scheduler.replay.trace import WHOLE
from scheduler.state.arrays import Floats

#: How many points a curve has at most.
POINTS = 200
HOUR = 3600
#: In a slowdown, a shorter job counts as this long, so that it does not swamp the mean.
SHORT_S = 10

#: None where there is nothing to measure.
Figures = dict[str, float | None]


class Curve(NamedTuple):
    x: Floats
    y: Floats


def fill_figures(filled: Filled) -> Figures:
    offers = filled.offers
    asked = np.cumsum([each.pod.gpus for each in offers])
    first = next((i for i, each in enumerate(offers) if each.pod.gpus and not each.seat), None)
    return {
        "allocated_percent": filled.allocated_percent,
        "fragmented_percent": 100 * offers[-1].fragmented / filled.gpus,
        "first_refusal_percent": None if first is None else 100 * int(asked[first]) / filled.gpus,
        "pods_offered": len(offers),
        "pods_placed": sum(bool(each.seat) for each in offers),
    }


def fill_curves(filled: Filled) -> dict[str, Curve]:
    """Over the GPUs asked for so far, as a percentage of the cluster's."""
    offers, scale = filled.offers, 100 / filled.gpus
    at = np.unique(np.linspace(0, len(offers) - 1, POINTS).round().astype(int))
    x = np.cumsum([each.pod.gpus for each in offers])[at] * scale
    allocated = np.array([each.allocated for each in offers])[at] * scale
    return {
        "allocated": Curve(x, allocated),
        "fragmented": Curve(x, np.array([each.fragmented for each in offers])[at] * scale),
        "refused": Curve(x, np.maximum(x - allocated, 0)),
    }


def timed_figures(played: Played) -> Figures:
    """Means are over time. That of fairness is over the time when some GPU job waited."""
    at, allocated, fragmented, waiting, fairness, _ = np.array(played.moments, float).T
    lengths = np.diff(at, append=at[-1])
    scale = 100 / (played.gpus or 1)

    stranded = sum(run.stranded for run in played.runs) / WHOLE / HOUR

    def mean(values: Floats, weights: Floats) -> float | None:
        return float(values @ weights / weights.sum()) if weights.any() else None

    return {
        "allocated_percent": mean(allocated * scale, lengths),
        "peak_allocated_percent": float(allocated.max() * scale),
        "fragmented_percent": mean(fragmented * scale, lengths),
        "fairness": mean(fairness, lengths * (waiting > 0)),
        "length_s": float(at[-1]),
        **run_figures(played.runs, played.gpus),
        **({} if played.failures is None else {"failures": played.failures, "stranded_gpu_hours": stranded}),
    }


def run_figures(runs: Sequence[Run], gpus: int) -> Figures:
    """Waits are of the jobs that ran to their end."""
    waits = [(max(0, run.waited), run.length, run.job.gpus) for run in runs if run.waited is not None]
    return {
        "jobs": len(runs),
        "unfinished": len(runs) - len(waits),
        "timed_out": sum(run.timed_out for run in runs),
        "gpu_hours": sum(run.job.gpus * run.length for run in runs if run.ended is not None) / WHOLE / HOUR,
        **_wait_figures(waits, gpus),
        "evictions": sum(run.evictions for run in runs),
        "lost_gpu_hours": sum(run.job.gpus * run.lost for run in runs) / WHOLE / HOUR,
    }


def logged_figures(played: Played) -> Figures:
    """The waits that the trace itself records. Empty if it records none."""
    jobs = (run.job for run in played.runs)
    waits = [(job.logged_wait, job.duration, job.gpus) for job in jobs if job.logged_wait is not None]
    return {"jobs": len(waits), **_wait_figures(waits, played.gpus)} if waits else {}


def team_figures(played: Played) -> dict[str, Figures]:
    teams = defaultdict(list)
    for run in played.runs:
        teams[run.team].append(run)
    return {team: run_figures(runs, played.gpus) for team, runs in sorted(teams.items())}


def timed_curves(played: Played) -> dict[str, Curve]:
    """Over seconds, each point a mean of the time around it. `waits` is in seconds, over the percentile of jobs."""
    at, allocated, fragmented, waiting, fairness, evictions = np.array(played.moments, float).T
    edges, scale = np.linspace(0, at[-1] or 1, POINTS + 1), 100 / (played.gpus or 1)

    def over_time(values: Floats) -> Curve:
        area = np.concatenate([[0], np.cumsum(values[:-1] * np.diff(at))])
        return Curve((edges[:-1] + edges[1:]) / 2, np.diff(np.interp(edges, at, area)) / np.diff(edges))

    percentiles = np.linspace(0, 100, POINTS + 1)
    return {
        "allocated": over_time(allocated * scale),
        "fragmented": over_time(fragmented * scale),
        "waiting": over_time(waiting / WHOLE),
        "waits": Curve(percentiles, np.percentile(_waits(played.runs) or [0.0], percentiles, method="inverted_cdf")),
        "fairness": over_time(fairness),
        "evictions": Curve(edges, evictions[np.searchsorted(at, edges, side="right") - 1]),
    }


def _wait_figures(jobs: Sequence[tuple[float, float, int]], gpus: int) -> Figures:
    """Of each job's wait, run time and GPUs. A large job has half of all `gpus`, or more."""
    waits, lengths, sizes = np.array(jobs, float).reshape(-1, 3).T
    large = waits[2 * sizes >= max(1, gpus)]
    slowdowns = np.maximum(1, (waits + lengths) / np.maximum(lengths, SHORT_S))
    return {
        "mean_wait_s": float(waits.mean()) if jobs else None,
        "median_wait_s": float(np.median(waits)) if jobs else None,
        "p95_wait_s": float(np.percentile(waits, 95, method="inverted_cdf")) if jobs else None,
        "longest_wait_s": float(waits.max()) if jobs else None,
        "large_wait_s": float(large.mean()) if len(large) else None,
        "slowdown": float(slowdowns.mean()) if jobs else None,
    }


def _waits(runs: Sequence[Run]) -> list[float]:
    return [max(0, run.waited) for run in runs if run.waited is not None]
