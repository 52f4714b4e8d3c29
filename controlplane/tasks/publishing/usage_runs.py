"""What a sighting of a pod books."""

from collections.abc import Sequence

from controlplane.cluster.scope import current_scope
from controlplane.cluster.workloads import controller_of
from controlplane.db.mirror.tables import storable_name
from controlplane.db.usage.models import JobWait, PodRun
from controlplane.runtime.receipts.sightings import Measure, Sighting, end_of
from scheduler.manifests import names
from scheduler.manifests.gpus import ONE
from scheduler.manifests.kinds import JOB
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.queues.tenancy import Tenancy
from scheduler.workloads.pod_sets import has_joined

#: More than any node has, and few enough that sums of them over seconds fit in 64 bits.
MOST_THOUSANDTHS = 100_000 * ONE


def measures_of(seen: Sighting, tenancy: Tenancy) -> list[Measure]:
    """As they are stored. Another scheduler's pod outside any tenant is charged nothing."""
    if _is_foreign(seen.pod) and not tenancy.tenant_of(seen.pod.metadata.namespace):
        return []
    return [Measure(at, storable_name(model), min(held, MOST_THOUSANDTHS)) for at, model, held in seen.measures]


def run_of(seen: Sighting, measures: Sequence[Measure], tenancy: Tenancy) -> PodRun | None:
    """The whole run, with the measure that it began with. None for a pod that has no start yet."""
    pod, namespace = seen.pod, seen.pod.metadata.namespace
    tenant, foreign = tenancy.tenant_of(namespace), _is_foreign(pod)
    if (started := _start(pod)) is None:
        return None
    first = measures[0] if measures else Measure(started, "", 0)
    first = next((each for each in reversed(measures) if each.since <= started), first)
    ended, estimated = end_of(seen, started)
    is_alone = foreign and not has_joined(pod, seen.group)
    queue = names.DEFAULT_QUEUE if is_alone else _queue_named(seen)
    return PodRun(
        uid=pod.metadata.uid,
        tenant=tenant,
        namespace=namespace,
        queue=storable_name(tenancy.queue_for(namespace, queue)),
        gpu_model=first.model,
        user="" if is_alone else storable_name((seen.group or pod).metadata.annotations.get(names.USER, "")),
        pod=pod.metadata.name,
        job=storable_name(_job_name(seen)),
        node=storable_name(pod.spec.node_name),
        other_scheduler=storable_name(pod.spec.scheduler_name or "default-scheduler") if foreign else "",
        thousandths=first.thousandths,
        started=started,
        ended=None if ended is None else max(started, int(ended)),
        estimated=estimated,
    )


def wait_of(seen: Sighting, run: PodRun) -> JobWait | None:
    """How long the job waited, if this is its first pod. A Job that restarts gets a new PodGroup, but waited once."""
    if run.other_scheduler or not (run.thousandths and seen.group and seen.group.metadata.created):
        return None
    group = seen.group.metadata
    owner = controller_of(group, JOB)
    return JobWait(
        # Users write owner references, so one namespace's uids must not stand for another's.
        uid=storable_name(f"{run.namespace}/{owner.uid if owner else group.uid}"),
        tenant=run.tenant,
        namespace=run.namespace,
        queue=run.queue,
        gpu_model=run.gpu_model,
        user=run.user,
        started=run.started,
        seconds=max(0, run.started - int(group.created)),
    )


def _is_foreign(pod: Pod) -> bool:
    return pod.spec.scheduler_name not in current_scope().scheduler_names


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
