"""Takes the one Job out of what a user sent, and finds every reason to refuse it."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from django.core.exceptions import ValidationError

from controlplane.admission.guards.confinement import Allowance, confinement_problems
from controlplane.admission.jobs import defaulted_job, new_job_problems
from controlplane.admission.lookups import Lookups
from controlplane.admission.unknown_fields import unknown_fields
from controlplane.admission.work import Work, work_problems
from controlplane.cluster.port import Cluster
from controlplane.db.tenants.models import Tenant
from controlplane.inputs.documents import InputError, parse_documents
from controlplane.services.checks import NAME_RULE
from controlplane.services.quantities import unit_problem
from controlplane.services.tenancy.tenant_manifests import stand_in_name
from controlplane.services.writing import find_object
from scheduler.manifests.codec import convert
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kinds import JOB, NAMESPACE, PRIORITY_CLASS, Kind
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.quantity import QuantityError
from scheduler.manifests.volcano.batch import Job
from scheduler.queues.time_limits import asks_too_much, duration_problems
from scheduler.workloads.validation import MAX_PROBLEMS

#: With its aliases written out.
MAX_MANIFEST_BYTES = 256 * 1024
_SERVER_OWNED = (
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds"),
)


def parse_manifest(text: str) -> list[Any]:
    """The documents of some YAML or JSON, for `only_job`. Raises ValidationError."""
    if len(data := text.encode(errors="replace")) > MAX_MANIFEST_BYTES:
        raise ValidationError(f"The manifest is larger than {MAX_MANIFEST_BYTES // 1024} KiB.")
    try:
        return parse_documents(data)
    except InputError as error:
        raise ValidationError(str(error)) from None


def only_job(documents: object, namespace: str = "") -> Json:
    """The Job in a document, a list of them or a `List`, as a new object. Raises ValidationError."""
    _require_small_json(documents)
    found = list(_objects(documents))
    if len(found) != 1:
        raise ValidationError(f"Give one Volcano Job; this has {len(found) or 'no'} objects.")
    job = found[0]
    if not isinstance(job, dict):
        raise ValidationError(f"Expected a Job with apiVersion, kind, metadata and spec, not {job!r:.60}.")
    wanted = {"apiVersion": JOB.api_version, "kind": JOB.name}
    if wrong := [key for key, value in wanted.items() if job.get(key) != value]:
        raise ValidationError({key: f"Only a Volcano Job can be submitted here; use {wanted[key]}." for key in wrong})
    if not isinstance(job.get("metadata") or {}, dict):
        raise ValidationError({"metadata": "Expected an object, with the Job's name."})
    return as_new(job, namespace)


def as_new(job: Json, namespace: str = "") -> Json:
    """Without what the API server writes, so that the output of `kubectl get -o yaml` can be submitted again."""
    metadata = {key: value for key, value in (job.get("metadata") or {}).items() if key not in _SERVER_OWNED}
    metadata["namespace"] = metadata.get("namespace") or namespace or "default"
    return {key: value for key, value in job.items() if key != "status"} | {"metadata": metadata}


def submission_problems(cluster: Cluster, document: Json, confined_to: Tenant | None = None) -> list[ManifestError]:
    """Admission stops at the first kind of problem. This goes on, so that one try shows all that is to mend."""
    problems = list(islice(unknown_fields(document), MAX_PROBLEMS))
    if confined_to:
        problems += islice(
            confinement_problems(document, Allowance(confined_to.service_accounts, confined_to.ipc_lock)), MAX_PROBLEMS
        )
    try:
        job = convert(defaulted_job(document), Job)
        problems += [*new_job_problems(job), *duration_problems(job.metadata)]
        problems += islice(_unit_problems(job), MAX_PROBLEMS)
    except ManifestError as error:
        return [*problems, error]
    namespace, lookups = job.metadata.namespace, Lookups(cluster, None)
    problems += _name_problems(cluster, job)
    directory = lookups.directory(namespace if is_dns_subdomain(namespace) else "default")
    # Unless a Queue of the tenant lists the namespace, the cluster would take its work with no quota at all.
    is_stand_in = confined_to and directory.tenancy.default_queues.get(namespace) == stand_in_name(confined_to.name)
    if confined_to and (is_stand_in or directory.tenancy.tenant_of(namespace) != confined_to.name):
        return [*problems, ManifestError("spec.queue", f"{confined_to} has no quota in {namespace}; ask an admin")]
    refusals = work_problems(Work.of(job), directory, lookups.default_classes())
    queue = directory.tenancy.queue_for(namespace, job.spec.queue)
    return problems + (refusals or asks_too_much(job.metadata, queue, directory))


def name_taken(namespace: str, name: str) -> ManifestError:
    return ManifestError("metadata.name", f"a job named {name} exists already in {namespace}; choose another name")


def _name_problems(cluster: Cluster, job: Job) -> Iterator[ManifestError]:
    meta, priority = job.metadata, job.spec.priority_class_name
    if not (meta.name or meta.generate_name):
        yield ManifestError("metadata.name", "it is missing; name the Job")
    elif not is_dns_subdomain(meta.name or f"{meta.generate_name}x"):
        yield ManifestError("metadata.name", NAME_RULE)
    if not _exists(cluster, NAMESPACE, meta.namespace):
        yield ManifestError("metadata.namespace", f"there is no namespace {meta.namespace[:64]!r}; name another")
    elif _exists(cluster, JOB, meta.name, meta.namespace):
        yield name_taken(meta.namespace, meta.name)
    if priority and not _exists(cluster, PRIORITY_CLASS, priority):
        problem = f"there is no priority class {priority[:64]!r}, so its pods would be refused; name another, or none"
        yield ManifestError("spec.priorityClassName", problem)


def _unit_problems(job: Job) -> Iterator[ManifestError]:
    """What cannot be read here is admission's to report."""
    for number, task in enumerate(job.spec.tasks):
        with suppress(AttributeError, TypeError, QuantityError):
            for key in ("containers", "initContainers"):
                for position, container in enumerate(task.template.get("spec", {}).get(key) or ()):
                    at = f"spec.tasks[{number}].template.spec.{key}[{position}].resources"
                    for side in ("requests", "limits"):
                        for resource, amount in ((container.get("resources") or {}).get(side) or {}).items():
                            if problem := unit_problem(resource, str(amount)):
                                yield ManifestError(f"{at}.{side}.{resource}", problem)


