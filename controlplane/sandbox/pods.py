"""What an API server does for pods alone."""

from collections.abc import Iterable, Iterator

from controlplane.cluster.port import Refused
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.quantity import QuantityError, to_amount

_DEFAULTS = {"schedulerName": "default-scheduler", "restartPolicy": "Always", "terminationGracePeriodSeconds": 30}
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_CHANGEABLE = {"activeDeadlineSeconds", "tolerations", "schedulingGates", "terminationGracePeriodSeconds"}
_CHANGEABLE_WHILE_GATED = {"nodeSelector", "affinity"}
_CONTAINER_LISTS = ("containers", "initContainers")
_LONGEST_GRACE_S = 365 * 24 * 3600


def default_pod(pod: Json) -> None:
    """Fills in the defaults. Raises ManifestError."""
    spec = pod["spec"] = _DEFAULTS | {key: value for key, value in pod.get("spec", {}).items() if value != ""}
    if not spec.get("containers"):
        raise ManifestError("spec.containers", "Required value")
    if not isinstance(spec["terminationGracePeriodSeconds"], int):
        raise ManifestError("spec.terminationGracePeriodSeconds", "must be of type integer")
    for field, container in _containers(spec):
        resources = container.setdefault("resources", {})
        for side in ("limits", "requests"):
            check_quantities(resources.get(side, {}), f"{field}.resources.{side}")
        if "limits" in resources:
            resources["requests"] = resources["limits"] | resources.get("requests", {})
        if spec.get("hostNetwork"):
            for port in container.get("ports", ()):
                port.setdefault("hostPort", port.get("containerPort", 0))


def check_quantities(resources: Json, field: str) -> None:
    """Also turns numbers into the strings that the API serves."""
    for name, quantity in resources.items():
        try:
            to_amount(name, quantity)
        except QuantityError as error:
            raise ManifestError(f"{field}[{name}]", str(error)) from None
        resources[name] = str(quantity)


def resolve_priority(pod: Json, classes: Iterable[Json]) -> None:
    spec = pod["spec"]
    name = spec.get("priorityClassName")
    found = next((c for c in classes if (c["metadata"]["name"] == name if name else c.get("globalDefault"))), {})
    if name and not found and name not in _SYSTEM_PRIORITIES:
        raise Refused(
            403, f'pods "{pod["metadata"]["name"]}" is forbidden: no PriorityClass with name {name} was found'
        )
    if found:
        spec["priorityClassName"] = found["metadata"]["name"]
    spec.setdefault("priority", _SYSTEM_PRIORITIES.get(name, found.get("value", 0)))
    spec.setdefault("preemptionPolicy", found.get("preemptionPolicy", "PreemptLowerPriority"))


def check_pod_update(new: Json, old: Json) -> None:
    free = _CHANGEABLE | (_CHANGEABLE_WHILE_GATED if old["spec"].get("schedulingGates") else set())
    before, after = _without_images(old["spec"]), _without_images(new["spec"])
    for field in sorted((before.keys() | after.keys()) - free):
        if before.get(field) != after.get(field):
            raise ManifestError(f"spec.{field}", "Forbidden: pod updates may not change this field")


def grace_period(pod: Json) -> int:
    """A pod that no kubelet runs goes at once."""
    running = pod["spec"].get("nodeName") and pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")
    return max(0, min(int(pod["spec"]["terminationGracePeriodSeconds"]), _LONGEST_GRACE_S)) if running else 0


def merge_conditions(pod: Json, changes: list[Json]) -> list[Json]:
    by_type = {condition.get("type"): condition for condition in pod.get("status", {}).get("conditions", ())}
    for change in changes:
        by_type[change.get("type")] = by_type.get(change.get("type"), {}) | change
    return list(by_type.values())


def _containers(spec: Json) -> Iterator[tuple[str, Json]]:
    for field in _CONTAINER_LISTS:
        for index, container in enumerate(spec.get(field, ())):
            yield f"spec.{field}[{index}]", container


def _without_images(spec: Json) -> Json:
    return spec | {field: [each | {"image": ""} for each in spec.get(field, ())] for field in _CONTAINER_LISTS}
