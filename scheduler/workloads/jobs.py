"""A Volcano Job's defaults, its PodGroup and its pods."""

from collections import Counter
from collections.abc import Collection, Mapping

from msgspec.structs import replace

from scheduler.manifests import names
from scheduler.manifests.amounts import Amounts, add_to, format_amounts
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.dns import MAX_LABEL_LENGTH
from scheduler.manifests.kubernetes.pod import PodTemplate
from scheduler.manifests.meta import Json, LabelSelector, ManifestError, ObjectMeta, Requirement
from scheduler.manifests.scope import USUAL_SCOPE, Scope
from scheduler.manifests.volcano.batch import Job, TaskSpec
from scheduler.manifests.volcano.scheduling import PodGroup, PodGroupSpec, PodGroupStatus, SubGroupPolicy
from scheduler.workloads.inheritance import eviction_annotations, eviction_labels, owned_by, user_of, with_user
from scheduler.workloads.plugins import apply_plugins, with_implied_plugins
from scheduler.workloads.slots import Slot
from scheduler.workloads.usage import pod_usage

DEFAULT_MAX_RETRY = 3
#: The most partitions that a PodGroup names as being short of pods for good.
MAX_BROKEN_PARTITIONS = 1000
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def with_defaults(job: Job, scope: Scope = USUAL_SCOPE) -> Job:
    """The Job as admission stores it. Never raises, and changes nothing the second time."""
    spec = job.spec
    tasks = tuple(_task_with_defaults(task, position) for position, task in enumerate(spec.tasks))
    spec = replace(
        spec,
        queue=spec.queue or names.DEFAULT_QUEUE,
        scheduler_name=spec.scheduler_name or scope.scheduler_names[0],
        max_retry=spec.max_retry or DEFAULT_MAX_RETRY,
        min_available=spec.min_available or sum(task_minimum(task) for task in tasks),
        tasks=tasks,
        plugins=with_implied_plugins(spec.plugins),
    )
    return replace(job, spec=spec)


def task_minimum(task: TaskSpec) -> int:
    if task.min_available is not None:
        return task.min_available
    partitions = task.partition_policy
    if partitions and partitions.min_partitions and partitions.partition_size:
        return partitions.min_partitions * partitions.partition_size
    return task.replicas


def needs_of(task: TaskSpec) -> tuple[str, ...]:
    """The names of the tasks that it depends on."""
    return task.depends_on.name if task.depends_on else ()


def partition_size(task: TaskSpec) -> int:
    """0 for a task without partitions."""
    return (task.partition_policy and task.partition_policy.partition_size) or 0


def total_replicas(job: Job) -> int:
    return sum(task.replicas for task in job.spec.tasks)


def group_name(job: Job) -> str:
    """`<job>-<uid>`, or the bare name of a Job that no API server has stored."""
    meta = job.metadata
    return f"{meta.name}-{meta.uid}" if meta.uid else meta.name


def pod_name(job: Job, task: TaskSpec, index: int) -> str:
    return f"{job.metadata.name}-{task.name}-{index}"


def pod_group_of(job: Job, priorities: Mapping[str, int], gone: Collection[Slot] = ()) -> PodGroup:
    """`priorities` has the value of each priority class. Raises ManifestError.

    The scheduler counts pod objects, so the group does not ask for the pods that have succeeded and are `gone`.
    """
    job = _without(with_defaults(job), gone) if gone else with_defaults(job)
    meta, spec = job.metadata, job.spec
    return PodGroup(
        metadata=ObjectMeta(
            name=group_name(job),
            namespace=meta.namespace,
            labels=meta.labels,
            annotations={
                key: value
                for key, value in meta.annotations.items()
                if key != _LAST_APPLIED and not key.startswith((names.DRAIN_PREFIX, names.RUNTIME_PREFIX))
            },
            owner_references=(owned_by(job),),
        ),
        spec=PodGroupSpec(
            min_member=max(_gang_size(job), 1 if gone else 0),
            min_task_member={task.name: task_minimum(task) for task in spec.tasks if not needs_of(task)},
            min_resources=dict(format_amounts(_min_resources(job, priorities))),
            queue=spec.queue,
            priority_class_name=spec.priority_class_name,
            network_topology=spec.network_topology,
            sub_group_policy=tuple(filter(None, (_sub_group_policy(task, gone) for task in spec.tasks))),
        ),
        status=PodGroupStatus(phase="Pending"),
    )


