"""The one PodGroup of a JobSet, or of one replica of a LeaderWorkerSet.

An operator may hold some pods back until others run. The minimum counts only those that it makes now, or they would
wait for each other. `minResources` counts the later ones too, so that the queue admits all of them or none.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.manifests import names
from scheduler.manifests.amounts import Amounts, add_to, format_amounts
from scheduler.manifests.annotations import count_in
from scheduler.manifests.kubernetes import operators
from scheduler.manifests.kubernetes.apps import BatchJob, BatchJobSpec, PodOwner
from scheduler.manifests.kubernetes.operators import (
    Dependency,
    JobSet,
    LeaderWorkerSet,
    Operated,
    ReplicatedJob,
)
from scheduler.manifests.kubernetes.pod import Pod, PodSpec, PodTemplate
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.scope import Scope
from scheduler.manifests.volcano.scheduling import PodGroup, PodGroupSpec
from scheduler.workloads.inheritance import owned_by, queue_named, user_of, with_user
from scheduler.workloads.pods import GROUP_PREFIX, group_named_by, group_of_pod, holds_room, is_live
from scheduler.workloads.sizing import LARGEST, first_members, job_width, most_members
from scheduler.workloads.usage import pod_usage

#: The annotations of a pod that hold for its whole gang, and that its workload may therefore have instead.
_OF_THE_WHOLE = (names.TOPOLOGY_MODE, names.TOPOLOGY_HIGHEST_TIER)


class Share(NamedTuple):
    """Like pods of a gang."""

    template: PodTemplate
    #: What the cluster has made of the template, if there is a pod yet.
    spec: PodSpec
    #: How many must run now, and for how many quota is needed.
    due: int
    planned: int


def gang_name(workload: Operated, replica: int | None = None) -> str:
    return GROUP_PREFIX + workload.metadata.uid + ("" if replica is None else f"-{replica}")


def replica_of(meta: ObjectMeta) -> int | None:
    """Of a LeaderWorkerSet's pod or PodGroup."""
    return count_in(meta.labels.get(operators.LWS_REPLICA, "")) if operators.LWS_NAME in meta.labels else None


def job_set_shares(job_set: JobSet, jobs: Sequence[BatchJob], pods: Sequence[Pod], group: str) -> Iterator[Share]:
    """`jobs` and `pods` are its own."""
    pods_of: dict[str, list[Pod]] = defaultdict(list)
    for pod in pods:
        pods_of[pod.metadata.controller.uid if pod.metadata.controller else ""].append(pod)
    children: dict[str, list[BatchJob]] = defaultdict(list)
    for job in jobs:
        if _is_current(job, job_set):
            children[job.metadata.labels.get(operators.REPLICATED_JOB, "")].append(job)
    parts, needs = job_set.spec.replicated_jobs, _dependencies(job_set)
    # By what the operator has done, since the status that it went by may not be at hand yet.
    started = {
        name
        for name, own in children.items()
        if any(not job.spec.suspend or any(map(is_live, pods_of[job.metadata.uid])) for job in own)
    }
    reached = {each for part in parts if part.name in started for each in needs[part.name]}
    later: set[str] = set()
    for part in parts:
        unmet = [each for each in needs[part.name] if each not in reached]
        if any(each.status == "Complete" or each.name in later for each in unmet):
            later.add(part.name)
        own, width = children[part.name], _width(part.template.spec, part)
        is_exclusive = _is_exclusive(job_set, part)
        due = max(0, part.replicas - len(own)) * (min(1, width) if is_exclusive else width)
        due += sum(_due(job, part, pods_of[job.metadata.uid], group, is_exclusive=is_exclusive) for job in own)
        is_apart = part.name in later or Dependency(part.name, "Complete") in reached
        template = part.template.spec.template
        spec = next((pod.spec for job in own for pod in pods_of[job.metadata.uid]), template.spec)
        yield Share(template, spec, 0 if unmet else due, 0 if is_apart else part.replicas * width)


def _is_current(job: BatchJob, job_set: JobSet) -> bool:
    """One that has failed, or is of an earlier attempt, is about to be made again."""
    attempt = count_in(job.metadata.labels.get(operators.RESTART_ATTEMPT, "")) or 0
    return attempt >= job_set.status.restarts and not (job.metadata.deletion_timestamp or job.has_condition("Failed"))


def _dependencies(job_set: JobSet) -> dict[str, tuple[Dependency, ...]]:
    """In order, each waits for the one before it."""
    found, before = {}, ""
    for part in job_set.spec.replicated_jobs:
        is_in_order = before and job_set.spec.startup_policy.startup_policy_order == "InOrder"
        found[part.name] = (Dependency(before, "Ready"),) if is_in_order else part.depends_on
        before = part.name if part.replicas else before
    return found


def _is_exclusive(job_set: JobSet, part: ReplicatedJob) -> bool:
    """Whether a Job's other pods are refused until its first has a node."""
    given = job_set.metadata.annotations | part.template.metadata.annotations
    return operators.JOB_SET_EXCLUSIVE in given and operators.JOB_SET_BY_SELECTOR not in given


def _width(spec: BatchJobSpec, part: ReplicatedJob) -> int:
    """How many pods of one Job start together."""
    width = min(each for each in (spec.parallelism, spec.completions) if each is not None)
    return job_width(width, part.template.metadata.annotations)


