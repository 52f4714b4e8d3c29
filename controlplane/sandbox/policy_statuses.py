"""The status that a cluster would give a ResourceQuota or PodDisruptionBudget that comes from a file without one."""

from collections.abc import Sequence

from controlplane.sandbox.policies import budget_status, check_budget, quota_status
from scheduler.manifests.amounts import parse_amounts
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.kubernetes.policy import PodDisruptionBudget
from scheduler.manifests.meta import Json, Manifest


def with_status(policy: Manifest, document: Json, pods: Sequence[Pod]) -> Manifest:
    """The pods are those of its namespace. Raises ManifestError."""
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
