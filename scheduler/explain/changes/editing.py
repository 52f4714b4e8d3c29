"""Patching a job wherever it is written: in its Volcano Job, its PodGroup and its pods."""

from collections.abc import Callable

from scheduler.engine.settle import group_for
from scheduler.explain.answers import Patch
from scheduler.explain.changes.base import merge
from scheduler.explain.world import World
from scheduler.manifests import kinds
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.merging import difference, merged
from scheduler.manifests.meta import Json, Manifest
from scheduler.manifests.volcano import batch
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status


def given_objects(world: World, job: Job) -> list[Manifest]:
    """Its Volcano Job, its PodGroup and its pods, as far as they were given."""
    owner = world.get(kinds.JOB, job.owner.key) if job.owner else None
    pods = (world.get(kinds.POD, key) for tasks in job.tasks for key in sorted(tasks))
    return list(filter(None, (owner, world.get(kinds.POD_GROUP, job.key), *pods)))


def unbound_pods(world: World, job: Job) -> list[Pod]:
    keys = sorted((*job.tasks[Status.PENDING], *job.tasks[Status.HELD]))
    return [pod for key in keys if isinstance(pod := world.get(kinds.POD, key), Pod)]


def edit_spec(world: World, job: Job, *, of_job: Json, of_group: Json, annotations: Json | None = None) -> list[Patch]:
    """`annotations` go on the pods, where the PodGroup is only made from those."""
    group = world.get(kinds.POD_GROUP, job.key)
    if job.owner:
        edited = convert(merged(plain(job.owner), {"spec": of_job}), batch.Job)
        before, after = (plain(group_for(world.state, each).spec) for each in (job.owner, edited))
        follows = difference(before, after) if group else {}
        return [merge(job.owner, {"spec": of_job}), *([merge(group, {"spec": follows})] if group and follows else [])]
    if group:
        return [merge(group, {"spec": of_group})]
    return [merge(pod, {"metadata": {"annotations": annotations}}) for pod in unbound_pods(world, job) if annotations]


def edit_pods(world: World, job: Job, edit: Callable[[Json], Json]) -> list[Patch]:
    """`edit` gives the merge patch for one pod's spec, or nothing. A Job's templates are edited too."""
    patches = []
    if job.owner:
        tasks = plain(job.owner.spec.tasks)
        edits = [edit(task.get("template", {}).get("spec") or {}) for task in tasks]
        if any(edits):
            tasks = [
                merged(task, {"template": {"spec": own}}) if own else task
                for task, own in zip(tasks, edits, strict=True)
            ]
            patches.append(merge(job.owner, {"spec": {"tasks": tasks}}))
    return patches + [merge(pod, {"spec": own}) for pod in unbound_pods(world, job) if (own := edit(plain(pod.spec)))]
