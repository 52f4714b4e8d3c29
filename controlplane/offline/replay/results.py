"""One config's replay, as JSON and as rows of text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from scheduler.manifests.meta import Json
from scheduler.replay import figures
from scheduler.replay.figures import Curve, Figures
from scheduler.replay.fill import Filled
from scheduler.replay.timed import Played, Run

LOGGED = "as logged"
TIME_UNITS = ((86400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"))


@dataclass(frozen=True)
class Result:
    config: str
    figures: Figures
    curves: dict[str, Curve]
    #: What only JSON has.
    details: Json
    team_kind: str = ""
    teams: dict[str, Figures] = field(default_factory=dict)
    unfinished: Sequence[Run] = ()
    #: What the trace itself records, of the same figures.
    logged: Figures = field(default_factory=dict)

    def as_json(self) -> Json:
        return {"config": self.config, **self.figures, **self.details} | (
            {"logged": self.logged} if self.logged else {}
        )


def of_fill(config: str, filled: Filled) -> Result:
    placements = [
        {"pod": pod.name, "node": seat.node if seat else None, "cards": list(seat.cards) if seat else []}
        for pod, seat, _, _ in filled.offers
    ]
    return Result(config, figures.fill_figures(filled), figures.fill_curves(filled), {"placements": placements})


def of_play(config: str, played: Played) -> Result:
    teams, unfinished = figures.team_figures(played), [run for run in played.runs if run.ended is None]
    details = {"teams_are": f"{played.team_kind}s", "teams": teams, "runs": list(map(_run_as_json, played.runs))}
    curves, logged = figures.timed_curves(played), figures.logged_figures(played)
    return Result(config, figures.timed_figures(played), curves, details, played.team_kind, teams, unfinished, logged)


def time_unit(seconds: float) -> tuple[int, str]:
    """The largest of which that is at least two."""
    return next((unit for unit in TIME_UNITS if seconds >= 2 * unit[0]), TIME_UNITS[-1])


def _time(seconds: float) -> str:
    length, unit = time_unit(seconds)
    return f"{seconds / length:,.{int(length > 1)}f} {unit}"


_percent, _count, _hours = "{:.2f}%".format, "{:,.0f}".format, "{:,.1f}".format
#: In the order in which they are shown.
LABELS: Mapping[str, tuple[str, Callable[[float], str]]] = {
    "allocated_percent": ("GPUs allocated", _percent),
    "peak_allocated_percent": ("GPUs allocated at the peak", _percent),
    "fragmented_percent": ("GPUs fragmented", _percent),
    "first_refusal_percent": ("Asked for at the first refusal", _percent),
    "pods_offered": ("Pods offered", _count),
    "pods_placed": ("Pods placed", _count),
    "jobs": ("Jobs", _count),
    "unfinished": ("Unfinished", _count),
    "timed_out": ("Ended at their time limit", _count),
    "gpu_hours": ("GPU-hours", _hours),
    "mean_wait_s": ("Mean wait", _time),
    "median_wait_s": ("Median wait", _time),
    "p95_wait_s": ("Wait, 95th percentile", _time),
    "longest_wait_s": ("Longest wait", _time),
    "large_wait_s": ("Mean wait of large jobs", _time),
    "slowdown": ("Mean bounded slowdown", "{:,.1f}".format),
    "fairness": ("Fairness", "{:.3f}".format),
    "evictions": ("Evictions", _count),
    "lost_gpu_hours": ("GPU-hours lost", _hours),
    "failures": ("Node failures", _count),
    "stranded_gpu_hours": ("GPU-hours stranded by them", _hours),
    "length_s": ("Length", _time),
}


def worded(name: str, value: float | None) -> str:
    return "-" if value is None else LABELS[name][1](value)


def summary(results: Sequence[Result]) -> list[list[str]]:
    """A row for each figure: its label, and each config's value, and the log's own if the trace has any."""
    columns = [*(each.figures for each in results), *filter(None, [results[0].logged])]
    shown = (name for name in LABELS if name in results[0].figures)
    return [
        [LABELS[name][0], *(worded(name, each[name]) if name in each else "" for each in columns)] for name in shown
    ]


def _run_as_json(run: Run) -> Json:
    return {
        "job": run.job.name,
        "team": run.team,
        "submitted_s": run.job.submitted,
        "started_s": run.started,
        "ended_s": run.ended,
        "wait_s": run.waited,
        "timed_out": run.timed_out,
        "evictions": run.evictions,
        "reason": run.reason or None,
    }
