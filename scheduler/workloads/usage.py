"""What a pod adds to its PodGroup's `minResources`."""

from msgspec.structs import replace

from scheduler.manifests.amounts import CPU, MEMORY, PODS, Amounts, pod_request
from scheduler.manifests.kubernetes.pod import Container, PodSpec, ResourceRequirements

_LIMITED = (CPU, MEMORY, "ephemeral-storage")


def pod_usage(spec: PodSpec, field: str) -> Amounts:
    """The pod's request by plain resource name, and again under each key that a ResourceQuota may count it by."""
    request = pod_request(spec, field)
    limit = pod_request(_limits_only(spec), field)
    return {
        **request,
        **{f"requests.{resource}": amount for resource, amount in request.items()},
        **{f"limits.{resource}": limit[resource] for resource in _LIMITED if resource in limit},
        PODS: 1,
        f"count/{PODS}": 1,
    }


def _limits_only(spec: PodSpec) -> PodSpec:
    """Limits add up by the same rules as requests."""

    def strip(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(each, resources=ResourceRequirements(limits=each.resources.limits)) for each in containers)

    return replace(
        spec,
        containers=strip(spec.containers),
        init_containers=strip(spec.init_containers),
        resources=ResourceRequirements(requests=spec.resources.limits) if spec.resources else None,
    )
