"""What a cluster works out for ResourceQuotas and PodDisruptionBudgets from a namespace's pods. Pure."""

import re
from collections.abc import Iterable, Sequence

from controlplane.cluster.port import Refused
from scheduler.manifests.amounts import CPU, MEMORY, PODS, Amounts, parse_amounts, pod_request, total_of
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.kubernetes.policy import PodDisruptionBudget
from scheduler.manifests.meta import Json, Manifest, ManifestError
from scheduler.manifests.quantity import to_amount, to_quantity
from scheduler.manifests.selectors import matches, requirements_of

_SHARE = re.compile(r"(\d{1,9})|(\d{1,2}|100)%", re.ASCII)
_BARE_REQUESTS = (CPU, MEMORY, "ephemeral-storage")


def check_quota(quota: Json) -> None:
    """Raises ManifestError."""
    spec = quota.get("spec", {})
    if spec.get("scopes") or spec.get("scopeSelector"):
        raise ManifestError("spec.scopes", "the sandbox has no scoped quotas")
    parse_amounts(spec.get("hard", {}), "spec.hard")


def check_budget(budget: Json) -> None:
    """Raises ManifestError."""
    spec = budget.get("spec", {})
    given = {field: spec[field] for field in ("minAvailable", "maxUnavailable") if field in spec}
    if len(given) > 1:
        raise ManifestError("spec", "minAvailable and maxUnavailable cannot be both set")
    for field, value in given.items():
        if not _SHARE.fullmatch(str(value)):
            raise ManifestError(f"spec.{field}", "must be a number of pods, or a percentage such as 50%")


def quota_status(quota: Json, pods: Iterable[Pod]) -> Json:
    """Only pods are counted: their number, requests and limits."""
    hard, used = quota.get("spec", {}).get("hard", {}), total_of(map(_charges, pods))
    return {"hard": hard, "used": {key: to_quantity(key, used.get(key, 0)) for key in hard}}


def require_room(pod: Json, quotas: Sequence[Json], others: Iterable[Json]) -> None:
    """Raises Refused if the new pod would exceed a quota of its namespace."""
    if not quotas:
        return
    wanted, used = _charges(convert(pod, Pod)), total_of(_charges(convert(each, Pod)) for each in others)
    for quota in quotas:
        for key, most in quota.get("spec", {}).get("hard", {}).items():
            if key in wanted and used.get(key, 0) + wanted[key] > to_amount(key, most):
                raise Refused(
                    403,
                    f'pods "{pod["metadata"]["name"]}" is forbidden: exceeded quota: {quota["metadata"]["name"]}, '
                    f"requested: {key}={to_quantity(key, wanted[key])}, "
                    f"used: {key}={to_quantity(key, used.get(key, 0))}, limited: {key}={most}",
                )


def budget_status(budget: Json, pods: Iterable[Pod]) -> Json:
    """The pods that exist stand in for their owners' replicas."""
    selector, spec = convert(budget, PodDisruptionBudget).spec.selector, budget.get("spec", {})
    covered = [pod for pod in pods if selector and matches(requirements_of(selector), pod.metadata.labels)]
    healthy = sum(pod.status.phase == "Running" and not pod.metadata.deletion_timestamp for pod in covered)
    if "maxUnavailable" in spec:
        desired = max(0, len(covered) - _pods(spec["maxUnavailable"], len(covered)))
    else:
        desired = _pods(spec.get("minAvailable", 0), len(covered))
    return {
        "observedGeneration": budget["metadata"]["generation"],
        "expectedPods": len(covered),
        "currentHealthy": healthy,
        "desiredHealthy": desired,
        "disruptionsAllowed": max(0, healthy - desired),
    }


def _pods(share: int | str, of: int) -> int:
    """A percentage is rounded up."""
    text = str(share)
    return -(-of * int(text[:-1]) // 100) if text.endswith("%") else int(text)


def _charges(pod: Pod) -> Amounts:
    if pod.ended:
        return {f"count/{PODS}": 1}
    requests = pod_request(pod.spec)
    limits = total_of(parse_amounts(each.resources.limits, "") for each in pod.spec.containers)
    return {
        PODS: 1,
        f"count/{PODS}": 1,
        **{resource: amount for resource, amount in requests.items() if resource in _BARE_REQUESTS},
        **{f"requests.{resource}": amount for resource, amount in requests.items()},
        **{f"limits.{resource}": amount for resource, amount in limits.items()},
    }


def with_status(policy: Manifest, document: Json, pods: Sequence[Pod]) -> Manifest:
    """For a policy from a file that gives it no status. The pods are those of its namespace. Raises ManifestError."""
    spec = {name: value for name, value in (document.get("spec") or {}).items() if value is not None}
    given = {"metadata": plain(policy.metadata) | {"generation": policy.metadata.generation}, "spec": spec}
    if isinstance(policy, PodDisruptionBudget):
        check_budget(given)
        status = budget_status(given, pods)
    else:
        parse_amounts(convert(spec.get("hard", {}), dict[str, str | int | float], "spec.hard"), "spec.hard")
        # Pods that wait would be charged twice: here, and in their job's minimum at admission.
        status = quota_status(given, (pod for pod in pods if pod.spec.node_name))
    return convert(given | {"status": status}, type(policy))