def pod_manifest(job: Job, task: TaskSpec, index: int) -> Json:
    """One pod of a Job that has its defaults. It shares the template's nested values. Raises ManifestError."""
    meta = job.metadata
    template, spec = task.template.get("metadata") or {}, task.template.get("spec") or {}
    if not (isinstance(template, dict) and isinstance(spec, dict)):
        field = f"spec.tasks[{job.spec.tasks.index(task)}].template"
        raise ManifestError(field, "its metadata and spec must be objects")
    spec = {**spec, "schedulerName": spec.get("schedulerName") or job.spec.scheduler_name}
    if job.spec.priority_class_name and not spec.get("priorityClassName"):
        spec["priorityClassName"] = job.spec.priority_class_name

    identity = {names.JOB_NAME: meta.name, names.TASK_SPEC: task.name, names.TASK_INDEX: str(index)}
    labels = {**(template.get("labels") or {}), **eviction_labels(meta), **identity}
    labels[names.JOB_NAMESPACE] = meta.namespace
    if size := partition_size(task):
        labels[names.PARTITION_ID] = str(index // size)
    # A NamespaceQueue's `namespace/name` is not a legal label value, nor is a long name.
    if "/" not in job.spec.queue and len(job.spec.queue) <= MAX_LABEL_LENGTH:
        labels[names.JOB_QUEUE_NAME] = job.spec.queue
    annotations = {
        **with_user(template.get("annotations") or {}, user_of(meta)),
        **eviction_annotations(meta),
        **identity,
        names.GROUP_NAME: group_name(job),
        names.JOB_QUEUE_NAME: job.spec.queue,
        names.JOB_VERSION: str(job.status.version),
        names.JOB_RETRY_COUNT: str(job.status.retry_count),
        names.TEMPLATE_UID: f"{meta.name}-{task.name}",
    }
    # Only a bind may say that, and the controller's rights would get it past the policy.
    annotations.pop(names.BOUND_IN_QUEUE, None)
    if task.topology_policy:
        annotations[names.NUMA_POLICY] = task.topology_policy
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod_name(job, task, index),
            "namespace": meta.namespace,
            "labels": labels,
            "annotations": annotations,
            "ownerReferences": [plain(owned_by(job))],
        },
        "spec": spec,
    }
    return apply_plugins(job, task, index, pod)


def _task_with_defaults(task: TaskSpec, position: int) -> TaskSpec:
    template, spec = task.template, task.template.get("spec")
    if isinstance(spec, dict) and spec.get("hostNetwork") and not spec.get("dnsPolicy"):
        template = {**template, "spec": {**spec, "dnsPolicy": "ClusterFirstWithHostNet"}}
    return replace(
        task,
        name=task.name or f"default{position}",
        min_available=task_minimum(task),
        max_retry=task.max_retry or DEFAULT_MAX_RETRY,
        template=template,
    )


def _without(job: Job, gone: Collection[Slot]) -> Job:
    """What is left to run of a Job that has its defaults."""
    spec, counts = job.spec, Counter(slot.task for slot in gone)
    tasks = tuple(
        replace(
            task,
            replicas=max(0, task.replicas - counts[task.name]),
            min_available=max(0, task_minimum(task) - counts[task.name]),
        )
        for task in spec.tasks
    )
    # The tasks' minimums hold only while the Job's covers their sum.
    least = sum(map(task_minimum, tasks)) if spec.min_available >= sum(map(task_minimum, spec.tasks)) else 0
    return replace(job, spec=replace(spec, tasks=tasks, min_available=max(least, spec.min_available - len(gone))))


def _gang_size(job: Job) -> int:
    """`minAvailable` without the pods of dependent tasks, which are not made until the gang runs."""
    tasks, wanted = job.spec.tasks, job.spec.min_available
    first = [task for task in tasks if not needs_of(task)]
    if len(first) == len(tasks):
        return wanted
    spares = max(0, wanted - sum(map(task_minimum, tasks)))
    return min(wanted, sum(map(task_minimum, first)) + spares, sum(task.replicas for task in first))


def _sub_group_policy(task: TaskSpec, gone: Collection[Slot]) -> SubGroupPolicy | None:
    if not ((policy := task.partition_policy) and policy.partition_size):
        return None
    lost = Counter(slot.number // policy.partition_size for slot in gone if slot.task == task.name)
    # The rest of such a partition could never be whole, so its pods are placed like any others.
    broken = sorted(number for number, count in lost.items() if count < policy.partition_size)[:MAX_BROKEN_PARTITIONS]
    others = (Requirement(names.PARTITION_ID, "NotIn", tuple(map(str, broken))),) if broken else ()
    return SubGroupPolicy(
        name=task.name,
        label_selector=LabelSelector(match_labels={names.TASK_SPEC: task.name}, match_expressions=others),
        match_label_keys=(names.PARTITION_ID,),
        sub_group_size=policy.partition_size,
        min_sub_groups=0 if needs_of(task) else max(0, policy.min_partitions - len(lost)),
        network_topology=policy.network_topology,
    )


def _min_resources(job: Job, priorities: Mapping[str, int]) -> Amounts:
    """The sum over `minAvailable` pods: each task's minimum first, by task priority, and then its spare replicas."""
    ranked = []
    for position, task in enumerate(job.spec.tasks):
        field = f"spec.tasks[{position}].template"
        spec = convert(task.template, PodTemplate, field).spec
        ranked.append((priorities.get(spec.priority_class_name, 0), task, pod_usage(spec, f"{field}.spec")))
    ranked.sort(key=lambda entry: -entry[0])
    minimums = [(task_minimum(task), usage) for _, task, usage in ranked]
    spares = [(max(0, task.replicas - task_minimum(task)), usage) for _, task, usage in ranked]

    total: Amounts = {}
    wanted = job.spec.min_available
    for count, usage in minimums + spares:
        add_to(total, usage, times=min(count, wanted))
        wanted -= min(count, wanted)
    return total
