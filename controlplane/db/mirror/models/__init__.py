"""The mirror's tables.

Amounts are JSON in the units of `quantity`, since they can exceed 64 bits. The `gpus` columns repeat them
for sorting and summing, in whole GPUs rounded up, and stop at `LARGEST_COUNT`. The `thousandths` columns are exact.
"""

from controlplane.db.mirror.models.base import LARGEST_COUNT, LONGEST_NAME, Mirrored, as_gpus
from controlplane.db.mirror.models.jobs import BROKEN, ENDED_STATES, STARTING, Job, JobKind, JobState, Pod
from controlplane.db.mirror.models.nodes import GPU_STATES, HyperNode, Node, NodeState
from controlplane.db.mirror.models.queues import (
    QUOTA_PREFIX,
    SHUT_STATES,
    TIME_SETTINGS,
    JobQueue,
    Queue,
    quantities_of,
)
from controlplane.db.mirror.models.reservations import Reservation, ReservationPhase
from controlplane.db.mirror.models.status import HEALTH_LIFETIME, Revision, SchedulerHealth, TrendSample

__all__ = [
    "BROKEN",
    "ENDED_STATES",
    "GPU_STATES",
    "HEALTH_LIFETIME",
    "LARGEST_COUNT",
    "LONGEST_NAME",
    "QUOTA_PREFIX",
    "SHUT_STATES",
    "STARTING",
    "TIME_SETTINGS",
    "HyperNode",
    "Job",
    "JobKind",
    "JobQueue",
    "JobState",
    "Mirrored",
    "Node",
    "NodeState",
    "Pod",
    "Queue",
    "Reservation",
    "ReservationPhase",
    "Revision",
    "SchedulerHealth",
    "TrendSample",
    "as_gpus",
    "quantities_of",
]
