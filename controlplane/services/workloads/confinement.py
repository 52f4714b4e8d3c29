"""What a tenant's people may not submit. Pumice creates their jobs with its own rights, so RBAC does not stop them.

Queues and priority classes are for admission, which holds `kubectl` to the same limits.
"""

from collections.abc import Iterator, Sequence

from controlplane.cluster.scope import current_scope
from controlplane.db.tenants.models import Tenant
from controlplane.services.workloads.pod_security import annotations_at, baseline_problems, values_at
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.names import EXPECTED_RUNTIME, MAX_RUNTIME, USER

_TEMPLATES = "spec.tasks[].template"
_DEFAULT_ACCOUNT = "default"
_OWN_MARKS = "pumice.dev/"
#: The user is overwritten, so a stored Job can be submitted again as it is.
_OPEN_MARKS = (EXPECTED_RUNTIME, MAX_RUNTIME, USER)
_EPHEMERAL_CLAIMS = f"{_TEMPLATES}.spec.volumes[].ephemeral.volumeClaimTemplate.spec"
_FORBIDDEN = {
    f"{_TEMPLATES}.spec.nodeName": "it would skip the scheduler and the quota; use a nodeSelector",
    **dict.fromkeys(
        ("spec.volumes[].volumeClaim.volumeName", f"{_EPHEMERAL_CLAIMS}.volumeName"),
        "a tenant cannot pick one of the cluster's volumes; use a storageClassName, or an existing claim",
    ),
    "metadata.finalizers[]": "it could keep the job from ever being deleted; remove it",
}


def confinement_problems(job: Json, tenant: Tenant) -> Iterator[ManifestError]:
    """`job` is in one of the tenant's namespaces."""
    namespace = job["metadata"]["namespace"]
    for spec in ("spec", f"{_TEMPLATES}.spec"):
        yield from _only(job, f"{spec}.schedulerName", current_scope().scheduler_names, "scheduler")
    for key in ("serviceAccountName", "serviceAccount"):
        accounts = sorted({_DEFAULT_ACCOUNT, *tenant.service_accounts})
        yield from _only(job, f"{_TEMPLATES}.spec.{key}", accounts, "service account")
    yield from _only(job, f"{_TEMPLATES}.metadata.namespace", [namespace], "namespace")
    for path, why in _FORBIDDEN.items():
        yield from (ManifestError(field, why) for field, _ in values_at(job, path))
    # A Job's annotations pass to its PodGroup, where Pumice keeps its own records.
    for field, _ in annotations_at(job, "", lambda key: key.startswith(_OWN_MARKS) and key not in _OPEN_MARKS):
        yield ManifestError(field, f"only Pumice and admins may set annotations under {_OWN_MARKS}; remove it")
    for field, template in values_at(job, _TEMPLATES):
        yield from baseline_problems(template, field)


def _only(job: Json, path: str, allowed: Sequence[str], noun: str) -> Iterator[ManifestError]:
    advice = f"use {' or '.join(allowed)}, or leave it out"
    for field, value in values_at(job, path):
        if value not in allowed:
            yield ManifestError(field, f"your tenant may not use the {noun} {value!r:.64}; {advice}")
