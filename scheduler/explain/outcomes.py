"""What settling a world comes to."""

from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from scheduler.explain.answers import JobRef
from scheduler.explain.world import World
from scheduler.manifests import kinds
from scheduler.manifests.gpus import measure, whole_gpus
from scheduler.manifests.kubernetes.operators import WORKLOAD_STATE, WorkloadState
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.plan.plan import Plan
from scheduler.reasons import Reason
from scheduler.reasons.life import Suspended
from scheduler.reasons.redaction import Redactor
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status

_SUSPENDED_PHASES = ("Aborting", "Aborted")


@dataclass(frozen=True, slots=True)
class Settlement:
    #: By key, the jobs that were given their minimum and have kept it.
    started: dict[str, JobRef]
    #: By key, each evicted pod that ran before, as its job with that one pod, and with `gpus` in thousandths.
    evicted: dict[str, JobRef]
    reasons: dict[str, tuple[Reason, ...]]
    #: The keys of the jobs that anything happened to. Settling these alone comes to the same.
    moved: frozenset[str]


def has_started(job: Job) -> bool:
    if job.awaits_release:
        return False
    return job.group is not None and job.ready > 0 and job.has_minimum and not job.tasks[Status.PIPELINED]


def can_only_be_admitted(job: Job) -> bool:
    """Whether somebody else makes its pods, and has not yet."""
    return not (job.templates or any(job.tasks))


def ref_of(job: Job) -> JobRef:
    """What it holds or, if nothing, its minimum."""
    pods = job.count(Status.BOUND)
    gpus = whole_gpus(measure(job.allocated if pods else job.min_resources or job.unbound))
    return JobRef(job.namespace, job.known_as, job.name, job.queue, pods or job.min_member, gpus)


def reasons_in(outcome: Settlement, job: Job) -> tuple[Reason, ...]:
    said = job.group.metadata.annotations.get(WORKLOAD_STATE) if job.group else None
    if said == WorkloadState.SUSPENDED or (job.owner and job.owner.status.state.phase in _SUSPENDED_PHASES):
        return (Suspended(),)
    return outcome.reasons.get(job.key, ())


def settled(world: World) -> Settlement:
    """Within a trial."""
    state = world.state
    waiting = [job for job in state.waiting_jobs() if not has_started(job)]
    plan = world.settle()
    started = {job.key: ref_of(job) for job in waiting if has_started(job)}
    moved = frozenset(each.job for each in plan.bindings).union(
        (each.job for each in plan.evictions),
        (each.job for each in plan.nominations),
        plan.phases,
        plan.hopeless,
        plan.drains,
        plan.kept,
    )
    return Settlement(started, _evicted(world, plan), plan.reasons, moved)


def baseline(world: World) -> Settlement:
    """What happens with no change. Jobs that start have the reasons for which they wait just now."""
    return world.memo.get("baseline", None, (world.version, world.now), lambda: _unchanged(world, None))


def baseline_for(world: World, key: str) -> Settlement:
    """As `baseline`. In a crowded world only that job has reasons, and only it may evict."""
    if not world.is_crowded:
        return baseline(world)
    return world.memo.get("baseline for", key, (world.version, world.now), lambda: _unchanged(world, {key}), 16)


def _unchanged(world: World, only: set[str] | None) -> Settlement:
    with world.trial(only=only, told=only, sifted=only is not None):
        outcome = settled(world)
    if not (told := outcome.started.keys() if only is None else outcome.started.keys() & only):
        return outcome
    with world.trial(only=only, told=told, sifted=only is not None):
        at_first = world.schedule().reasons
    return Settlement(outcome.started, outcome.evicted, at_first | outcome.reasons, outcome.moved)


def more_evicted(outcome: Settlement, than: Settlement) -> tuple[JobRef, ...]:
    by_job: dict[tuple[str, str], JobRef] = {}
    for pod, ref in outcome.evicted.items():
        if pod not in than.evicted:
            known = by_job.get((ref.namespace, ref.group))
            by_job[ref.namespace, ref.group] = (
                replace(ref, pods=known.pods + 1, gpus=known.gpus + ref.gpus) if known else ref
            )
    return tuple(replace(ref, gpus=whole_gpus(ref.gpus)) for _, ref in sorted(by_job.items()))


def as_seen(refs: Iterable[JobRef], redactor: Redactor | None) -> tuple[JobRef, ...]:
    """Those without names come last, by size, so that not even their order tells anything."""
    refs = list(refs)
    if redactor is None:
        return tuple(refs)
    shown = [ref for ref in refs if ref.namespace in redactor.namespaces]
    sizes = sorted((ref.gpus, ref.pods) for ref in refs if ref.namespace not in redactor.namespaces)
    return (*shown, *(JobRef("", "", "", "", pods, gpus) for gpus, pods in reversed(sizes)))


def _evicted(world: World, plan: Plan) -> dict[str, JobRef]:
    evicted: dict[str, JobRef] = {}
    refs: dict[str, JobRef] = {}
    for move in plan.evictions:
        key = f"{move.namespace}/{move.name}"
        pod = world.get(kinds.POD, key)
        if isinstance(pod, Pod) and pod.spec.node_name and (job := world.state.jobs.get(move.job)):
            if job.key not in refs:
                refs[job.key] = ref_of(job)
            evicted[key] = replace(refs[job.key], pods=1, gpus=move.thousandths)
    return evicted