def _exists(cluster: Cluster, kind: Kind, name: str, namespace: str = "") -> bool:
    return bool(is_dns_subdomain(name) and find_object(cluster, kind, name, namespace))


def _objects(value: Any) -> Iterator[object]:
    if isinstance(value, dict) and str(value.get("kind")).endswith("List") and "items" in value:
        value = value["items"]
    if isinstance(value, list):
        for item in value:
            yield from _objects(item)
    elif value is not None:
        yield value


def _require_small_json(documents: object) -> None:
    """YAML has values that JSON lacks, and its aliases can make a short text into a huge object."""
    left, size = [documents], 0
    while left:
        value = left.pop()
        size += len(value) + 1 if isinstance(value, str) else 1
        if size > MAX_MANIFEST_BYTES:
            raise ValidationError(f"The manifest is larger than {MAX_MANIFEST_BYTES // 1024} KiB.")
        if isinstance(value, dict):
            if odd := [key for key in value if not isinstance(key, str)]:
                raise ValidationError(f"A key is read as {odd[0]!r:.60}, not as text. Put it in quotes.")
            left += [*value, *value.values()]
        elif isinstance(value, list):
            left += value
        elif isinstance(value, int | float) and not -(2**63) <= value < 2**63:
            raise ValidationError("A number is too large, or is not a number. Put it in quotes if it is text.")
        elif not isinstance(value, str | int | float | None):
            raise ValidationError(f"A manifest cannot hold the value {value!r:.60}. Remove its YAML tag.")
