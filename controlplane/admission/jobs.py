"""A Job's defaults as JSON, and the refusals that go beyond what `job_problems` judges. Pure."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from controlplane.cluster.scope import current_scope
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.kubernetes.pod import PodTemplate
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.quantity import parse_quantity
from scheduler.manifests.volcano.batch import Job
from scheduler.queues.references import IN_NAMESPACE
from scheduler.workloads.jobs import with_defaults
from scheduler.workloads.templates import containers_of, is_extended
from scheduler.workloads.validation import job_problems
from scheduler.workloads.volumes import is_named_by_volcano

_CHANGEABLE = "an update may change only replicas, minAvailable and priorityClassName; submit a new Job instead"
#: As long as what the API server appends to a `generateName`.
_GENERATED_SUFFIX = "xxxxx"


def defaulted_job(document: Json) -> Json:
    """The document with its defaults, and every field that Pumice does not know. Raises ManifestError."""
    spec = with_defaults(convert({"spec": document.get("spec")}, Job), current_scope()).spec
    given = document.get("spec") or {}
    tasks = [
        {
            **original,
            "name": task.name,
            "minAvailable": task.min_available,
            "maxRetry": task.max_retry,
            "template": task.template,
        }
        for original, task in zip(given.get("tasks") or (), spec.tasks, strict=True)
    ]
    defaults = {
        "queue": _as_reference(spec.queue, document),
        "schedulerName": spec.scheduler_name,
        "maxRetry": spec.max_retry,
        "minAvailable": spec.min_available,
        "plugins": spec.plugins,
        "tasks": tasks,
    }
    return {**document, "spec": {**given, **{field: value for field, value in defaults.items() if value}}}


def _as_reference(queue: str, document: Json) -> str:
    """Pages call a NamespaceQueue by its key, which a Job's schema does not allow."""
    namespace, slash, name = queue.partition("/")
    meta = document.get("metadata")
    return IN_NAMESPACE + name if slash and isinstance(meta, dict) and meta.get("namespace") == namespace else queue


def with_stored_claim_names(document: Json, stored: Json) -> Json:
    """An update from the Job's first manifest lacks the claim names that Volcano has added since.

    Without them the Job would get new, empty claims. Raises ManifestError.
    """
    old = convert({part: stored.get(part) for part in ("metadata", "spec")}, Job)
    names = {each.mount_path: each.volume_claim_name for each in old.spec.volumes if is_named_by_volcano(old, each)}
    if not names or not (given := convert({"spec": document.get("spec")}, Job).spec.volumes):
        return document
    volumes = [
        {**original, "volumeClaimName": names[volume.mount_path]}
        if volume.mount_path in names and volume.volume_claim is not None and not volume.volume_claim_name
        else original
        for original, volume in zip(document["spec"]["volumes"], given, strict=True)
    ]
    return {**document, "spec": {**document["spec"], "volumes": volumes}}


def new_job_problems(job: Job) -> list[ManifestError]:
    meta = job.metadata
    if not meta.name:
        job = replace(job, metadata=replace(meta, name=meta.generate_name + _GENERATED_SUFFIX))
    return job_problems(job) or list(_unlimited_devices(job))


def job_change_problems(old: Job, new: Job) -> list[ManifestError]:
    """Both have their defaults."""
    before, after = _fixed(old), _fixed(new)
    changed = [f"spec.{field}" for field in _differing(before, after) if field != "tasks"]
    if len(old.spec.tasks) != len(new.spec.tasks):
        changed.append("spec.tasks")
    else:
        for position, tasks in enumerate(zip(before.get("tasks", ()), after.get("tasks", ()), strict=True)):
            changed += (f"spec.tasks[{position}].{field}" for field in _differing(*tasks))
    return [ManifestError(", ".join(changed), _CHANGEABLE)] if changed else []


def _unlimited_devices(job: Job) -> Iterator[ManifestError]:
    """The engine can place such a pod, so `simulate` takes it, but an API server would refuse it."""
    for number, task in enumerate(job.spec.tasks):
        for group, position, container in containers_of(convert(task.template, PodTemplate).spec):
            for resource, quantity in container.resources.requests.items():
                if is_extended(resource) and resource not in container.resources.limits:
                    field = f"spec.tasks[{number}].template.spec.{group}[{position}].resources.limits.{resource}"
                    yield ManifestError(field, f"Kubernetes needs a limit equal to the request; set it to {quantity}")


def _fixed(job: Job) -> Json:
    """The part of the spec that no update may change."""
    tasks = tuple(replace(task, replicas=0, min_available=None) for task in job.spec.tasks)
    spec: Json = plain(replace(job.spec, min_available=0, priority_class_name="", tasks=tasks))
    return {field: _by_meaning(value, field) for field, value in spec.items()}


def _by_meaning(value: object, field: str, parent: str = "") -> object:
    """Go clients respell what they have not changed: they add `resources: {}`, and write 0.5 as 500m and 1m as 1m0s."""
    if isinstance(value, dict):
        items = {key: _by_meaning(item, key, field) for key, item in value.items()}
        # A plugin with no flags is still there.
        return {key: item for key, item in items.items() if field == "plugins" or item not in (None, "", {}, [])}
    if isinstance(value, list):
        return [_by_meaning(item, field) for item in value]
    with suppress(ValueError):
        if isinstance(value, str | int | float) and (parent in ("requests", "limits") or field == "sizeLimit"):
            return parse_quantity(value)
        if isinstance(value, str) and field in ("timeout", "runningEstimate"):
            return parse_duration(value)
    return value


def _differing(before: Json, after: Json) -> list[str]:
    return sorted(field for field in before.keys() | after.keys() if before.get(field) != after.get(field))