def _due(job: BatchJob, part: ReplicatedJob, pods: Sequence[Pod], group: str, *, is_exclusive: bool) -> int:
    """Only a Job's first pods are a gang. Those that follow a success start one by one."""
    if job.finished:
        return 0
    succeeded = sum(pod.status.phase == "Succeeded" and not pod.metadata.deletion_timestamp for pod in pods)
    done, live = max(succeeded, job.status.succeeded), [pod for pod in pods if is_live(pod)]
    due = _width(job.spec, part) - done - job.status.given_up
    if done and job.spec.completions is None:
        due = min(due, len(live))  # After its first success it makes no more pods.
    if is_exclusive and not any(map(holds_room, live)):
        due = min(due, max(1, len(live)))
    return max(0, due - _elsewhere(live, group))


def replica_shares(workload: LeaderWorkerSet, pods: Sequence[Pod], group: str) -> Iterator[Share]:
    """`pods` are those of one replica. They may be of an earlier revision than the templates."""
    live, templates = [pod for pod in pods if is_live(pod)], workload.spec.leader_worker_template
    leaders = [pod for pod in live if pod.metadata.labels.get(operators.LWS_WORKER) == "0"]
    workers = [pod for pod in live if pod.metadata.labels.get(operators.LWS_WORKER) != "0"]
    size = count_in((workers or live)[0].metadata.annotations.get(operators.LWS_SIZE, "")) or max(1, templates.size)
    leader_goes_first = (
        workload.spec.startup_policy == "LeaderReady" or operators.LWS_EXCLUSIVE in workload.metadata.annotations
    )
    for own, template, count, is_due in (
        (leaders, templates.leader_template or templates.worker_template, 1, True),
        (workers, templates.worker_template, size - 1, bool(workers) or not leader_goes_first),
    ):
        made = PodTemplate(template.metadata, own[0].spec) if own else template
        count = max(0, count - _elsewhere(own, group))
        yield Share(made, made.spec, count * is_due, count)


def _elsewhere(pods: Sequence[Pod], group: str) -> int:
    return sum(group_named_by(pod) not in ("", group) for pod in pods)


def gang_group(
    owners: Sequence[Operated], shares: Sequence[Share], pods: Sequence[Pod], replica: int | None, scope: Scope
) -> PodGroup:
    """`owners` ends with the topmost. Of `pods`, which are the group's, one is live. Raises ManifestError."""
    shares = [each for each in shares if _joins(each.template, scope)]
    given = {key: value for each in owners for key, value in each.metadata.annotations.items()}
    given = with_user(given, user_of(owners[-1].metadata))
    model = max(filter(is_live, pods), key=lambda pod: (pod.spec.priority or 0, pod.metadata.created, pod.key))
    wishes = _of_the_whole([given, *(each.template.metadata.annotations for each in reversed(shares))])
    model = replace(model, metadata=replace(model.metadata, annotations=wishes | model.metadata.annotations))
    group = group_of_pod(model, PodOwner(ObjectMeta(annotations=given)))
    most = most_members(given)
    # The scheduler counts a pod that has succeeded toward the minimum.
    members = min(most, sum(each.due for each in shares)) + sum(pod.status.phase == "Succeeded" for pod in pods)
    spec = replace(
        group.spec,
        min_member=max(1, min(members, LARGEST)),
        queue=queue_named(
            [*(each.template.metadata for each in shares), model.metadata], [each.metadata for each in owners]
        ),
        min_resources=dict(format_amounts(_resources(shares, most))),
    )
    return _owned(replace(group, spec=spec), owners[-1], replica)


def resting_group(workload: LeaderWorkerSet) -> PodGroup:
    """Stands for a suspended LeaderWorkerSet whose operator's own groups have gone with their pods."""
    template = workload.spec.leader_worker_template
    templates = [each.metadata for each in (template.leader_template, template.worker_template) if each]
    queue = queue_named(templates, [workload.metadata])
    meta = ObjectMeta(annotations=with_user({}, user_of(workload.metadata)))
    return _owned(PodGroup(meta, PodGroupSpec(template.size, queue=queue)), workload, 0)


def _owned(group: PodGroup, workload: Operated, replica: int | None) -> PodGroup:
    meta = workload.metadata
    own = {} if replica is None else {operators.LWS_NAME: meta.name, operators.LWS_REPLICA: str(replica)}
    metadata = ObjectMeta(
        name=gang_name(workload, replica),
        namespace=meta.namespace,
        labels=meta.labels | group.metadata.labels | own,
        annotations=group.metadata.annotations | {operators.WORKLOAD_STATE: workload.state.value},
        # To block its deletion would take a right to its finalizers.
        owner_references=(replace(owned_by(workload), block_owner_deletion=False),),
    )
    return replace(group, metadata=metadata)


def _joins(template: PodTemplate, scope: Scope) -> bool:
    is_ours = template.spec.scheduler_name in scope.scheduler_names
    return is_ours and not template.metadata.annotations.get(names.GROUP_NAME)


def _of_the_whole(annotations: Sequence[Mapping[str, str]]) -> dict[str, str]:
    return {key: each[key] for each in annotations for key in _OF_THE_WHOLE if key in each}


def _resources(shares: Sequence[Share], most: int) -> Amounts:
    total: Amounts = {}
    for each, count in zip(shares, first_members((each.planned for each in shares), most), strict=True):
        if count:
            add_to(total, pod_usage(each.spec, "spec"), count)
    return total
