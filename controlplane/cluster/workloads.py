"""The kinds of object that are work or that make it, and who owns which."""

from scheduler.manifests import kinds
from scheduler.manifests.kinds import Kind
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import ObjectMeta, OwnerReference

#: The built-in kinds of job queueing, by API group. Their plurals are otherwise known only from their CRDs.
QUEUED_JOBS = {
    "batch": ("jobs",),
    "jobset.x-k8s.io": ("jobsets",),
    "kubeflow.org": ("mpijobs", "pytorchjobs", "tfjobs"),
    "ray.io": ("rayclusters", "rayjobs"),
    "sparkoperator.k8s.io": ("sparkapplications",),
    "trainer.kubeflow.org": ("trainjobs",),
}
#: Kubernetes' own owners of pods.
POD_OWNERS = (kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.DAEMON_SET, kinds.BATCH_JOB)
#: The plurals of all that say who made them, by API group.
WORKLOADS = {
    **QUEUED_JOBS,
    "": ("pods",),
    "apps": ("daemonsets", "deployments", "replicasets", "statefulsets"),
    "batch": ("cronjobs", "jobs"),
    kinds.JOB.group: (kinds.CRON_JOB.plural, kinds.JOB.plural),
    kinds.JOB_FLOW.group: (kinds.JOB_FLOW.plural, kinds.JOB_TEMPLATE.plural),
    kinds.LEADER_WORKER_SET.group: (kinds.LEADER_WORKER_SET.plural,),
    kinds.POD_GROUP.group: (kinds.POD_GROUP.plural,),
}


def workload_kind(owner: OwnerReference) -> Kind | None:
    kind = Kind(owner.api_version, owner.kind, f"{owner.kind.lower()}s")
    return (
        kind
        if kind.plural in WORKLOADS.get(kind.group, ()) and owner.api_version.rpartition("/")[2].isalnum()
        else None
    )


def controller_of(meta: ObjectMeta, kind: Kind) -> OwnerReference | None:
    """Its controlling owner, if that is of this kind."""
    for owner in meta.owner_references:
        if owner.controller and owner.kind == kind.name and owner.api_version == kind.api_version:
            return owner
    return None


def asks_for_devices(pod: Pod) -> bool:
    """Of any sort. Which devices are GPUs is for the engine to say."""
    spec = pod.spec
    asked = (each.resources for each in (*spec.containers, *spec.init_containers))
    return bool(spec.resource_claims) or any("/" in name for each in asked for name in (*each.requests, *each.limits))
