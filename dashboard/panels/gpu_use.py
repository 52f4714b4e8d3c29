"""Measured use, as the GPUs page shows it beside allocation."""

from typing import Any

from controlplane.selectors.hardware.gpu_use import MeasuredUse
from controlplane.selectors.hardware.nodes import GpuCounts
from dashboard.panels.bars import stacked_bar
from scheduler.state.readings import IDLE_MINUTES, IDLE_PERCENT, MEAN_MINUTES

USE_TERMS = {"mean_minutes": MEAN_MINUTES, "idle_minutes": IDLE_MINUTES, "idle_percent": IDLE_PERCENT}


def use_of_model(use: MeasuredUse | None, counts: GpuCounts) -> dict[str, Any] | None:
    """Its bar has the scale of the bar of allocation."""
    if not (use and (own := use.by_model.get(counts.gpu_model))):
        return None
    label = f"Measured use equals {own.busy:.1f} of {counts.total} GPUs"
    return {
        "busy": own.busy,
        "measured": own.measured,
        "is_partial": own.measured < counts.total,
        "bar": stacked_bar({"used": round(own.busy * 100)}, scale=counts.total * 100, label=label),
    }
