"""Tells the API server about the webhooks, and finds out whether it calls them."""

import base64

from controlplane.admission.review import REVIEWED
from controlplane.admission.webhooks import MUTATE_PATH, VALIDATE_PATH
from controlplane.cluster.port import Cluster, Conflict, Refused
from scheduler.manifests.kinds import MUTATING_WEBHOOKS, QUEUE, VALIDATING_WEBHOOKS
from scheduler.manifests.meta import Json

CONFIGURATION_NAME = "pumice-admission"
MUTATING_NAME, VALIDATING_NAME = "defaults.pumice.dev", "validation.pumice.dev"
TIMEOUT_S = 10
_PROBE = "pumice-admission-probe"


def register(cluster: Cluster, url: str, authority_pem: bytes) -> None:
    """Raises ClusterError."""
    for kind, name, path in (
        (MUTATING_WEBHOOKS, MUTATING_NAME, MUTATE_PATH),
        (VALIDATING_WEBHOOKS, VALIDATING_NAME, VALIDATE_PATH),
    ):
        webhooks = [_webhook(name, url.rstrip("/") + path, authority_pem, deletes=kind == VALIDATING_WEBHOOKS)]
        try:
            cluster.create(kind, {"metadata": {"name": CONFIGURATION_NAME}, "webhooks": webhooks})
        except Conflict:
            cluster.patch(kind, "", CONFIGURATION_NAME, {"webhooks": webhooks})


def in_force(cluster: Cluster) -> bool:
    """Whether, in dry runs, a good Queue gets its defaults and a bad one is refused. Raises ClusterError."""
    good = cluster.create(QUEUE, {"metadata": {"name": _PROBE}, "spec": {"weight": 1}}, dry_run=True)
    if "reclaimable" not in good["spec"]:
        return False
    try:
        cluster.create(QUEUE, {"metadata": {"name": _PROBE}, "spec": {"parent": _PROBE}}, dry_run=True)
    except Refused as refusal:
        if VALIDATING_NAME not in str(refusal):
            raise
        return True
    return False


def _webhook(name: str, url: str, authority_pem: bytes, *, deletes: bool) -> Json:
    return {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": url, "caBundle": base64.b64encode(authority_pem).decode()},
        # Work can still be submitted while Pumice is down. What was stored meanwhile is checked when it is read.
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "timeoutSeconds": TIMEOUT_S,
        "rules": [
            {
                "apiGroups": [kind.group],
                "apiVersions": [kind.api_version.rpartition("/")[2]],
                "resources": [kind.plural],
                "operations": [operation for operation in operations if deletes or operation != "DELETE"],
            }
            for kind, operations in REVIEWED.items()
        ],
    }
