"""The mistakes in a pod template for which the API server would refuse every pod made from it."""

import re
from collections.abc import Iterator

from scheduler.manifests.codec import convert
from scheduler.manifests.meta import Json, ManifestError, Part
from scheduler.manifests.pod import Container, Named, PodSpec, PodTemplate
from scheduler.quantity import parse_quantity
from scheduler.resources import parse_amounts, pod_request

MAX_NAME_LENGTH = 63
DNS_LABEL_RULE = f"use at most {MAX_NAME_LENGTH} lower-case letters, digits and '-', with no '-' at either end"

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_RESTART_POLICIES = ("Always", "OnFailure", "Never")
_NATIVE_RESOURCES = ("cpu", "memory", "ephemeral-storage")


class _Variable(Part, frozen=True):
    name: str
    value: str = ""


class _Process(Part, frozen=True):
    """The fields of a container that scheduling never reads, but where YAML easily gives the wrong type."""

    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()
    volume_mounts: tuple[Named, ...] = ()


def is_dns_label(name: str) -> bool:
    return bool(_DNS_LABEL.fullmatch(name))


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
            if not _LABEL_VALUE.fullmatch(value):
                problem = f"{value[:64]!r} is not a label value; use at most 63 letters, digits, '-', '_' and '.'"
                yield ManifestError(f"{field}.metadata.labels.{key}", problem)
        yield from _spec_problems(typed.spec, template.get("spec") or {}, f"{field}.spec")
    except ManifestError as error:
        yield error


def _spec_problems(spec: PodSpec, document: Json, field: str) -> Iterator[ManifestError]:
    if not spec.containers:
        yield ManifestError(f"{field}.containers", "there is none; add a container")
    if spec.restart_policy not in ("", *_RESTART_POLICIES):
        problem = f"{spec.restart_policy[:64]!r} is unknown; use one of {', '.join(_RESTART_POLICIES)}"
        yield ManifestError(f"{field}.restartPolicy", problem)
    pod_request(spec, field)

    volumes = {volume.name for volume in spec.volumes}
    seen = set()
    for group, position, container in containers_of(spec):
        at = f"{field}.{group}[{position}]"
        if not is_dns_label(container.name):
            yield ManifestError(f"{at}.name", f"{container.name[:64]!r} is not a container name; {DNS_LABEL_RULE}")
        elif container.name in seen:
            yield ManifestError(f"{at}.name", f"{container.name!r} is used twice; give each container its own name")
        seen.add(container.name)
        if not container.image.strip():
            yield ManifestError(f"{at}.image", "it is missing; name the image to run")
        for i, port in enumerate(container.ports):
            if not (0 < port.container_port < 2**16 and 0 <= port.host_port < 2**16):
                yield ManifestError(f"{at}.ports[{i}]", "containerPort, and hostPort if set, must be from 1 to 65535")
        for i, mount in enumerate(convert(document[group][position], _Process, at).volume_mounts):
            if mount.name not in volumes:
                problem = f"there is no volume {mount.name[:64]!r}; add it to the template's volumes"
                yield ManifestError(f"{at}.volumeMounts[{i}].name", problem)
        yield from _resource_problems(container, f"{at}.resources")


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
