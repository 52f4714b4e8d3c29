"""The columns of the Usage page and the lines of the Fairshare page, as SVG geometry."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

from controlplane.db.usage.models import SAMPLE_INTERVAL_S
from controlplane.selectors.billing.usage import UsageSum


@dataclass(frozen=True, slots=True)
class DayColumn:
    """`x`, `y`, `width` and `height` are percentages."""

    day: date
    #: None for a day that was not booked, which is a gap and not a zero.
    usage: UsageSum | None
    x: str
    y: str
    width: str
    height: str


def day_columns(
    days: Sequence[date], by_day: Sequence[UsageSum], booked: tuple[datetime, datetime] | None
) -> list[DayColumn]:
    used = {each.day: each for each in by_day}
    tallest = max((each.gpu_ms for each in by_day), default=1)
    step, columns = 100 / len(days), []
    for index, day in enumerate(days):
        covered = booked and booked[0].date() <= day <= booked[1].date()
        usage = used.get(day) or (UsageSum(day) if covered else None)
        height = max(100 * usage.gpu_ms / tallest, 0.7) if usage else 100
        percentages = ((index + 0.1) * step, 100 - height, 0.8 * step, height)
        columns.append(DayColumn(day, usage, *(f"{each:.3f}%" for each in percentages)))
    return columns


def history_form(times: Sequence[datetime]) -> str:
    """A path in a box of 100 by 100 that breaks where samples are missing, with its heights left to `history_path`."""
    seconds = max((times[-1] - times[0]).total_seconds(), 1.0)
    steps, before = [], None
    for at in times:
        spot = f"{100 * (at - times[0]).total_seconds() / seconds:.1f} %.1f"
        joined = before is not None and (at - before).total_seconds() < 2 * SAMPLE_INTERVAL_S
        # With round caps, a line of no length shows a lone sample as a dot.
        steps.append(f"L{spot}" if joined else f"M{spot}h0")
        before = at
    return "".join(steps)


def history_path(form: str, usages: Sequence[float], *, top: float) -> str:
    return form % tuple(100 - 100 * usage / (top or 1) for usage in usages)
