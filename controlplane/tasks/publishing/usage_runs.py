"""What a sighting of a pod books."""

from dataclasses import dataclass

from controlplane.cluster.scope import current_scope
from controlplane.db.mirror.tables import storable_name
from controlplane.db.usage.models import JobWait, PodRun
from scheduler.manifests import names
from scheduler.manifests.amounts import gpus_in, pod_request
from scheduler.manifests.kinds import JOB
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.queues.tenancy import Tenancy

#: More than any node has, and few enough that sums of GPU-seconds fit in 64 bits.
MOST_GPUS = 100_000


@dataclass(slots=True)
class Sighting:
    """A bound pod as last seen, with its group and node, since they may be gone by the time that it is booked."""

    pod: Pod
    group: PodGroup | None = None
    node: Node | None = None
    #: When it was seen to end or go. None if it runs, or had ended before it was first seen.
    left: float | None = None
    #: It went unseen, and `left` is only the last time that it was known to be there.
    vanished: bool = False


def run_of(seen: Sighting, tenancy: Tenancy) -> PodRun | None:
    """None for a pod that holds no GPU or has no start yet, and for another scheduler's outside any tenant."""
    pod, namespace = seen.pod, seen.pod.metadata.namespace
    tenant, foreign = tenancy.tenant_of(namespace), pod.spec.scheduler_name not in current_scope().scheduler_names
    if (foreign and not tenant) or (started := _start(pod)) is None or not (gpus := _gpus(pod)):
        return None
    ended, estimated = _end(seen, started)
    queue = names.DEFAULT_QUEUE if foreign else _queue_named(seen)
    return PodRun(
        uid=pod.metadata.uid,
        tenant=tenant,
        namespace=namespace,
        queue=storable_name(tenancy.queue_for(namespace, queue)),
        gpu_model=storable_name(seen.node.metadata.labels.get(names.GPU_MODEL, "")) if seen.node else "",
        pod=pod.metadata.name,
        job=storable_name(_job_name(seen)),
        node=storable_name(pod.spec.node_name),
        other_scheduler=storable_name(pod.spec.scheduler_name or "default-scheduler") if foreign else "",
        thousandths=1000 * min(gpus, MOST_GPUS),
        started=started,
        ended=None if ended is None else max(started, int(ended)),
        estimated=estimated,
    )


def wait_of(seen: Sighting, run: PodRun) -> JobWait | None:
    """How long the job waited, if this is its first pod. A Job that restarts gets a new PodGroup, but waited once."""
    if run.other_scheduler or not (seen.group and seen.group.metadata.created):
        return None
    group = seen.group.metadata
    owner = group.controller
    made_by_job = owner and (owner.api_version, owner.kind) == (JOB.api_version, JOB.name)
    return JobWait(
        # Users write owner references, so one namespace's uids must not stand for another's.
        uid=storable_name(f"{run.namespace}/{owner.uid if owner and made_by_job else group.uid}"),
        tenant=run.tenant,
        namespace=run.namespace,
        queue=run.queue,
        gpu_model=run.gpu_model,
        started=run.started,
        seconds=max(0, run.started - int(group.created)),
    )


def _gpus(pod: Pod) -> int:
    try:
        return gpus_in(pod_request(pod.spec))
    except ManifestError:
        return 0


def _queue_named(seen: Sighting) -> str:
    if seen.group:
        return seen.group.spec.queue or names.DEFAULT_QUEUE
    noted = seen.pod.metadata.annotations
    return noted.get(names.JOB_QUEUE_NAME) or noted.get(names.POD_QUEUE_NAME) or names.DEFAULT_QUEUE


def _job_name(seen: Sighting) -> str:
    owner = (seen.group and seen.group.metadata.controller) or seen.pod.metadata.controller
    return owner.name if owner else seen.pod.metadata.annotations.get(names.GROUP_NAME, "")


def _start(pod: Pod) -> int | None:
    """A pod holds its GPUs from its binding, also while it pulls its image."""
    scheduled = pod.condition("PodScheduled")
    times = [
        pod.status.start_time,
        scheduled.last_transition_time if scheduled and scheduled.status == "True" else None,
    ]
    return min((int(time.timestamp()) for time in times if time), default=None)


def _end(seen: Sighting, started: int) -> tuple[float | None, bool]:
    """The time, or None while it runs, and whether that is an estimate."""
    status = seen.pod.status
    if not seen.pod.ended:
        return seen.left, seen.vanished
    # A container that never ran has no time, or one of 1970. Those that failed first do not end the pod.
    ends = [each.state.terminated for each in (*status.container_statuses, *status.init_container_statuses)]
    times = [end.finished_at.timestamp() if end and end.finished_at else 0 for end in ends]
    if times and min(times[: len(status.container_statuses)] or times) >= started:
        return max(times), False
    if seen.left is not None:
        return seen.left, seen.vanished
    changes = [each.last_transition_time.timestamp() for each in status.conditions if each.last_transition_time]
    return max([started, *times, *changes]), True
