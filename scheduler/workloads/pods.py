"""The PodGroup of a pod that came without one."""

from scheduler.manifests import names
from scheduler.manifests.amounts import format_amounts
from scheduler.manifests.annotations import count_in
from scheduler.manifests.codec import plain
from scheduler.manifests.kubernetes.apps import PodOwner
from scheduler.manifests.kubernetes.operators import WORKLOAD_STATE, WorkloadState
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, ManifestError, ObjectMeta, OwnerReference
from scheduler.manifests.scope import Scope
from scheduler.manifests.time.limits import durations_of
from scheduler.manifests.volcano.scheduling import NetworkTopology, PodGroup, PodGroupSpec, PodGroupStatus
from scheduler.workloads.inheritance import (
    eviction_annotations,
    eviction_labels,
    owned_by,
    queue_named,
    user_of,
    with_user,
)
from scheduler.workloads.pod_sets import is_for_queueing
from scheduler.workloads.usage import pod_usage

GROUP_PREFIX = "podgroup-"
_INHERITED_PREFIX = "volcano.sh/"


def is_live(pod: Pod) -> bool:
    return not pod.ended and not pod.metadata.deletion_timestamp


def holds_room(pod: Pod) -> bool:
    return bool(pod.spec.node_name) and is_live(pod)


def placed_at(pod: Pod) -> int:
    """By the API server's clock, for a pod that has a node."""
    scheduled = pod.condition("PodScheduled")
    at = scheduled.last_transition_time if scheduled and scheduled.status == "True" else None
    return int(at.timestamp() if at else pod.metadata.created)


def group_named_by(pod: Pod) -> str:
    return pod.metadata.annotations.get(names.GROUP_NAME, "")


def needs_group(pod: Pod, scope: Scope) -> bool:
    return pod.spec.scheduler_name in scope.scheduler_names and not group_named_by(pod) and is_live(pod)


def owner_of_pod(pod: Pod) -> OwnerReference:
    return pod.metadata.controller or owned_by(pod)


def owner_key(pod: Pod) -> tuple[str, str, str]:
    """The API version, kind and key of the pod's owner."""
    owner = owner_of_pod(pod)
    return owner.api_version, owner.kind, f"{pod.metadata.namespace}/{owner.name}"


def own_group_name(pod: Pod) -> str:
    """Pods with the same controlling owner share one group. An object that no API server has stored has no uid."""
    owner = pod.metadata.controller or pod.metadata
    return GROUP_PREFIX + (owner.uid or owner.name)


def group_of_pod(pod: Pod, owner: PodOwner | None = None, running_beside: int = 0) -> PodGroup:
    """`owner` is the pod's controlling owner, where that is at hand. Raises ManifestError.

    `running_beside` counts the running pods of its Deployment's other ReplicaSets. A rolling update makes only a few
    new pods until those run, so the minimum is the whole Deployment's.
    """
    meta, given = pod.metadata, owner.metadata.annotations if owner else {}
    inherited = {key: value for key, value in given.items() if key.startswith(_INHERITED_PREFIX)}
    inherited |= durations_of(meta) | (durations_of(owner.metadata) if owner else {})
    members = _min_member(given)
    members = 1 if members is None else max(min(1, members), members - running_beside)
    resources = {resource: amount * members for resource, amount in pod_usage(pod.spec, "spec").items()}
    return PodGroup(
        metadata=ObjectMeta(
            name=own_group_name(pod),
            namespace=meta.namespace,
            labels=eviction_labels(meta),
            annotations=with_user(inherited | eviction_annotations(meta), user_of(owner.metadata if owner else meta)),
            owner_references=(owner_of_pod(pod),),
        ),
        spec=PodGroupSpec(
            min_member=members,
            min_resources=dict(format_amounts(resources)),
            queue=queue_named([meta], [owner.metadata] if owner else []),
            priority_class_name=pod.spec.priority_class_name,
            network_topology=_topology(meta.annotations),
        ),
        status=PodGroupStatus(phase="Pending"),
    )


def group_changes(stored: PodGroup, wanted: PodGroup) -> Json:
    """The merge patch that brings a group up to date; empty if it is."""
    before, after = plain(stored.spec), plain(wanted.spec)
    spec: Json = {}
    # Job queueing has had the whole job admitted, and keeps that amount.
    amounts = () if names.POD_SETS in stored.metadata.annotations else ("minResources",)
    for field in ("minMember", *amounts, "priorityClassName", "networkTopology"):
        old, new = before.get(field), after.get(field)
        if old != new:
            spec[field] = dict.fromkeys(old) | new if isinstance(old, dict) and new is not None else new
    # Admission may have put the namespace's own queue in the place of `default`.
    if wanted.spec.queue not in (names.DEFAULT_QUEUE, stored.spec.queue):
        spec["queue"] = wanted.spec.queue
    metadata = {
        part: dict(missing)
        for part in ("labels", "annotations")
        if (missing := getattr(wanted.metadata, part).items() - getattr(stored.metadata, part).items())
    }
    return {part: changes for part, changes in (("metadata", metadata), ("spec", spec)) if changes}


def suspension_changes(group: PodGroup, owner: PodOwner | None) -> Json:
    """The merge patch by which a group says whether its owner is suspended, so that it holds no quota."""
    if owner is None or is_for_queueing(group):
        return {}
    state = WorkloadState.SUSPENDED.value if owner.suspended else None
    is_said = group.metadata.annotations.get(WORKLOAD_STATE) == state
    return {} if is_said else {"metadata": {"annotations": {WORKLOAD_STATE: state}}}


def is_spent(group: PodGroup, owner: PodOwner, pods: int) -> bool:
    """Whether a group with no live pod should go, as it would hold quota for pods that will not come."""
    if is_for_queueing(group):
        return False  # It stands for a suspended job, and is job queueing's to delete.
    completes = group.status.phase == "Completed" or pods >= max(1, group.spec.min_member)
    return owner.scaled_to_zero or (owner.finished and not completes)


def min_member_problem(owner: PodOwner) -> str:
    annotations = owner.metadata.annotations
    if _min_member(annotations) is not None:
        return ""
    given = annotations[names.GROUP_MIN_MEMBER][:64]
    return f"metadata.annotations.{names.GROUP_MIN_MEMBER}: {given!r} is not a count, so 1 is used; write it like '4'"


def _min_member(annotations: dict[str, str]) -> int | None:
    count = count_in(annotations.get(names.GROUP_MIN_MEMBER, "1").removeprefix("+"), digits=10)
    return None if count is None or count >= 2**31 else count


def _topology(annotations: dict[str, str]) -> NetworkTopology | None:
    mode, tier = annotations.get(names.TOPOLOGY_MODE, "").lower(), annotations.get(names.TOPOLOGY_HIGHEST_TIER, "")
    if not (mode or tier):
        return None
    if mode not in ("", "hard", "soft"):
        raise ManifestError(
            f"metadata.annotations.{names.TOPOLOGY_MODE}", f"{mode[:64]!r} is unknown; use hard or soft"
        )
    if tier and count_in(tier) is None:
        field = f"metadata.annotations.{names.TOPOLOGY_HIGHEST_TIER}"
        raise ManifestError(field, f"{tier[:64]!r} is not a tier; use a whole number, such as 2")
    return NetworkTopology(mode="soft" if mode == "soft" else "hard", highest_tier_allowed=int(tier) if tier else None)
