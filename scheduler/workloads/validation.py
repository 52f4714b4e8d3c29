"""Why a Job could never run, as far as the Job alone tells."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice

from scheduler.manifests.amounts import CPU
from scheduler.manifests.codec import convert
from scheduler.manifests.dns import MAX_LABEL_LENGTH, is_dns_label, is_dns_subdomain
from scheduler.manifests.kubernetes.pod import PodTemplate
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.quantity import parse_quantity
from scheduler.manifests.volcano.batch import Job, TaskSpec
from scheduler.manifests.volcano.scheduling import NetworkTopology
from scheduler.workloads.jobs import needs_of, pod_name, task_minimum, total_replicas, with_defaults
from scheduler.workloads.plugins import plugin_problems
from scheduler.workloads.policies import policy_problems
from scheduler.workloads.templates import DNS_LABEL_RULE, containers_of, template_problems
from scheduler.workloads.volumes import is_named_by_volcano

MAX_PODS = 100_000
MAX_PROBLEMS = 10


def job_problems(job: Job) -> list[ManifestError]:
    """The first few problems of the Job, once it has its defaults."""
    job = with_defaults(job)
    spec = job.spec
    problems = chain(
        _size_problems(job),
        _task_problems(job),
        _dependency_problems(spec.tasks),
        policy_problems(spec.policies, "spec.policies"),
        plugin_problems(spec, job.metadata.name),
        _volume_problems(job),
        _topology_problems(spec.network_topology, "spec.networkTopology"),
    )
    return list(islice(problems, MAX_PROBLEMS))


def _size_problems(job: Job) -> Iterator[ManifestError]:
    spec, replicas = job.spec, total_replicas(job)
    if not spec.tasks:
        yield ManifestError("spec.tasks", "there is no task; add one")
    if replicas > MAX_PODS:
        problem = f"their replicas add up to {replicas:,} pods, and a Job may have {MAX_PODS:,}; split the Job"
        yield ManifestError("spec.tasks", problem)
    for field, minimum in (("minAvailable", spec.min_available), ("minSuccess", spec.min_success or 0)):
        if minimum > replicas:
            yield ManifestError(f"spec.{field}", f"{minimum} is above the total replicas, {replicas}; lower it")


def _task_problems(job: Job) -> Iterator[ManifestError]:
    seen = set()
    for position, task in enumerate(job.spec.tasks):
        field = f"spec.tasks[{position}]"
        longest = pod_name(job, task, max(task.replicas - 1, 0))
        if not is_dns_label(task.name):
            yield ManifestError(f"{field}.name", f"{task.name[:64]!r} is not a task name; {DNS_LABEL_RULE}")
        elif task.name in seen:
            yield ManifestError(f"{field}.name", f"duplicate task name {task.name!r}; give each task its own")
        elif len(longest) > MAX_LABEL_LENGTH:
            problem = (
                f"the pod name {longest!r} is over {MAX_LABEL_LENGTH} characters; shorten the Job's or task's name"
            )
            yield ManifestError(f"{field}.name", problem)
        seen.add(task.name)
        if task_minimum(task) > task.replicas:
            problem = f"{task_minimum(task)} is above the task's replicas, {task.replicas}; lower it"
            yield ManifestError(f"{field}.minAvailable", problem)
        yield from policy_problems(task.policies, f"{field}.policies")
        yield from _partition_problems(task, field)
        yield from list(template_problems(task.template, f"{field}.template")) or _numa_problems(task, field)


def _partition_problems(task: TaskSpec, field: str) -> Iterator[ManifestError]:
    if not (policy := task.partition_policy):
        return
    if not (policy.total_partitions and policy.partition_size):
        yield ManifestError(f"{field}.partitionPolicy", "set both totalPartitions and partitionSize")
        return
    replicas, minimum = (count * policy.partition_size for count in (policy.total_partitions, policy.min_partitions))
    if task.replicas != replicas:
        yield ManifestError(f"{field}.replicas", f"it must be totalPartitions times partitionSize; use {replicas}")
    if minimum and task_minimum(task) != minimum:
        yield ManifestError(f"{field}.minAvailable", f"it must be minPartitions times partitionSize; use {minimum}")
    yield from _topology_problems(policy.network_topology, f"{field}.partitionPolicy.networkTopology")


def _numa_problems(task: TaskSpec, field: str) -> Iterator[ManifestError]:
    if task.topology_policy in (None, "none"):
        return
    for group, position, container in containers_of(convert(task.template, PodTemplate).spec):
        cpus = parse_quantity((container.resources.limits | container.resources.requests).get(CPU, 0))
        if not cpus or cpus.denominator != 1:
            problem = f"topologyPolicy {task.topology_policy} needs whole CPUs; ask for 1 or more"
            yield ManifestError(f"{field}.template.spec.{group}[{position}].resources.requests.cpu", problem)


def _dependency_problems(tasks: Sequence[TaskSpec]) -> Iterator[ManifestError]:
    needs = {task.name: needs_of(task) for task in tasks}
    for position, task in enumerate(tasks):
        for name in needs_of(task):
            if name not in needs:
                problem = f"there is no task {name[:64]!r}; name a task of this Job"
                yield ManifestError(f"spec.tasks[{position}].dependsOn.name", problem)
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        cycle = " -> ".join(error.args[1][::-1][:MAX_PROBLEMS])
        yield ManifestError("spec.tasks", f"dependsOn forms a cycle, {cycle}; remove one of these dependencies")


def _volume_problems(job: Job) -> Iterator[ManifestError]:
    seen = set()
    for position, volume in enumerate(job.spec.volumes):
        field = f"spec.volumes[{position}]"
        if not volume.mount_path:
            yield ManifestError(f"{field}.mountPath", "it is missing; say where to mount the volume")
        elif volume.mount_path in seen:
            yield ManifestError(f"{field}.mountPath", f"duplicate path {volume.mount_path[:64]!r}; use another")
        seen.add(volume.mount_path)
        name = volume.volume_claim_name
        if not name and volume.volume_claim is None:
            yield ManifestError(field, "it has no claim; give either a volumeClaim or a volumeClaimName")
        elif name and volume.volume_claim is not None and not is_named_by_volcano(job, volume):
            yield ManifestError(field, "give either a volumeClaim or a volumeClaimName, and not both")
        elif name and not is_dns_subdomain(name):
            problem = f"{name[:64]!r} is not a claim's name; use at most 253 lower-case letters, digits, '-' and '.'"
            yield ManifestError(f"{field}.volumeClaimName", problem)


def _topology_problems(topology: NetworkTopology | None, field: str) -> Iterator[ManifestError]:
    if topology and topology.highest_tier_allowed is not None and topology.highest_tier_name:
        yield ManifestError(field, "give either highestTierAllowed or highestTierName, and not both")
