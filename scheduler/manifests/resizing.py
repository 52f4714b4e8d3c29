"""What a pod holds while it is resized in place, by kube-scheduler's rule."""

from collections.abc import Sequence

from msgspec.structs import replace

from scheduler.manifests.amounts import format_amounts, larger_of, parse_amounts
from scheduler.manifests.kubernetes.pod import Container, ContainerStatus, Pod, PodSpec, PodStatus, ResourceRequirements


def held_spec(pod: Pod) -> PodSpec:
    """Its spec, with each request raised to what the kubelet still gives it. Raises ManifestError."""
    spec, status = pod.spec, pod.status
    if status.container_statuses and (held := _containers(pod, spec.containers, status.container_statuses)):
        spec = replace(spec, containers=held)
    if status.init_container_statuses:
        sidecars = {each.name for each in spec.init_containers if each.is_sidecar}
        statuses = [each for each in status.init_container_statuses if each.name in sidecars]
        if held := _containers(pod, spec.init_containers, statuses):
            spec = replace(spec, init_containers=held)
    if spec.resources and _differs(spec.resources, status):
        spec = replace(spec, resources=_held(pod, spec.resources, status))
    return spec


def _containers(
    pod: Pod, containers: Sequence[Container], statuses: Sequence[ContainerStatus]
) -> tuple[Container, ...] | None:
    """None if all have what they ask for."""
    told, changed = {each.name: each for each in statuses if each.resources}, {}
    for each in containers if told else ():
        if (status := told.get(each.name)) and _differs(each.resources, status):
            changed[each.name] = replace(each, resources=_held(pod, each.resources, status))
    return tuple(changed.get(each.name, each) for each in containers) if changed else None


def _differs(asked: ResourceRequirements, status: ContainerStatus | PodStatus) -> bool:
    given = status.resources
    return given is not None and not asked.requests == given.requests == (status.allocated_resources or given.requests)


def _held(pod: Pod, asked: ResourceRequirements, status: ContainerStatus | PodStatus) -> ResourceRequirements:
    assert status.resources
    wanted = parse_amounts(asked.limits | asked.requests, "spec.resources")
    given = larger_of(
        parse_amounts(status.resources.requests, "status.resources.requests"),
        parse_amounts(status.allocated_resources, "status.allocatedResources"),
    )
    pending = pod.condition("PodResizePending")
    is_refused = (pending.reason if pending else pod.status.resize) == "Infeasible"
    return replace(asked, requests=dict(format_amounts(wanted | given if is_refused else larger_of(wanted, given))))
