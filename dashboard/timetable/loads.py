"""How many GPUs of each row are taken at each step of the view, as one array."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from controlplane.selectors.time.timetable import SeenStay
from dashboard.timetable.axis import STEPS, TimeAxis
from dashboard.timetable.lanes import is_undated

#: From the bottom up.
LAYERS = ("chosen", "endless", "limited", "estimated", "kept", "planned", "in-use")


def ending_of(stay: SeenStay) -> str:
    return "endless" if stay.end is None else "limited" if stay.basis == "limit" else "estimated"


def loads_of(
    stays: Sequence[SeenStay], row_of: Mapping[str, int], rows: int, axis: TimeAxis, chosen: Collection[str]
) -> NDArray[np.int64]:
    """Thousandths by row, layer and step. A stay's start and end round alike, so those that follow do not overlap."""
    dated = [stay for stay in stays if not is_undated(stay)]
    parts = [
        (at, row, amount)
        for at, stay in enumerate(dated)
        for node, amount in stay.nodes.items()
        if (row := row_of.get(node)) is not None
    ]
    changes = np.zeros((rows, len(LAYERS), STEPS + 1), np.int64)
    if parts:
        which, row, amount = np.array(parts, np.int64).T
        layer = np.array([LAYERS.index(layer_of(stay, chosen)) for stay in dated])[which]
        starts = [-np.inf if stay.standing == "running" else stay.start for stay in dated]
        times = np.array([starts, [np.inf if stay.end is None else stay.end for stay in dated]], np.float64)
        first, last = np.floor((times - axis.start) / axis.length * STEPS).clip(0, STEPS).astype(np.int64)[:, which]
        np.add.at(changes, (row, layer, first), amount)
        np.add.at(changes, (row, layer, np.maximum(first, last)), -amount)
    return changes.cumsum(axis=2)[:, :, :STEPS]


def layer_of(stay: SeenStay, chosen: Collection[str]) -> str:
    if stay.is_hidden:
        return "in-use"
    return "chosen" if stay.job in chosen else ending_of(stay) if stay.standing == "running" else stay.standing
