"""What befell a job's pods. The pods go, so a job's record keeps this."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import msgspec
from msgspec.structs import replace

from controlplane.db.mirror.tables import storable_text
from scheduler.manifests.amounts import gpus_in, pod_request
from scheduler.manifests.kubernetes.pod import ContainerEnd, Pod
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.time.attempts import TIME_LIMIT

OUT_OF_MEMORY = "OOMKilled"
MOST_SETBACKS, MOST_QUOTED = 20, 2000
#: The pods of a gang that fail so soon after one has gone are taken to fail for want of it.
TOGETHER_S = 60


class Setback(msgspec.Struct, frozen=True, omit_defaults=True):
    """Pods that failed or were evicted together, told by the first of them. Times are Unix seconds."""

    kind: Literal["failed", "evicted", "timed-out"]
    at: float
    pod: str
    #: By name, the uid of each pod.
    pods: dict[str, str]
    created: float = 0.0
    started: float | None = None
    node: str = ""
    container: str = ""
    exit_code: int | None = None
    reason: str = ""
    #: The kubelet's or the evictor's own words. They may name another tenant.
    detail: str = ""
    memory_limit: str = ""
    #: The container's last lines. None until they have been asked for.
    log: str | None = None
    #: What the evicted pods had used.
    gpu_seconds: float = 0.0
    #: Whether no controller makes the pod again.
    bare: bool = False
    attempt: int = 1

    @property
    def uid(self) -> str:
        return self.pods[self.pod]


def read_setbacks(column: Sequence[Json]) -> list[Setback]:
    return msgspec.convert(column, list[Setback])


def setback_of(pod: Pod, now: float, *, gone: bool = False) -> Setback | None:
    """None for a pod that is well, or that only fails because it is being deleted."""
    meta, status, disruption = pod.metadata, pod.status, pod.condition("DisruptionTarget")
    failed, leaving = status.phase == "Failed", gone or meta.deletion_timestamp is not None
    if not (failed or leaving) or status.phase == "Succeeded":
        return None
    started = status.start_time.timestamp() if status.start_time else None
    found = Setback("failed", now, meta.name, {meta.name: meta.uid}, meta.created, started, pod.spec.node_name)
    found = replace(found, bare=meta.controller is None, reason=status.reason, detail=_quoted(status.message))
    if disruption and disruption.status == "True":
        at = disruption.last_transition_time.timestamp() if disruption.last_transition_time else now
        found = replace(found, at=at, reason=disruption.reason, detail=_quoted(disruption.message))
    elif leaving:
        return None
    elif status.reason != "Evicted":
        return _with_container(found, pod)
    kind: Literal["evicted", "timed-out"] = "timed-out" if found.reason == TIME_LIMIT else "evicted"
    return replace(found, kind=kind, gpu_seconds=_gpus(pod) * max(0.0, found.at - (started or found.at)))


def with_setback(known: Sequence[Setback], new: Setback) -> list[Setback]:
    """`new` is of one pod. Telling of a pod again changes nothing."""
    if any(each.pods.get(new.pod) == new.uid for each in known):
        return list(known)
    if not known:
        return [new]
    *earlier, last = known
    if len(known) == MOST_SETBACKS and new.at < known[0].at:
        return list(known)
    if new.pod in last.pods or new.created > last.at:
        return [*known, replace(new, attempt=last.attempt + 1)][-MOST_SETBACKS:]
    if abs(new.at - last.at) > TOGETHER_S or new.kind not in (last.kind, "failed"):
        return [*known, replace(new, attempt=last.attempt)][-MOST_SETBACKS:]
    first = min(last, new, key=blame) if new.kind == last.kind else last
    together = last.gpu_seconds + new.gpu_seconds
    return [*earlier, replace(first, pods=last.pods | new.pods, gpu_seconds=together, attempt=last.attempt)]


def blame(setback: Setback) -> tuple[float, bool, str]:
    """The least is the likeliest cause of the others."""
    return setback.at, setback.reason != OUT_OF_MEMORY, setback.pod


def _with_container(found: Setback, pod: Pod) -> Setback:
    """An init container is to blame only if no other failed, since a sidecar is killed at every end."""
    for statuses in (pod.status.container_statuses, pod.status.init_container_statuses):
        if ends := {each.name: end for each in statuses if (end := each.state.terminated) and end.exit_code}:
            name, end = min(ends.items(), key=lambda pair: (_end_of(pair[1], found), pair[1].reason != OUT_OF_MEMORY))
            containers = (*pod.spec.containers, *pod.spec.init_containers)
            limits = next((each.resources.limits for each in containers if each.name == name), {})
            return replace(
                found,
                at=_end_of(end, found),
                container=name,
                exit_code=end.exit_code,
                reason=found.reason or end.reason,
                detail=found.detail or _quoted(end.message),
                memory_limit=str(limits.get("memory", "")),
            )
    return found


def _end_of(end: ContainerEnd, found: Setback) -> float:
    """A container that never ran has no time, or one of 1970."""
    return at if end.finished_at and (at := end.finished_at.timestamp()) >= found.created else found.at


def _gpus(pod: Pod) -> int:
    with suppress(ManifestError):
        return gpus_in(pod_request(pod.spec))
    return 0


def _quoted(text: str) -> str:
    return storable_text(text.strip()[-MOST_QUOTED:])
