"""What has to be known of a kind of job to queue it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from scheduler.manifests.amounts import Amounts, pod_request
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import Kind
from scheduler.manifests.kubernetes.operators import Dependency, WorkloadState
from scheduler.manifests.kubernetes.pod import PodTemplate
from scheduler.manifests.meta import Count, Json, ManifestError
from scheduler.manifests.queueing import Workload
from scheduler.workloads.sizing import job_width

#: Of a whole job, as JSON.
Test = Callable[[Json], bool]
#: The kind and key of an object that holds the pod templates of the jobs that name it.
RuntimeKey = tuple[str, str]


class PodSet(NamedTuple):
    pods: int
    #: Of one pod.
    request: Amounts
    priority_class: str = ""
    #: As far as it is known. If it has containers, they ask for `request`.
    template: PodTemplate | None = None
    #: Of a JobSet's part: its name, what it waits for, and how many of its pods must start together.
    name: str = ""
    needs: tuple[Dependency, ...] = ()
    least: int | None = None


@dataclass(frozen=True, slots=True)
class QueuedKind:
    api_version: str
    name: str
    #: The path of its flag, or "" if it has only the annotation.
    suspend: str
    #: Raises ManifestError.
    pod_sets: Callable[[Json], Iterable[PodSet]]
    running: Test
    succeeded: Test
    failed: Test
    #: The `managedBy` that names the kind's own controller.
    controller: str = ""
    #: Which runtime a job names, and the kinds of those. `pod_sets` finds its spec, or None, under `runtime`.
    runtime_of: Callable[[Json], RuntimeKey] | None = None
    runtime_kinds: tuple[Kind, ...] = ()
    #: Why its operator would fail this job if it were suspended, as a clause, or "".
    obstacle: Callable[[Json], str] = lambda _: ""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def state_of(self, job: Workload) -> WorkloadState:
        document = {"spec": job.spec, "status": job.status}
        with suppress(ManifestError):
            if self.succeeded(document):
                return WorkloadState.SUCCEEDED
            if self.failed(document):
                return WorkloadState.FAILED
        return WorkloadState.SUSPENDED if dig(document, self.suspend) is True else WorkloadState.ACTIVE

    def flag(self, value: bool) -> Json:
        """The merge patch that suspends or resumes a job."""
        if not self.suspend:
            return {}
        *outer, last = self.suspend.split(".")
        patch: Json = {last: value}
        for part in reversed(outer):
            patch = {part: patch}
        return patch


def dig(document: Any, path: str, default: Any = None) -> Any:
    for part in path.split("."):
        document = document.get(part) if isinstance(document, dict) else None
    return default if document is None else document


def each_at(document: Json, path: str) -> list[Json]:
    """Raises ManifestError."""
    return convert(dig(document, path, []), list[Json], path)


def count_at(document: Json, path: str, default: int, within: str = "") -> int:
    """Raises ManifestError."""
    return counted(dig(document, path, default), f"{within}.{path}".lstrip("."))


def counted(value: object, field: str) -> int:
    count: int = convert(value, Count, field)
    return count


def pod_set(pods: int, template: object, field: str) -> PodSet:
    """Raises ManifestError."""
    if template is None:
        raise ManifestError(field, "there is no pod template")
    typed = convert(template, PodTemplate, field)
    return PodSet(pods, pod_request(typed.spec, f"{field}.spec"), typed.spec.priority_class_name, typed)


def replicated_pods(part: Json, width: int, at: str) -> PodSet:
    """Of one of a JobSet's `replicatedJobs`, whose Jobs have `width` pods each. Raises ManifestError."""
    replicas, field = count_at(part, "replicas", 1, at), "template.metadata.annotations"
    pods = pod_set(replicas * width, dig(part, "template.spec.template"), f"{at}.template.spec.template")
    return pods._replace(
        name=str(dig(part, "name", "")),
        needs=convert(dig(part, "dependsOn", []), tuple[Dependency, ...], f"{at}.dependsOn"),
        least=replicas * job_width(width, convert(dig(part, field, {}), dict[str, str], f"{at}.{field}")),
    )


def asking(pods: PodSet, request: Amounts) -> PodSet:
    """The same pods, with another request than their template's."""
    template = pods.template
    if template:
        spec = replace(template.spec, containers=(), init_containers=(), overhead={}, resources=None)
        template = replace(template, spec=spec)
    return pods._replace(request=request, template=template)
