"""Who uses a Queue today, and what would become of their work if it were a tenant's. Pure."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from scheduler.manifests.volcano.scheduling import Queue
from scheduler.queues.directory import Directory
from scheduler.queues.references import is_namespaced
from scheduler.queues.tenancy import ANY_NAMESPACE


@dataclass(frozen=True, slots=True, order=True)
class QueuedWork:
    """An unfinished Job or PodGroup."""

    namespace: str
    name: str
    kind: str
    #: As its spec has it.
    queue: str
    running: bool
    #: Without the cluster's global default.
    priority_classes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Affected:
    work: QueuedWork
    #: Otherwise it goes on, and counts against the adopted Queue from now on.
    shut_out: bool
    message: str


def users_of(directory: Directory, queue: str, work: Iterable[QueuedWork]) -> set[str]:
    """The namespaces that it lists, or that have work or NamespaceQueues in it or below it."""
    below = (directory.all[key] for level in directory.levels_below(queue) for key in level)
    found = {each.metadata.namespace for each in below}
    found |= {each.namespace for each in work if queue in _path(directory, each)}
    return (found | {*directory.queues[queue].spec.allowed_namespaces}) - {"", ANY_NAMESPACE}


def classes_in_use(work: Iterable[QueuedWork], namespaces: Collection[str]) -> list[str]:
    return sorted({name for each in work if each.namespace in namespaces for name in each.priority_classes})


def affected_by(adopted: Queue, before: Directory, work: Sequence[QueuedWork]) -> list[Affected]:
    """What is shut out comes first. Work that is refused already is left out."""
    after = before.with_queue(adopted.key, adopted)
    found = (each for one in sorted(work) for each in _effects(adopted.key, before, after, one))
    return sorted(found, key=lambda each: not each.shut_out)


def _effects(queue: str, before: Directory, after: Directory, work: QueuedWork) -> Iterator[Affected]:
    was, path = _path(before, work), _path(after, work)
    if before.tenancy.refusal(work.namespace, was, work.priority_classes):
        return
    if not after.tenancy.may_use(work.namespace, path):
        if queue in path:
            yield Affected(work, True, f"Its namespace, {work.namespace}, is not among the tenant's.")
        else:
            yield Affected(work, True, f"It is in the queue {path[0]}, and a tenant may use only its own.")
    elif refusal := after.tenancy.refusal(work.namespace, path, work.priority_classes):
        yield Affected(work, True, refusal.message)
    elif path[0] != was[0] and not is_namespaced(path[0]) and after.children_of_its_kind(path[0]):
        yield Affected(
            work, True, f"Its queue, {was[0]}, would mean {queue}, which has child queues and takes no work."
        )
    elif queue in path and queue not in was:
        yield Affected(work, False, f"It is under the queue default, which would mean {queue}.")


def _path(directory: Directory, work: QueuedWork) -> list[str]:
    return directory.path(directory.tenancy.queue_for(work.namespace, work.queue))
