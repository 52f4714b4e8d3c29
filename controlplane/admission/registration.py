"""Tells the API server about the webhooks, and finds out whether it calls them."""

import base64
import re
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from controlplane.admission.review import DEFAULTED, REVIEWED, Operation
from controlplane.admission.webhooks import DRAINS_PATH, MUTATE_PATH, VALIDATE_PATH
from controlplane.cluster.port import Cluster, NotFound, Refused
from scheduler.manifests.kinds import MUTATING_WEBHOOKS, POD_GROUP, QUEUE, VALIDATING_WEBHOOKS, Kind
from scheduler.manifests.meta import Json
from scheduler.manifests.names import DRAIN_PREFIX

CONFIGURATION_NAME = "pumice-admission"
MUTATING_NAME, VALIDATING_NAME = "defaults.pumice.dev", "validation.pumice.dev"
DRAINS_NAME = "drains.pumice.dev"
TIMEOUT_S = 10
_PROBE = "pumice-admission-probe"
_SERVICE_HOST = re.compile(r"(?P<name>[^.]+)\.(?P<namespace>[^.]+)\.svc")
#: A PodGroup has no status subresource, so without this every write of its status would wait for the webhook.
_NO_STATUS = {
    "name": "not-a-podgroups-status",
    "expression": "request.operation != 'UPDATE' || request.kind.kind != 'PodGroup' || "
    "has(object.spec) && (!has(oldObject.spec) || object.spec != oldObject.spec)",
}
#: The API server asks its own authorizer, so the webhook hears only of writes that it must refuse.
_STEERS_A_DRAIN = {
    "name": "steers-a-drain-without-the-right",
    "expression": "has(object.metadata.annotations) && object.metadata.annotations.exists(key, "
    f"key.startsWith('{DRAIN_PREFIX}') && (oldObject == null || !has(oldObject.metadata.annotations) || "
    "!(key in oldObject.metadata.annotations) || oldObject.metadata.annotations[key] != "
    "object.metadata.annotations[key])) && !authorizer.group('').resource('nodes').check('patch').allowed()",
}


def register(cluster: Cluster, url: str, bundle: bytes) -> bool:
    """Makes both configurations as they should be. Returns whether either was not. Raises ClusterError."""
    base, changed = url.rstrip("/"), False
    mutating = _webhook(MUTATING_NAME, base + MUTATE_PATH, bundle, DEFAULTED) | {"reinvocationPolicy": "Never"}
    validating = _webhook(VALIDATING_NAME, base + VALIDATE_PATH, bundle, REVIEWED) | {"matchConditions": [_NO_STATUS]}
    drains = _webhook(DRAINS_NAME, base + DRAINS_PATH, bundle, {POD_GROUP: ("CREATE", "UPDATE")})
    drains["matchConditions"] = [_STEERS_A_DRAIN]
    for kind, webhooks in ((MUTATING_WEBHOOKS, [mutating]), (VALIDATING_WEBHOOKS, [validating, drains])):
        try:
            if cluster.get(kind, "", CONFIGURATION_NAME).get("webhooks") == webhooks:
                continue
            cluster.patch(kind, "", CONFIGURATION_NAME, {"webhooks": webhooks})
        except NotFound:
            _create(cluster, kind, webhooks)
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


def _create(cluster: Cluster, kind: Kind, webhooks: list[Json]) -> None:
    try:
        cluster.create(kind, {"metadata": {"name": CONFIGURATION_NAME}, "webhooks": webhooks})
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
