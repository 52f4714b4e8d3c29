"""Tells the API server about the webhooks, and finds out whether it calls them."""

import base64
import re
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from controlplane.admission.review import DEFAULTED, REVIEWED, Operation
from controlplane.admission.webhooks import MUTATE_PATH, VALIDATE_PATH
from controlplane.cluster.port import Cluster, NotFound, Refused
from scheduler.manifests.kinds import MUTATING_WEBHOOKS, QUEUE, VALIDATING_WEBHOOKS, Kind
from scheduler.manifests.meta import Json

CONFIGURATION_NAME = "pumice-admission"
MUTATING_NAME, VALIDATING_NAME = "defaults.pumice.dev", "validation.pumice.dev"
TIMEOUT_S = 10
_PROBE = "pumice-admission-probe"
_SERVICE_HOST = re.compile(r"(?P<name>[^.]+)\.(?P<namespace>[^.]+)\.svc")
#: A PodGroup has no status subresource, so without this every write of its status would wait for the webhook.
_NO_STATUS = {
    "name": "not-a-podgroups-status",
    "expression": "request.operation != 'UPDATE' || request.kind.kind != 'PodGroup' || "
    "has(object.spec) && (!has(oldObject.spec) || object.spec != oldObject.spec)",
}


def register(cluster: Cluster, url: str, bundle: bytes) -> bool:
    """Makes both configurations as they should be. Returns whether either was not. Raises ClusterError."""
    base, changed = url.rstrip("/"), False
    mutating = _webhook(MUTATING_NAME, base + MUTATE_PATH, bundle, DEFAULTED) | {"reinvocationPolicy": "Never"}
    validating = _webhook(VALIDATING_NAME, base + VALIDATE_PATH, bundle, REVIEWED) | {"matchConditions": [_NO_STATUS]}
    for kind, webhook in ((MUTATING_WEBHOOKS, mutating), (VALIDATING_WEBHOOKS, validating)):
        try:
            if cluster.get(kind, "", CONFIGURATION_NAME).get("webhooks") == [webhook]:
                continue
            cluster.patch(kind, "", CONFIGURATION_NAME, {"webhooks": [webhook]})
        except NotFound:
            _create(cluster, kind, webhook)
        changed = True
    return changed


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


def _create(cluster: Cluster, kind: Kind, webhook: Json) -> None:
    try:
        cluster.create(kind, {"metadata": {"name": CONFIGURATION_NAME}, "webhooks": [webhook]})
    except Refused as refusal:
        problem = f"the {kind.name} {CONFIGURATION_NAME} is missing; if a chart made it, run `helm upgrade` ({refusal})"
        raise Refused(refusal.status, problem) from None


def _address(url: str) -> Json:
    """An API server seldom resolves the cluster's own DNS names, so `NAME.NAMESPACE.svc` goes as a reference."""
    parts = urlsplit(url)
    if service := _SERVICE_HOST.fullmatch(parts.hostname or ""):
        return {"service": service.groupdict() | {"port": parts.port or 443, "path": parts.path}}
    return {"url": url}


def _webhook(name: str, url: str, bundle: bytes, writes: Mapping[Kind, Sequence[Operation]]) -> Json:
    """With the API server's defaults written out, so that what it stores compares equal."""
    return {
        "name": name,
        "admissionReviewVersions": ["v1"],
        "clientConfig": _address(url) | {"caBundle": base64.b64encode(bundle).decode()},
        # Work can still be submitted while Pumice is down. What was stored meanwhile is checked when it is read.
        "failurePolicy": "Ignore",
        "matchPolicy": "Equivalent",
        "namespaceSelector": {},
        "objectSelector": {},
        "sideEffects": "None",
        "timeoutSeconds": TIMEOUT_S,
        "rules": [
            {
                "apiGroups": [kind.group],
                "apiVersions": [kind.api_version.rpartition("/")[2]],
                "resources": [kind.plural],
                "operations": list(operations),
                "scope": "*",
            }
            for kind, operations in writes.items()
        ],
    }
