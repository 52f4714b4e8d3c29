"""Finds the durations that a PodGroup's maker has not passed on to it."""

from collections.abc import Sequence

from controlplane.cluster.listing import objects
from controlplane.cluster.port import Cluster, Refused
from controlplane.cluster.workloads import POD_OWNERS, QUEUED_JOBS, workload_kind
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import Kind
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, ObjectMeta, OwnerReference
from scheduler.manifests.time.limits import durations_of

#: As from a RayCluster to its RayJob, or from a batch Job to its JobSet and that one's TrainJob.
_MOST_OWNERS = 3


def operators_kind(owner: OwnerReference | None) -> Kind | None:
    """Of an operator's object that the worker may list."""
    kind = workload_kind(owner) if owner else None
    is_own = kind and any((each.group, each.name) == (kind.group, kind.name) for each in POD_OWNERS)
    return kind if kind and not is_own and kind.plural in QUEUED_JOBS.get(kind.group, ()) else None


def of_operators(cluster: Cluster, meta: ObjectMeta) -> dict[str, str]:
    """Those of the operators' objects above this one. The topmost wins. Raises Unavailable."""
    found: dict[str, str] = {}
    for _ in range(_MOST_OWNERS):
        if not (meta.controller and (kind := operators_kind(meta.controller))):
            break
        fields = {"metadata.name": meta.controller.name, "metadata.namespace": meta.namespace}
        try:
            owner = next(iter(objects(cluster, kind, fields)), None)
        except Refused:
            break
        if owner is None:
            break
        meta = convert({"metadata": owner["metadata"]}, Manifest).metadata
        found |= durations_of(meta)
    return found


def of_pods(pods: Sequence[Pod]) -> dict[str, str]:
    """The newest pod has the newest template."""
    found: dict[str, str] = {}
    for pod in sorted(pods, key=lambda each: (each.metadata.created, each.key)):
        found |= durations_of(pod.metadata)
    return found
