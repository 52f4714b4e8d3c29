"""Tells the API server about the webhooks, and finds out whether it calls them."""

import base64
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from controlplane.admission.guards.pod_quota import counted_devices
from controlplane.admission.guards.policies import (
    GUARDS,
    WORKLOAD_WRITES,
    policy_objects,
    selector_of,
    selector_without,
)
from controlplane.admission.guards.unplaced import (
    BINDINGS,
    BY_A_SCHEDULER,
    BY_HAND,
    BY_PUMICE,
    GOES_AROUND,
    IS_CONFINED,
    filled_in,
    stand_ins,
)
from controlplane.admission.lookups import Lookups
from controlplane.admission.review import DEFAULTED, REVIEWED, Operation
from controlplane.admission.users.trust import BY_A_CONTROLLER, COPIED, Trust
from controlplane.admission.webhooks import (
    CONFINED_PATH,
    COPIED_PATH,
    MUTATE_PATH,
    OWNED_PATH,
    PASSES_PATH,
    PODS_PATH,
    USERS_PATH,
    VALIDATE_PATH,
)
from controlplane.cluster.listing import objects
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Refused
from scheduler.manifests.kinds import ADMISSION_POLICY, JOB, MUTATING_WEBHOOKS, POD, QUEUE, VALIDATING_WEBHOOKS, Kind
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Json
from scheduler.queues.tenancy import Tenancy

CONFIGURATION_NAME = "pumice-admission"
MUTATING_NAME, VALIDATING_NAME = "defaults.pumice.dev", "validation.pumice.dev"
TIMEOUT_S = 10
#: Other people's kinds wait no longer than this for a server that hangs.
STAMP_TIMEOUT_S = 3
#: Without it AKS adds to each `namespaceSelector`, and it and Pumice would undo each other's writes for ever.
_ANNOTATIONS = {"admissions.enforcer/disabled": "true"}
_PROBE = "pumice-admission-probe"
_SERVICE_HOST = re.compile(r"(?P<name>[^.]+)\.(?P<namespace>[^.]+)\.svc")
#: A PodGroup has no status subresource, so without this every write of its status would wait for the webhook.
_NO_STATUS = {
    "name": "not-a-podgroups-status",
    "expression": "request.operation != 'UPDATE' || request.kind.kind != 'PodGroup' || "
    "has(object.spec) && (!has(oldObject.spec) || object.spec != oldObject.spec)",
}
_PASSES = "passes.pumice.dev"
#: By name: the resources, the condition and the failure policy. A binding does not show what its pod asks for, so
#: other schedulers, whose GPU pods were checked when they were made, go on while nothing answers.
_POD_WEBHOOKS = {
    "pods.pumice.dev": (["pods"], GOES_AROUND, "Fail"),
    "bindings.pumice.dev": (
        BINDINGS,
        {"name": "by-hand", "expression": BY_HAND},
        "Fail",
    ),
    "system-bindings.pumice.dev": (
        BINDINGS,
        {"name": "by-a-scheduler", "expression": f"!({BY_PUMICE}) && {BY_A_SCHEDULER}"},
        "Ignore",
    ),
}
#: Or an older list of tenants could be written over a newer one.
_registering = threading.Lock()


