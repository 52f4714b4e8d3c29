"""Whether the queue that a Job, a PodGroup or an operator's job names takes it. Pure."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from scheduler.job_queueing.built_in import BUILT_IN_KINDS
from scheduler.job_queueing.groups import has_our_pods, names_own_group
from scheduler.job_queueing.jobs import QueuedJob, read_job
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.meta import Json, ManifestError, ObjectMeta
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.manifests.queueing import Workload
from scheduler.manifests.scope import Scope
from scheduler.manifests.volcano.batch import Job
from scheduler.manifests.volcano.scheduling import NamespaceQueue, PodGroup, Queue
from scheduler.queues.directory import Directory, is_closed
from scheduler.queues.references import IN_NAMESPACE, is_namespaced, queue_key


@dataclass(frozen=True, slots=True)
class Work:
    namespace: str
    queue: str
    #: By the field that names each.
    priority_classes: Mapping[str, str]
    is_job: bool
    #: The fields by which its pods would go to a node unscheduled.
    pinned_by: tuple[str, ...] = ()

    @classmethod
    def of(cls, obj: Job | PodGroup) -> "Work":
        classes = {"spec.priorityClassName": obj.spec.priority_class_name}
        pinned_by = []
        for number, task in enumerate(obj.spec.tasks if isinstance(obj, Job) else ()):
            if isinstance(spec := task.template.get("spec"), dict):
                field = f"spec.tasks[{number}].template.spec.priorityClassName"
                classes[field] = str(spec.get("priorityClassName") or "")
                pinned_by += [f"spec.tasks[{number}].template.spec.nodeName"] * bool(spec.get("nodeName"))
        named = {field: name for field, name in classes.items() if name}
        return cls(obj.metadata.namespace or "default", obj.spec.queue, named, isinstance(obj, Job), tuple(pinned_by))


def new_job(document: Json, meta: ObjectMeta) -> QueuedJob | None:
    """With its pod sets, whether or not it is to be queued. None for another kind, or if they cannot be read."""
    if not (kind := BUILT_IN_KINDS.get((document.get("apiVersion", ""), document.get("kind", "")))):
        return None
    try:
        # The API server gives an object its generation only after admission.
        workload = convert(document | {"metadata": plain(replace(meta, generation=1))}, Workload)
        # A TrainJob's runtime is not at hand, so its pods cannot be read.
        pod_sets = tuple(kind.pod_sets(document | {"runtime": None}))
        return dataclasses.replace(read_job(kind, workload), pod_sets=pod_sets)
    except ManifestError:
        return None


def gets_a_group(job: QueuedJob, scope: Scope, *, tenant_queues: bool) -> bool:
    if names_own_group(job, scope):
        return False
    return has_our_pods(job, scope) or (tenant_queues and job.eligible and job.suspended)


def work_of(job: QueuedJob, queue: str) -> Work:
    classes = {f"priorityClassName {each.priority_class[:253]}": each.priority_class for each in job.pod_sets}
    named = {field: name for field, name in classes.items() if name}
    return Work(job.metadata.namespace, queue, named, is_job=False)


def work_problems(work: Work, directory: Directory, default_classes: Collection[str] = ()) -> list[ManifestError]:
    """`default_classes` are the cluster's global defaults, which a pod gets without asking."""
    if problem := _queue_problem(work, directory):
        return [ManifestError("spec.queue", problem)]
    if work.pinned_by and directory.tenancy.tenant_of(work.namespace):
        return [ManifestError(work.pinned_by[0], "a tenant's pods must be scheduled; use a nodeSelector instead")]
    return priority_problems(work, directory, default_classes)


def running_move_problems(
    work: Work, directory: Directory, default_classes: Collection[str] = ()
) -> list[ManifestError]:
    """Running work that changed its queue would free the old one's quota, whether or not the new one has any."""
    if not directory.tenancy.tenant_of(work.namespace):
        return work_problems(work, directory, default_classes)
    return [ManifestError("spec.queue", "a tenant's job cannot change its queue while it runs; submit it again")]


def priority_problems(work: Work, directory: Directory, default_classes: Collection[str] = ()) -> list[ManifestError]:
    tenancy = directory.tenancy
    path = directory.path(tenancy.queue_for(work.namespace, work.queue))
    if not tenancy.may_use(work.namespace, path):
        return []
    return [
        ManifestError(field, _clause(refusal.message))
        for field, name in work.priority_classes.items()
        if name not in default_classes and (refusal := tenancy.refusal(work.namespace, path, [name[:253]]))
    ]


def _queue_problem(work: Work, directory: Directory) -> str:
    key = directory.tenancy.queue_for(work.namespace, work.queue)
    queue, what = directory.all.get(key), "jobs" if work.is_job else "work"
    # This comes before the look-up, so that a tenant cannot learn which Queues others have.
    if problem := _access_problem(work.namespace, key, directory):
        return problem + _hint(work, directory)
    if queue is None and work.queue.startswith(IN_NAMESPACE):
        name = work.queue.removeprefix(IN_NAMESPACE)[:253]
        return f"there is no NamespaceQueue {name!r} in namespace {work.namespace}; create it, or name another"
    if key == ROOT_QUEUE and work.is_job:
        return "the queue root takes no jobs; use a leaf queue, such as default"
    if queue is None:
        return f"there is no queue {work.queue[:253]!r}; create it, or name another{_hint(work, directory)}"
    # A Queue's controller closes the Queues below it, but nothing closes a NamespaceQueue for its parent.
    for each in filter(directory.all.__contains__, directory.chain(key)):
        if (state := _state(directory.all[each])) != "Open":
            which = f"the queue {key} is" if each == key else f"the queue {key} is below {each}, which is"
            return f"{which} {state} and only an Open queue takes {what}; open it, or name another"
    if (work.is_job or is_namespaced(key)) and (children := directory.children_of_its_kind(key)):
        child = IN_NAMESPACE + children[0].partition("/")[2] if is_namespaced(key) else children[0]
        return f"the queue {key} has child queues and only a leaf takes {what}; use one below it, like {child}"
    return ""


def _state(queue: Queue | NamespaceQueue) -> str:
    # A queue has no state for a moment after it is made, and then opens.
    state = queue.status.state or "Open"
    if isinstance(queue, NamespaceQueue):
        return "Open" if not is_closed(queue) else "Closed" if state == "Closed" else "Closing"
    return state


def _access_problem(namespace: str, key: str, directory: Directory) -> str:
    if not is_namespaced(key):
        refusal = directory.tenancy.refusal(namespace, directory.path(key[:253]), ())
        return _clause(refusal.message) if refusal else ""
    # One that is not Ready for another cause takes work, which waits and says why.
    if (top := directory.chain(key)[-1]) in directory.queues and not directory.may_attach(namespace, top):
        return f"the queue {key} is not authorized: Queue {top} does not allow namespace {namespace}; ask an admin"
    return ""


def _hint(work: Work, directory: Directory) -> str:
    meant = IN_NAMESPACE + work.queue
    return f" (for the NamespaceQueue, write {meant})" if queue_key(work.namespace, meant) in directory.all else ""


def _clause(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:].removesuffix(".")
