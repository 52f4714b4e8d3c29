"""What would happen to a set of manifests."""

from dataclasses import dataclass, replace
from pathlib import Path

from controlplane.cluster.scope import current_scope
from controlplane.inputs.files import InputError
from controlplane.offline.answer import Offer, offer_of
from controlplane.offline.manifest_files import ManifestFiles
from scheduler.engine.config import Config
from scheduler.engine.settle import settle, state_of
from scheduler.explain.explanation import explain
from scheduler.explain.outcomes import has_started
from scheduler.explain.world import World
from scheduler.manifests.codec import plain
from scheduler.manifests.kinds import RESERVATION
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, ManifestError
from scheduler.plan.plan import Eviction
from scheduler.plugins.books import BOOKS
from scheduler.reasons import Reason
from scheduler.reasons.life import Suspended
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.times.windows import WindowBook
from scheduler.workloads.jobs import pod_name, total_replicas, with_defaults

MAX_PODS = 1_000_000
#: Each trial of a remedy settles the whole input again. By default, the jobs that get remedies, times the pods that
#: have no node in the input and the jobs that wait, come to no more than this.
REMEDY_BUDGET = 3000


@dataclass(frozen=True)
class JobOutcome:
    queue: str
    phase: str
    ready: int
    minimum: int
    reasons: tuple[Reason, ...]
    #: None if it waits, and was beyond the budget.
    remedies: tuple[Offer, ...] | None = ()


@dataclass(frozen=True)
class Simulation:
    #: Each pod's node, or None. A Volcano Job's pods are listed even if it is not admitted.
    pods: dict[str, str | None]
    jobs: dict[str, JobOutcome]
    #: Unbound pods that name another scheduler.
    left_alone: int
    #: Priority classes that jobs name and no manifest defines.
    unknown_classes: tuple[str, ...]
    evictions: tuple[Eviction, ...]

    def as_json(self) -> Json:
        jobs = {
            key: {
                "phase": job.phase,
                "reasons": [{"code": each.code, "message": each.message} for each in job.reasons],
                "remedies": [
                    {
                        "message": each.message,
                        "patches": plain(each.patches),
                        "proof": each.proof,
                        "evicts": plain(each.evicts),
                    }
                    for each in job.remedies or ()
                ],
            }
            for key, job in self.jobs.items()
        }
        return {"pods": self.pods, "jobs": jobs}


def simulate(files: ManifestFiles, config: Config, now: float, remedies_for: int | None = None) -> Simulation:
    """Looks for the remedies of the first `remedies_for` jobs that wait, or of as many as the budget allows.

    Raises InputError.
    """
    objects = [obj for obj, _ in files.objects.values()]
    scope = current_scope()
    state = state_of([*objects, *files.owners], State(BOOKS, scope))
    for (kind, key), error in (state.set_aside | _newly_refused(state, now)).items():
        _, path = files.objects.get((kind, key), (None, Path("-")))
        raise InputError(f"{path}: {kind} {key}: {error}")
    if sum(total_replicas(job.owner) for job in state.jobs.values() if job.owner) > MAX_PODS:
        raise InputError(f"the Jobs have more than {MAX_PODS:,} pods in all, which is the limit")

    plan = settle(state, config, now)

    given = [obj for obj in objects if isinstance(obj, Pod)]
    pods: dict[str, str | None] = {pod.key: pod.spec.node_name or None for pod in given}
    pods |= dict.fromkeys(f"{each.namespace}/{each.name}" for each in plan.evictions)
    jobs: dict[str, JobOutcome] = {}
    waiting: dict[str, str] = {}
    for key, job in sorted(state.jobs.items(), key=lambda item: _user_name(item[1]) != item[0]):
        suspended = job.owner and job.owner.status.state.phase in ("Aborting", "Aborted")
        if job.group or any(job.tasks) or suspended:
            name = key if _user_name(job) in jobs else _user_name(job)
            reasons = (Suspended(),) if suspended else plan.reasons.get(key, ())
            jobs[name] = JobOutcome(job.queue, job.phase, job.ready, job.min_member, reasons)
            pods |= _pods_of(job)
            if reasons and (suspended or not has_started(job)):
                waiting[name] = key
    if remedies_for is None:
        unplaced = len(pods) - sum(bool(pod.spec.node_name) for pod in given)
        remedies_for = REMEDY_BUDGET // max(1, unplaced + len(waiting))
    world = World([*objects, *files.owners], config, now, scope=scope) if waiting and remedies_for else None
    for number, (name, key) in enumerate(sorted(waiting.items())):
        found = tuple(map(offer_of, explain(world, key).remedies)) if world and number < remedies_for else None
        jobs[name] = replace(jobs[name], remedies=found)
    left_alone = sum(not pod.spec.node_name and pod.spec.scheduler_name not in scope.scheduler_names for pod in given)
    named = {job.group.spec.priority_class_name for job in state.jobs.values() if job.group}
    unknown = tuple(sorted(named - state.priority_classes.keys() - {""}))
    return Simulation(
        dict(sorted(pods.items())), dict(sorted(jobs.items())), left_alone, unknown, tuple(plan.evictions)
    )


def _newly_refused(state: State, now: float) -> dict[tuple[str, str], str]:
    """Reservations, but for those of a cluster that has refused them already."""
    book = state.book(WindowBook)
    return {
        (RESERVATION.name, name): str(found)
        for name, found in book.allotted(now).items()
        if isinstance(found, ManifestError) and book.reservations[name].status.phase != "Refused"
    }


def _user_name(job: Job) -> str:
    """The key of the Volcano Job or lone pod for which the group was made, else the group's own."""
    owner = job.group.metadata.controller if job.group else None
    name = job.owner.metadata.name if job.owner else owner.name if owner and owner.kind == "Pod" else job.name
    return f"{job.namespace}/{name}"


def _pods_of(job: Job) -> dict[str, str | None]:
    pods: dict[str, str | None] = {}
    if job.owner:
        owner = with_defaults(job.owner)
        keys = (
            f"{job.namespace}/{pod_name(owner, task, i)}" for task in owner.spec.tasks for i in range(task.replicas)
        )
        pods = dict.fromkeys(keys)
    return pods | {key: task.node or None for tasks in job.tasks for key, task in tasks.items()}
