"""What a tenant's people may not submit. Pumice creates their jobs with its own rights, so RBAC does not stop them.

The same goes for the pods of a Job that they make with `kubectl`. Queues and priority classes are judged in `work`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from controlplane.admission.guards.pod_security import IPC_LOCK, annotations_at, baseline_problems, values_at
from controlplane.admission.tls.callers import PASS
from controlplane.cluster.scope import current_scope
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.names import EXPECTED_RUNTIME, MAX_RUNTIME, TENANT_IPC_LOCK, TENANT_SERVICE_ACCOUNTS, USER
from scheduler.manifests.volcano.scheduling import Queue
from scheduler.queues.tenancy import Tenancy

_TEMPLATES = "spec.tasks[].template"
_DEFAULT_ACCOUNT = "default"
_OWN_MARKS = "pumice.dev/"
#: They tell the sandbox how to run a pod.
_SANDBOX_MARKS = f"{_OWN_MARKS}sandbox-"
#: Admission writes the last two, so a stored Job can be submitted again as it is.
_OPEN_MARKS = (EXPECTED_RUNTIME, MAX_RUNTIME, USER, PASS)
_EPHEMERAL_CLAIMS = f"{_TEMPLATES}.spec.volumes[].ephemeral.volumeClaimTemplate.spec"
_FORBIDDEN = {
    f"{_TEMPLATES}.spec.nodeName": "it would skip the scheduler and the quota; use a nodeSelector",
    **dict.fromkeys(
        ("spec.volumes[].volumeClaim.volumeName", f"{_EPHEMERAL_CLAIMS}.volumeName"),
        "a tenant cannot pick one of the cluster's volumes; use a storageClassName, or an existing claim",
    ),
    "metadata.finalizers[]": "it could keep the job from ever being deleted; remove it",
}


class Allowance(NamedTuple):
    """What an admin has allowed a tenant's jobs."""

    service_accounts: Sequence[str] = ()
    ipc_lock: bool = False

    @classmethod
    def in_namespace(cls, namespace: str, queues: Mapping[str, Queue]) -> "Allowance":
        """As its tenant's default Queue says."""
        queue = queues.get(Tenancy(queues.values()).default_queues.get(namespace, ""))
        marks = queue.metadata.annotations if queue else {}
        accounts = filter(None, marks.get(TENANT_SERVICE_ACCOUNTS, "").split(","))
        return cls(tuple(accounts), marks.get(TENANT_IPC_LOCK) == "true")


def confinement_problems(job: Json, allowed: Allowance) -> Iterator[ManifestError]:
    """`job` is in one of the tenant's namespaces."""
    namespace = job["metadata"]["namespace"]
    for spec in ("spec", f"{_TEMPLATES}.spec"):
        yield from _only(job, f"{spec}.schedulerName", current_scope().scheduler_names, "scheduler")
    for key in ("serviceAccountName", "serviceAccount"):
        accounts = sorted({_DEFAULT_ACCOUNT, *allowed.service_accounts})
        yield from _only(job, f"{_TEMPLATES}.spec.{key}", accounts, "service account")
    yield from _only(job, f"{_TEMPLATES}.metadata.namespace", [namespace], "namespace")
    for path, why in _FORBIDDEN.items():
        yield from (ManifestError(field, why) for field, _ in values_at(job, path))
    # Annotations pass to the PodGroup and the pods, where Pumice keeps its own records.
    yield from _own_marks(job, "")
    for field, template in values_at(job, _TEMPLATES):
        yield from _own_marks(template, field)
        yield from baseline_problems(template, field, (IPC_LOCK,) * allowed.ipc_lock)


def _own_marks(document: Json, at: str) -> Iterator[ManifestError]:
    for field, _ in annotations_at(document, at, _is_closed):
        yield ManifestError(field, f"only Pumice and admins may set annotations under {_OWN_MARKS}; remove it")


def _is_closed(key: str) -> bool:
    return key.startswith(_OWN_MARKS) and key not in _OPEN_MARKS and not key.startswith(_SANDBOX_MARKS)


def _only(job: Json, path: str, allowed: Sequence[str], noun: str) -> Iterator[ManifestError]:
    advice = f"use {' or '.join(allowed)}, or leave it out"
    for field, value in values_at(job, path):
        if value not in allowed:
            yield ManifestError(field, f"your tenant may not use the {noun} {value!r:.64}; {advice}")
