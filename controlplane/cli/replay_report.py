"""A replay's report: one HTML file that needs nothing else."""

import math
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

from django.template import Context, Engine

from controlplane.offline.replay.results import LABELS, LOGGED, Result, summary, time_unit, worded
from scheduler.replay.figures import Curve

#: The plot's area within its 480 by 250 picture.
LEFT, RIGHT, TOP, BOTTOM = 52, 466, 24, 208
MAX_ROWS = 30
TIME = "time"
_TEAM_COLUMNS = ("jobs", "gpu_hours", "median_wait_s", "p95_wait_s", "evictions", "unfinished")
_ASKED = "GPUs asked for, % of all"
_FRAGMENTED = "Free GPUs that the trace's pods could not use, averaged over those pods."


class Plot(NamedTuple):
    curve: str
    title: str
    note: str
    x: str
    y: str


FILL_PLOTS = (
    Plot("allocated", "GPUs allocated", "As more and more pods are offered.", _ASKED, "% of all GPUs"),
    Plot("fragmented", "Fragmentation", _FRAGMENTED, _ASKED, "% of all GPUs"),
    Plot("refused", "Turned away", "GPUs of the pods that fitted nowhere.", _ASKED, "% of all GPUs"),
)
TIMED_PLOTS = (
    Plot("allocated", "GPUs allocated", "From the first arrival to the last end.", TIME, "% of all GPUs"),
    Plot("fragmented", "Fragmentation", _FRAGMENTED, TIME, "% of all GPUs"),
    Plot("waiting", "Backlog", "GPUs that waiting jobs ask for.", TIME, "GPUs"),
    Plot("waits", "Waits", "Jobs in order of how long they waited.", "% of jobs", TIME),
    Plot("fairness", "Fairness", "1 when every team holds as much of its fair share as the others.", TIME, "index"),
    Plot("evictions", "Evictions", "Jobs evicted so far.", TIME, "jobs"),
)


class Axis:
    """From 0 to a round number, between two coordinates."""

    def __init__(self, label: str, most: float, start: int, end: int) -> None:
        unit, self.label = time_unit(most) if label == TIME else (1, label)
        most = round(most / unit, 6) or 1
        power = 10 ** math.floor(math.log10(most / 5))
        step = next(power * each for each in (1, 2, 5, 10) if power * each * 7 >= most)
        step = max(step, 1) if label == "jobs" else step
        steps = math.ceil(round(most / step, 6))
        self._start, self._scale = start, (end - start) / (steps * step * unit)
        self.ticks = [(self.place(i * step * unit), f"{i * step:,g}") for i in range(steps + 1)]

    def place(self, value: float) -> str:
        return f"{self._start + value * self._scale:.1f}"


def render_report(title: str, subtitle: str, results: Sequence[Result], notes: Sequence[str] = ()) -> str:
    """It needs no Django settings, so the template is given text alone."""
    first = results[0]
    teams = sorted(first.teams, key=lambda team: -(first.teams[team]["gpu_hours"] or 0))
    unfinished = [(each.config, run.job.name, run.reason) for each in results for run in each.unfinished[:MAX_ROWS]]
    context = {
        "title": title,
        "subtitle": subtitle,
        "notes": notes,
        "logged": LOGGED if first.logged else "",
        "configs": [each.config for each in results],
        "summary": summary(results),
        "plots": [_drawn(plot, results) for plot in (TIMED_PLOTS if first.teams else FILL_PLOTS)],
        "area": {"left": str(LEFT), "right": str(RIGHT)},
        "team_kind": first.team_kind,
        "team_columns": [LABELS[name][0] for name in _TEAM_COLUMNS],
        "teams": [
            (
                team,
                [(each.config, [worded(name, each.teams[team][name]) for name in _TEAM_COLUMNS]) for each in results],
            )
            for team in teams[:MAX_ROWS]
        ],
        "unfinished": unfinished,
        "is_cut": len(teams) > MAX_ROWS or any(len(each.unfinished) > MAX_ROWS for each in results),
    }
    template = Engine().from_string(files(__package__).joinpath("replay_report.html").read_text("utf-8"))
    return template.render(Context(context, use_l10n=False, use_tz=False))


def _drawn(plot: Plot, results: Sequence[Result]) -> dict[str, object]:
    curves: list[Curve] = [each.curves[plot.curve] for each in results]
    x = Axis(plot.x, max(float(each.x.max()) for each in curves), LEFT, RIGHT)
    y = Axis(plot.y, max(float(each.y.max()) for each in curves), BOTTOM, TOP)
    lines = [" ".join(f"{x.place(a)},{y.place(b)}" for a, b in zip(*each, strict=True)) for each in curves]
    return {"title": plot.title, "note": plot.note, "x": x, "y": y, "lines": lines}
