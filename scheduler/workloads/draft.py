"""A pod's manifest while things are added to it."""

from collections.abc import Iterable, Mapping

from scheduler.manifests.meta import Json


class PodDraft:
    """Replaces what it changes with copies, so the pod that it was given, and its template, stay as they were."""

    def __init__(self, pod: Json) -> None:
        self.metadata: Json = dict(pod.get("metadata") or {})
        self.spec: Json = dict(pod.get("spec") or {})
        self.manifest: Json = {**pod, "metadata": self.metadata, "spec": self.spec}
        for group in ("containers", "initContainers"):
            if self.spec.get(group):
                self.spec[group] = [dict(container) for container in self.spec[group]]

    @property
    def containers(self) -> list[Json]:
        return self.spec.get("containers") or []

    @property
    def init_containers(self) -> list[Json]:
        return self.spec.get("initContainers") or []

    @property
    def all_containers(self) -> list[Json]:
        return self.containers + self.init_containers

    def add_volume(self, name: str, source: Json) -> str:
        """Returns the volume's name, which differs from `name` if that is taken or is no DNS label."""
        taken = {volume.get("name") for volume in self.spec.get("volumes") or ()}
        unique = name = name.replace(".", "-")
        number = 1
        while unique in taken:
            number += 1
            unique = f"{name[:52]}-{number}"
        append(self.spec, "volumes", {"name": unique, **source})
        return unique


def append(parent: Json, key: str, *items: Json) -> None:
    parent[key] = [*(parent.get(key) or ()), *items]


def set_variables(containers: Iterable[Json], variables: Mapping[str, object]) -> None:
    for container in containers:
        append(container, "env", *({"name": name, "value": str(value)} for name, value in variables.items()))


def mount(containers: Iterable[Json], volume: str, path: str, **options: str) -> None:
    """A container that has its own mount at the path keeps it: Kubernetes refuses a pod with two."""
    for container in containers:
        if all(other.get("mountPath") != path for other in container.get("volumeMounts") or ()):
            append(container, "volumeMounts", {"name": volume, "mountPath": path, **options})


def open_port(containers: Iterable[Json], name: str, number: int) -> None:
    for container in containers:
        ports = container.get("ports") or ()
        if all(port.get("containerPort") != number for port in ports):
            named = {} if any(port.get("name") == name for port in ports) else {"name": name}
            append(container, "ports", {**named, "containerPort": number})
