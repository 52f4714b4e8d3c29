"""What every Job plugin is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from scheduler.manifests import names
from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.volcano.batch import Job, TaskSpec
from scheduler.workloads.draft import PodDraft
from scheduler.workloads.plugins.flags import Flags, parse_flags

#: Kubernetes' limit on the values of a ConfigMap or Secret. A pod may be half as large again, which is left for the
#: rest of it.
MAX_BYTES = 2**20
PORTS = range(1, 2**16)


@dataclass(frozen=True, slots=True)
class JobObject:
    """An object that a Job owns, in its namespace."""

    kind: Kind
    name: str
    #: Everything but `metadata`.
    content: Json
    #: A Secret that is to get a new ssh key pair when it is made, and to keep it.
    needs_ssh_key: bool = False


class JobPlugin(ABC):
    """One plugin with the flags that one Job gives it."""

    name: ClassVar[str]
    defaults: ClassVar[Flags] = {}
    #: The plugins that admission adds beside it.
    implies: ClassVar[tuple[str, ...]] = ()
    #: Whether the Job's `status.controlledResources` names it.
    in_status: ClassVar[bool] = True

    def __init__(self, job: Job, arguments: Sequence[str]) -> None:
        """Raises ManifestError."""
        self.job = job
        self.field = f"spec.plugins.{self.name}"
        self.flags = parse_flags(self.defaults, arguments, self.field)

    @abstractmethod
    def change_pod(self, pod: PodDraft, task: TaskSpec, index: int) -> None: ...

    def objects(self) -> Iterable[JobObject]:
        return ()

    def problems(self) -> Iterable[ManifestError]:
        """Takes no longer for more replicas, whose number nothing has capped yet."""
        return ()

    def task(self, flag: str) -> TaskSpec | None:
        """The task that the flag names."""
        return next((task for task in self.job.spec.tasks if task.name == self.flags[flag]), None)

    def pod_selector(self) -> dict[str, str]:
        return {names.JOB_NAME: self.job.metadata.name, names.JOB_NAMESPACE: self.job.metadata.namespace}

    def need_task(self, flag: str) -> Iterator[ManifestError]:
        if not self.task(flag):
            name = str(self.flags[flag])[:64]
            problem = f"its {flag} task {name!r} is missing; add it, or name another with --{flag}"
            yield ManifestError(self.field, problem)

    def need_ports(self, *flags: str) -> Iterator[ManifestError]:
        for flag in flags:
            if self.flags[flag] not in PORTS:
                yield ManifestError(self.field, f"--{flag} is {self.flags[flag]}; use a port from 1 to 65535")

    def need_room(self, what: str, size: int) -> Iterator[ManifestError]:
        if size > MAX_BYTES:
            problem = f"{what} would hold {size:,} bytes, and may hold {MAX_BYTES:,}"
            yield ManifestError(self.field, f"{problem}; use fewer replicas or shorter names")


def container_count(task: TaskSpec, group: str) -> int:
    """How many `containers` or `initContainers` a template has, even one that is invalid."""
    spec = task.template.get("spec")
    containers = spec.get(group) if isinstance(spec, dict) else None
    return len(containers) if isinstance(containers, list) else 0
