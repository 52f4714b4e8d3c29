"""Finds the operator's object above a pod. Labels only say where to look: anyone can write them."""

from collections.abc import Callable
from typing import Any, TypeVar

from controlplane.admission.users.trust import SERVICE_ACCOUNT
from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, NotFound, Refused
from controlplane.cluster.workloads import controller_of
from scheduler.manifests import kinds
from scheduler.manifests.codec import read
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kinds import Kind
from scheduler.manifests.kubernetes.apps import BatchJob, StatefulSet
from scheduler.manifests.kubernetes.operators import JOB_SET_NAME, LWS_NAME, JobSet, LeaderWorkerSet, TrainJob
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest, ObjectMeta, OwnerReference, object_key
from scheduler.workloads.inheritance import user_of

M = TypeVar("M", bound=Manifest)

_KINDS = {each.struct: each for each in (kinds.POD, kinds.BATCH_JOB, kinds.STATEFUL_SET, *kinds.OPERATED_KINDS)}
_BY_NAME = {(each.api_version, each.name): each for each in _KINDS.values()}
#: The longest chain is a TrainJob's, of three. One more leaves room for a custom kind above it.
_MOST_HOPS = 4


def workload_key(kind: str, namespace: str, name: str) -> str:
    """A TrainJob and its JobSet have one name, and one key."""
    return f"{kinds.JOB_SET.name if kind == kinds.TRAIN_JOB.name else kind}/{namespace}/{name}"


def labelled_keys(obj: Manifest) -> list[str]:
    meta, labels = obj.metadata, ((kinds.JOB_SET, JOB_SET_NAME), (kinds.LEADER_WORKER_SET, LWS_NAME))
    return [workload_key(kind.name, meta.namespace, meta.labels[key]) for kind, key in labels if key in meta.labels]


def owner_stores(cache: Cache) -> dict[Kind, Store[Any]]:
    return {kind: cache.store(kind) for kind in _KINDS.values()}


class Owners:
    """For one reconciliation, since it remembers what it has asked the cluster. Raises Unavailable."""

    def __init__(self, cluster: Cluster, stores: dict[Kind, Store[Any]]) -> None:
        self._cluster, self._stores = cluster, stores
        self._read: dict[tuple[Kind, str], Manifest | None] = {}

    def workload_of(self, pod: Pod) -> JobSet | LeaderWorkerSet | None:
        labels = pod.metadata.labels
        if JOB_SET_NAME in labels and (job_set := self.above(self.above(pod, BatchJob), JobSet)):
            return job_set if job_set.metadata.name == labels[JOB_SET_NAME] else None
        if LWS_NAME not in labels:
            return None
        # The workers' StatefulSet belongs to their leader, and the leaders' to the LeaderWorkerSet.
        own = self.above(pod, StatefulSet)
        found = self.above(self.above(self.above(own, Pod), StatefulSet) or own, LeaderWorkerSet)
        return found if found and found.metadata.name == labels[LWS_NAME] else None

    def train_job_of(self, job_set: JobSet) -> TrainJob | None:
        found = self.above(job_set, TrainJob)
        return found if found and found.metadata.name == job_set.metadata.name else None

    def above(self, obj: Manifest | None, struct: type[M]) -> M | None:
        """Its controlling owner, if that is of this type. Nobody makes their object part of another user's."""
        kind = _KINDS[struct]
        if not (obj and (reference := controller_of(obj.metadata, kind))):
            return None
        owner = self._named(kind, obj.metadata.namespace, reference)
        return owner if isinstance(owner, struct) and _belongs(obj.metadata, owner.metadata) else None

    def leads_to(self, meta: ObjectMeta, top: ObjectMeta, known: Callable[[OwnerReference], ObjectMeta | None]) -> bool:
        """Whether its controlling owners reach `top`. `known` finds those of other kinds, such as a RayCluster."""
        for _ in range(_MOST_HOPS):
            if not (reference := meta.controller):
                return False
            if reference.uid == top.uid:
                return _belongs(meta, top)
            if kind := _BY_NAME.get((reference.api_version, reference.kind)):
                found = self._named(kind, meta.namespace, reference)
                owner = found.metadata if found else None
            else:
                owner = known(reference)
            if not (owner and _belongs(meta, owner)):
                return False
            meta = owner
        return False

    def _named(self, kind: Kind, namespace: str, reference: OwnerReference) -> Manifest | None:
        owner: Manifest | None = self._stores[kind].get(object_key(namespace, reference.name))
        return owner if owner and owner.metadata.uid == reference.uid else self._live(kind, namespace, reference.name)

    def is_there(self, obj: Manifest) -> bool:
        """By the cluster's own word."""
        live = self._live(kinds.kind_of(obj), obj.metadata.namespace, obj.metadata.name)
        return bool(live and live.metadata.uid == obj.metadata.uid and not live.metadata.deletion_timestamp)

    def _live(self, kind: Kind, namespace: str, name: str) -> Manifest | None:
        if (key := (kind, object_key(namespace, name))) not in self._read:
            try:
                found = read(kind, self._cluster.get(kind, namespace, name)) if is_dns_subdomain(name) else None
            except (NotFound, Refused):
                found = None
            self._read[key] = found
        return self._read[key]


def _belongs(meta: ObjectMeta, owner: ObjectMeta) -> bool:
    if not (meta.controller and meta.controller.uid == owner.uid):
        return False
    user = user_of(meta)
    return user in ("", user_of(owner)) or user.startswith(SERVICE_ACCOUNT)