def register(cluster: Cluster, url: str, bundle: bytes, secret: str, trust: Trust | None = None) -> bool:
    """Makes the configurations and policies as they should be. Returns whether any was not. Raises ClusterError.

    Only webhooks that fail open get the `secret`, since the API server quotes the others' URLs in its errors.
    """
    with _registering:
        base, trust, queues = url.rstrip("/"), trust or Trust(cluster), Lookups(cluster, None).queues().values()
        tenants, counted = selector_of(Tenancy(queues).default_queues), counted_devices(queues)
        private = f"{base}/{secret}"
        mutating = _webhook(MUTATING_NAME, private + MUTATE_PATH, bundle, DEFAULTED) | {"reinvocationPolicy": "Never"}
        validating = _webhook(VALIDATING_NAME, private + VALIDATE_PATH, bundle, REVIEWED) | {
            "matchConditions": [_NO_STATUS]
        }
        guards = _guard_webhooks(base, private, bundle, tenants, trust, counted)
        stamps = [
            *_stamp_webhooks(base, private, bundle, trust),
            _pass_webhook(private, bundle, tenants, trust, counted),
        ]
        changed = _keep_policies(cluster, tenants, trust)
        for kind, webhooks in ((MUTATING_WEBHOOKS, [mutating, *stamps]), (VALIDATING_WEBHOOKS, [validating, *guards])):
            try:
                stored = cluster.get(kind, "", CONFIGURATION_NAME)
                annotations = stored["metadata"].get("annotations", {})
                if stored.get("webhooks") == webhooks and _ANNOTATIONS.items() <= annotations.items():
                    continue
                cluster.patch(
                    kind, "", CONFIGURATION_NAME, {"metadata": {"annotations": _ANNOTATIONS}, "webhooks": webhooks}
                )
            except NotFound:
                _create(cluster, kind, webhooks)
            changed = True
        if changed:
            _retire_stand_ins(cluster)
        return changed


def register_policies(cluster: Cluster, trust: Trust) -> None:
    """They need no server, so they hold where Pumice serves no webhook too. Raises ClusterError."""
    if objects(cluster, VALIDATING_WEBHOOKS, {"metadata.name": CONFIGURATION_NAME}):
        # Whoever keeps the webhooks keeps the policies too. But it may be gone, and then they refuse in their stead.
        with _registering:
            _aim_webhooks(cluster, _tenants(cluster))
        return
    counted = counted_devices(Lookups(cluster, None).queues().values())
    failures: list[ClusterError] = []
    for kind, wanted in policy_objects(_tenants(cluster), trust, (*GUARDS, *stand_ins(counted))):
        try:
            _keep_policy(cluster, kind, wanted)
        except (NotFound, Refused, Conflict) as error:
            failures.append(error)
    if failures:
        raise failures[0]


def can_guard_without_webhooks(cluster: Cluster) -> bool:
    """Whether the cluster has policies, or another process serves the webhooks. Raises ClusterError."""
    try:
        cluster.list(ADMISSION_POLICY, fields={"metadata.name": CONFIGURATION_NAME})
    except NotFound:
        return bool(objects(cluster, VALIDATING_WEBHOOKS, {"metadata.name": CONFIGURATION_NAME}))
    return True


def follow_tenants(cluster: Cluster, trust: Trust) -> None:
    """Changes which namespaces the registered guards cover, and ends what `register` left. Raises ClusterError."""
    with _registering:
        tenants = _tenants(cluster)
        _aim_webhooks(cluster, tenants)
        _keep_policies(cluster, tenants, trust)
        _retire_stand_ins(cluster)


def _retire_stand_ins(cluster: Cluster) -> None:
    for kind, policy in policy_objects(None, guards=stand_ins()):
        with suppress(NotFound, Refused):
            cluster.get(kind, "", name := policy["metadata"]["name"])
            cluster.delete(kind, "", name)


def _aim_webhooks(cluster: Cluster, tenants: Json) -> None:
    for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
        stored = cluster.get(kind, "", CONFIGURATION_NAME)
        webhooks = [
            each | {"namespaceSelector": tenants}
            if each["name"] == _PASSES or (kind is VALIDATING_WEBHOOKS and each.get("namespaceSelector"))
            else each
            for each in stored.get("webhooks") or ()
        ]
        if webhooks != (stored.get("webhooks") or []):
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            cluster.patch(kind, "", CONFIGURATION_NAME, {"metadata": version, "webhooks": webhooks})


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


def _tenants(cluster: Cluster) -> Json:
    return selector_of(Tenancy(Lookups(cluster, None).queues().values()).default_queues)


