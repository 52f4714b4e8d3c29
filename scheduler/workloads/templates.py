"""The mistakes in a pod template for which the API server would refuse every pod made from it."""

import re
from collections.abc import Iterator

from scheduler.manifests.amounts import parse_amounts, pod_request
from scheduler.manifests.codec import convert
from scheduler.manifests.dns import MAX_LABEL_LENGTH, is_dns_label
from scheduler.manifests.gpus import is_model, is_part
from scheduler.manifests.kubernetes.pod import Container, PodSpec, PodTemplate
from scheduler.manifests.meta import Json, ManifestError, Part
from scheduler.manifests.names import GPU, GPU_MODEL
from scheduler.manifests.quantity import parse_quantity
from scheduler.workloads.placement_fields import placement_problems

DNS_LABEL_RULE = f"use at most {MAX_LABEL_LENGTH} lower-case letters, digits and '-', with no '-' at either end"

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_LABEL_KEY = re.compile(r"([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)
_CHOICES = {
    "restartPolicy": ("Always", "OnFailure", "Never"),
    "dnsPolicy": ("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"),
    "imagePullPolicy": ("Always", "IfNotPresent", "Never"),
    "protocol": ("TCP", "UDP", "SCTP"),
}
_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")


class _Variable(Part, frozen=True):
    name: str
    value: str = ""


class _Mount(Part, frozen=True):
    name: str = ""
    mount_path: str = ""


class _Process(Part, frozen=True):
    """The fields of a container that scheduling never reads, but where YAML easily gives the wrong type."""

    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    volume_mounts: tuple[_Mount, ...] = ()


def is_extended(resource: str) -> bool:
    """Whether it is a device or the like, which cannot be split or overcommitted."""
    return "/" in resource and "kubernetes.io/" not in resource


def containers_of(spec: PodSpec) -> Iterator[tuple[str, int, Container]]:
    """Each container, after the name of its list and its place there."""
    for group, containers in (("initContainers", spec.init_containers), ("containers", spec.containers)):
        for position, container in enumerate(containers):
            yield group, position, container


def template_problems(template: Json, field: str) -> Iterator[ManifestError]:
    try:
        typed = convert(template, PodTemplate, field)
        for key, value in typed.metadata.labels.items():
            if not _LABEL_KEY.fullmatch(key):
                problem = f"{key[:64]!r} is not a label key; write it like team or example.com/team"
                yield ManifestError(f"{field}.metadata.labels", problem)
            elif not _LABEL_VALUE.fullmatch(value):
                problem = f"{value[:64]!r} is not a label value; use at most 63 letters, digits, '-', '_' and '.'"
                yield ManifestError(f"{field}.metadata.labels.{key}", problem)
        yield from _spec_problems(typed.spec, template.get("spec") or {}, f"{field}.spec")
    except ManifestError as error:
        yield error


def model_request_problems(spec: PodSpec, field: str) -> Iterator[ManifestError]:
    """No node offers the keys by which Pumice counts GPUs, so a pod that asked for one would wait for ever."""
    for group, position, container in containers_of(spec):
        for key in container.resources.requests | container.resources.limits:
            if is_model(key) or is_part(key):
                yield ManifestError(
                    f"{field}.{group}[{position}].resources",
                    f"{key[:120]} is for a queue's amounts, and no pod can ask for it; ask for {GPU} or the like, and "
                    f"pick the model with a nodeSelector on {GPU_MODEL}",
                )


def _spec_problems(spec: PodSpec, document: Json, field: str) -> Iterator[ManifestError]:
    if not spec.containers:
        yield ManifestError(f"{field}.containers", "there is none; add a container")
    yield from _choice_problems(document, field)
    yield from placement_problems(spec, field)
    pod_request(spec, field)
    yield from model_request_problems(spec, field)

    volumes: set[str] = set()
    for position, volume in enumerate(spec.volumes):
        yield from _name_problems(volume.name, "volume", volumes, f"{field}.volumes[{position}].name")
        volumes.add(volume.name)
    seen: set[str] = set()
    for group, position, container in containers_of(spec):
        at = f"{field}.{group}[{position}]"
        given = document[group][position]
        yield from _name_problems(container.name, "container", seen, f"{at}.name")
        yield from _choice_problems(given, at)
        seen.add(container.name)
        if not container.image.strip():
            yield ManifestError(f"{at}.image", "it is missing; name the image to run")
        for i, port in enumerate(container.ports):
            if not (0 < port.container_port < 2**16 and 0 <= port.host_port < 2**16):
                yield ManifestError(f"{at}.ports[{i}]", "containerPort, and hostPort if set, must be from 1 to 65535")
            yield from _choice_problems(given["ports"][i], f"{at}.ports[{i}]")
        yield from _mount_problems(convert(given, _Process, at).volume_mounts, volumes, f"{at}.volumeMounts")
        yield from _resource_problems(container, f"{at}.resources")


def _choice_problems(part: Json, field: str) -> Iterator[ManifestError]:
    for name, choices in _CHOICES.items():
        if (value := part.get(name)) and value not in choices:
            yield ManifestError(f"{field}.{name}", f"{str(value)[:64]!r} is unknown; use one of {', '.join(choices)}")


def _name_problems(name: str, noun: str, taken: set[str], field: str) -> Iterator[ManifestError]:
    if not is_dns_label(name):
        yield ManifestError(field, f"{name[:64]!r} is not a {noun} name; {DNS_LABEL_RULE}")
    elif name in taken:
        yield ManifestError(field, f"{name!r} is used twice; give each {noun} its own name")


def _mount_problems(mounts: tuple[_Mount, ...], volumes: set[str], field: str) -> Iterator[ManifestError]:
    paths = set()
    for position, mount in enumerate(mounts):
        at = f"{field}[{position}]"
        if mount.name not in volumes:
            yield ManifestError(
                f"{at}.name", f"there is no volume {mount.name[:64]!r}; add it to the template's volumes"
            )
        elif not mount.mount_path:
            yield ManifestError(f"{at}.mountPath", "it is missing; say where to mount the volume")
        elif mount.mount_path in paths:
            yield ManifestError(f"{at}.mountPath", f"duplicate path {mount.mount_path[:64]!r}; use another")
        paths.add(mount.mount_path)


def _resource_problems(container: Container, field: str) -> Iterator[ManifestError]:
    requests, limits = container.resources.requests, container.resources.limits
    for part, quantities in (("requests", requests), ("limits", limits)):
        for resource, quantity in quantities.items():
            at = f"{field}.{part}.{resource}"
            if "/" not in resource and resource not in _NATIVE_RESOURCES and not resource.startswith("hugepages-"):
                yield ManifestError(at, "there is no such resource; use cpu, memory or a full name like nvidia.com/gpu")
            elif is_extended(resource) and parse_quantity(quantity).denominator != 1:
                yield ManifestError(at, f"{quantity} is not whole; ask for a whole number")
    most = parse_amounts(limits, f"{field}.limits")
    for resource, amount in parse_amounts(requests, f"{field}.requests").items():
        at, limit = f"{field}.requests.{resource}", most.get(resource, amount)
        if is_extended(resource) and amount != limit:
            yield ManifestError(at, f"{requests[resource]} differs from its limit, {limits[resource]}; make them equal")
        elif amount > limit:
            yield ManifestError(at, f"{requests[resource]} is above its limit, {limits[resource]}; lower it")
