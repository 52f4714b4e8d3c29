"""The PodGroup of a pod that came without one."""

from scheduler.manifests import names
from scheduler.manifests.meta import ManifestError, ObjectMeta
from scheduler.manifests.pod import Pod
from scheduler.manifests.scheduling import NetworkTopology, PodGroup, PodGroupSpec, PodGroupStatus
from scheduler.resources import format_amounts
from scheduler.workloads.inheritance import eviction_annotations, eviction_labels, owned_by
from scheduler.workloads.usage import pod_usage


def needs_group(pod: Pod) -> bool:
    return (
        pod.spec.scheduler_name == names.SCHEDULER_NAME
        and not pod.metadata.annotations.get(names.GROUP_NAME)
        and not pod.ended
        and not pod.metadata.deletion_timestamp
    )


def group_of_pod(pod: Pod) -> PodGroup:
    """Pods with the same controlling owner share one group. Raises ManifestError."""
    meta = pod.metadata
    owner = meta.controller or owned_by(pod)
    return PodGroup(
        metadata=ObjectMeta(
            # An object that no API server has stored has no uid.
            name=f"podgroup-{owner.uid or owner.name}",
            namespace=meta.namespace,
            labels=eviction_labels(meta),
            annotations=eviction_annotations(meta),
            owner_references=(owner,),
        ),
        spec=PodGroupSpec(
            min_member=1,
            min_resources=dict(format_amounts(pod_usage(pod.spec, "spec"))),
            queue=meta.annotations.get(names.POD_QUEUE_NAME) or names.DEFAULT_QUEUE,
            priority_class_name=pod.spec.priority_class_name,
            network_topology=_topology(meta.annotations),
        ),
        status=PodGroupStatus(phase="Pending"),
    )


def _topology(annotations: dict[str, str]) -> NetworkTopology | None:
    mode, tier = annotations.get(names.TOPOLOGY_MODE, "").lower(), annotations.get(names.TOPOLOGY_HIGHEST_TIER, "")
    if not (mode or tier):
        return None
    if mode not in ("", "hard", "soft"):
        raise ManifestError(
            f"metadata.annotations.{names.TOPOLOGY_MODE}", f"{mode[:64]!r} is unknown; use hard or soft"
        )
    if tier and not (tier.isascii() and tier.isdigit() and len(tier) < 10):
        field = f"metadata.annotations.{names.TOPOLOGY_HIGHEST_TIER}"
        raise ManifestError(field, f"{tier[:64]!r} is not a tier; use a whole number, such as 2")
    return NetworkTopology(mode="soft" if mode == "soft" else "hard", highest_tier_allowed=int(tier) if tier else None)
