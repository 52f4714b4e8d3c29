"""The only read path. Each selector takes the `actor` and gives only what they may see."""

from controlplane.selectors.hardware.nodes import (
    NODE_ORDERINGS,
    GpuCounts,
    get_node,
    gpu_totals,
    gpus_by_model,
    list_nodes,
)
from controlplane.selectors.overview import (
    PendingDemand,
    gpus_held,
    longest_waits,
    mirror_revision,
    pending_demand,
    scheduler_health,
    trend,
)
from controlplane.selectors.sharing.queues import get_queue, list_queues, queue_job_counts
from controlplane.selectors.workloads.events import Event, EventList, job_events
from controlplane.selectors.workloads.jobs import (
    JOB_ORDERINGS,
    JobFacets,
    Placement,
    get_job,
    job_facets,
    job_placement,
    job_pods,
    job_state_counts,
    list_jobs,
)

__all__ = [
    "JOB_ORDERINGS",
    "NODE_ORDERINGS",
    "Event",
    "EventList",
    "GpuCounts",
    "JobFacets",
    "PendingDemand",
    "Placement",
    "get_job",
    "get_node",
    "get_queue",
    "gpu_totals",
    "gpus_by_model",
    "gpus_held",
    "job_events",
    "job_facets",
    "job_placement",
    "job_pods",
    "job_state_counts",
    "list_jobs",
    "list_nodes",
    "list_queues",
    "longest_waits",
    "mirror_revision",
    "pending_demand",
    "queue_job_counts",
    "scheduler_health",
    "trend",
]