def _stamp_webhooks(base: str, private: str, bundle: bytes, trust: Trust) -> Iterator[Json]:
    """The first fails closed. A policy could not stand in, since it cannot tell a stamp from a copied name."""
    for at, path, condition, on_failure in (
        (base, COPIED_PATH, f"{trust.is_guarded} && {COPIED}", "Fail"),
        (private, USERS_PATH, f"{trust.needs_stamp} && !{BY_A_CONTROLLER}", "Ignore"),
        (private, OWNED_PATH, f"{trust.needs_stamp} && {BY_A_CONTROLLER}", "Ignore"),
    ):
        yield _webhook(f"{path[1:]}.pumice.dev", at + path, bundle, {}) | {
            "rules": WORKLOAD_WRITES,
            "failurePolicy": on_failure,
            "namespaceSelector": selector_without(trust.skipped_namespaces),
            "matchConditions": [{"name": "needs-a-stamp", "expression": condition}],
            "reinvocationPolicy": "Never",
            "timeoutSeconds": STAMP_TIMEOUT_S,
        }


def _pass_webhook(private: str, bundle: bytes, tenants: Json, trust: Trust, counted: str) -> Json:
    """It hears of pods that need no pass yet, so that it is called again if a later webhook gives one a device."""
    webhook = _webhook(_PASSES, private + PASSES_PATH, bundle, {POD: ("CREATE",), JOB: ("CREATE",)})
    webhook["rules"][0]["resources"] += BINDINGS
    others = f"request.kind.kind == '{JOB.name}' ? ({_is_confined(trust)}) : ({BY_HAND})"
    pods = f"!{trust.is_trusted} || {filled_in(GOES_AROUND['expression'], counted)}"
    return webhook | {
        "namespaceSelector": tenants,
        "matchConditions": [
            {"name": "may-need-a-pass", "expression": f"request.kind.kind == 'Pod' ? ({pods}) : ({others})"}
        ],
        "reinvocationPolicy": "IfNeeded",
        "timeoutSeconds": STAMP_TIMEOUT_S,
    }


def _is_confined(trust: Trust) -> str:
    return f"!{trust.is_trusted} && {IS_CONFINED}"


def _guard_webhooks(
    base: str, private: str, bundle: bytes, tenants: Json, trust: Trust, counted: str
) -> Iterator[Json]:
    for guard in GUARDS:
        # It hears only of writes that it must refuse, so it stands in for the policy whether or not it answers.
        yield _webhook(f"{guard.name}.pumice.dev", f"{base}/{guard.name}", bundle, {}) | {
            "rules": list(guard.rules),
            "failurePolicy": "Fail",
            "namespaceSelector": tenants if guard.only_tenants else {},
            "matchConditions": [{"name": "is-to-be-refused", "expression": guard.refuses}, *guard.conditions(trust)],
        }
    yield _webhook("confined-jobs.pumice.dev", base + CONFINED_PATH, bundle, {JOB: ("CREATE",)}) | {
        "failurePolicy": "Fail",
        "matchConditions": [{"name": "by-a-tenant", "expression": _is_confined(trust)}],
    }
    for name, (resources, condition, on_failure) in _POD_WEBHOOKS.items():
        webhook = _webhook(name, (private if on_failure == "Ignore" else base) + PODS_PATH, bundle, {POD: ("CREATE",)})
        webhook["rules"][0]["resources"] = resources
        yield webhook | {
            "failurePolicy": on_failure,
            "namespaceSelector": tenants,
            "matchConditions": [condition | {"expression": filled_in(condition["expression"], counted)}],
            "sideEffects": "NoneOnDryRun",
        }


def _keep_policies(cluster: Cluster, tenants: Json, trust: Trust) -> bool:
    changed = False
    for kind, wanted in policy_objects(tenants, trust):
        # Kubernetes has them from 1.30, and a chart makes them only there. The webhooks refuse the same writes.
        with suppress(NotFound, Refused, Conflict):
            changed |= _keep_policy(cluster, kind, wanted)
    return changed


def _keep_policy(cluster: Cluster, kind: Kind, wanted: Json) -> bool:
    name = wanted["metadata"]["name"]
    try:
        if not (merge := difference(cluster.get(kind, "", name)["spec"], wanted["spec"])):
            return False
        cluster.patch(kind, "", name, {"spec": merge})
    except NotFound:
        cluster.create(kind, wanted)
    return True


def _create(cluster: Cluster, kind: Kind, webhooks: list[Json]) -> None:
    try:
        cluster.create(
            kind, {"metadata": {"name": CONFIGURATION_NAME, "annotations": _ANNOTATIONS}, "webhooks": webhooks}
        )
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
