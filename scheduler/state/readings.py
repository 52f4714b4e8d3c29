"""What a metrics source says of the nodes."""

import msgspec

#: The seconds over which the plugin `usage` takes its means.
USAGE_PERIOD = 600
#: A reading that is older than this counts as none.
FRESH_S = 300.0
MEAN_MINUTES = 10
#: A GPU is idle if one pod has held it for this long, and its use has stayed below this.
IDLE_MINUTES, IDLE_PERCENT = 30, 5


class Reading(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One node's mean load, in percent of its capacity, and when that was known to hold."""

    cpu: float
    memory: float
    at: float


class Measurement(msgspec.Struct, frozen=True):
    """One poll. It replaces the one before it whole."""

    at: float = 0.0
    #: The seconds between two polls, which is how long a pod that has started stays unseen.
    interval: float = 0.0
    #: By the seconds that the means span, then by node.
    means: dict[int, dict[str, Reading]] = {}
