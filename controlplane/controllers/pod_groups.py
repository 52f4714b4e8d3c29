"""A PodGroup for the pods of this scheduler that name none: one for each controlling owner, or lone pod.

The pods of a JobSet or a LeaderWorkerSet are left to `gangs`.
"""

import re

from msgspec.structs import replace

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, NotFound, Refused
from controlplane.cluster.scope import current_scope
from controlplane.cluster.workloads import POD_OWNERS
from controlplane.controllers.controller import COALESCE_S, Controller, Retry
from controlplane.controllers.gangs.joining import Joiner
from controlplane.controllers.owners import Owners, labelled_keys, owner_stores
from controlplane.controllers.writer import Complaints
from scheduler.manifests import kinds
from scheduler.manifests.codec import read, to_json
from scheduler.manifests.kinds import POD, POD_GROUP, Kind, find_kind
from scheduler.manifests.kubernetes.apps import PodOwner, ReplicaSet
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, Manifest, ManifestError, OwnerReference, object_key
from scheduler.manifests.names import FAILED_CREATE, GROUP_MIN_MEMBER, POD_QUEUE_NAME
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.pods import (
    GROUP_PREFIX,
    group_changes,
    group_named_by,
    group_of_pod,
    is_live,
    is_spent,
    min_member_problem,
    own_group_name,
    owner_of_pod,
    suspension_changes,
)

#: A pod that was left to its gang and still has no group after this long may have lost its workload.
LOOK_AGAIN_S = 5.0
_MADE_NAME = re.compile(rf"{GROUP_PREFIX}[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}")
_BY_GROUP = "controllers/podgroup"
_BY_DEPLOYMENT = "controllers/deployment"


class PodGroupController(Controller):
    """Its keys are those of the groups."""

    name = "podgroup"
    workers = 8

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._pods: Store[Pod] = self.watch(POD, self._pod_changed)
        self._groups: Store[PodGroup] = self.watch(POD_GROUP, self._group_changed)
        self._owners: dict[Kind, Store[PodOwner]] = {each: self.watch(each, self._owner_changed) for each in POD_OWNERS}
        self._pods.add_index(_BY_GROUP, _group_keys)
        self._sets = self._owners[kinds.REPLICA_SET]
        self._sets.add_index(_BY_DEPLOYMENT, _deployment_keys)
        self._above = owner_stores(cache)
        self._complaints = Complaints(self.writer)
        self._joiner = Joiner(self.writer)

    def stop(self) -> None:
        super().stop()
        self._joiner.stop()

    def reconcile(self, key: str) -> None:
        name, group = key.partition("/")[2], self._groups.get(key)
        if group and (changes := suspension_changes(group, self._cached_owner(group))):
            self.writer.patch(key, group, changes)
            return
        related = self._pods.lookup(_BY_GROUP, key)
        if group is None:
            # Pods that name this group and have another owner now need their own.
            for other in {own_group_name(pod) for pod in related if is_live(pod) and _is_understood(pod)} - {name}:
                self.work.add(object_key(related[0].metadata.namespace, other), COALESCE_S)
        owners = Owners(self.cluster, self._above)
        pods = [pod for pod in related if not self._is_of_gang(key, pod, owners) and self._belongs(pod, name)]
        live = [pod for pod in pods if is_live(pod)]
        if not live:
            self._complaints.forget(key)
            if group and (owner := self._cached_owner(group)) and is_spent(group, owner, len(pods)):
                self.writer.delete(key, group)
            return
        if group and group.metadata.deletion_timestamp:
            return
        newcomers = [pod for pod in live if group_named_by(pod) != name]
        # The newest pod has the owner's newest template. A lone pod speaks for itself, and not the pods that it owns.
        model = max(live, key=lambda pod: (not pod.metadata.controller, pod.metadata.created, pod.metadata.name))
        try:
            # The group comes first, so that no pod is scheduled under a minimum or a queue that is out of date.
            if group:
                self._update(group, model)
            else:
                self._create(key, model, again=not newcomers)
        except (ManifestError, Refused) as error:
            self._complaints.make(key, model, FAILED_CREATE, f"Cannot make the pod's PodGroup: {error}")
            raise Retry from error
        self._joiner.join(key, newcomers, name)

    def _is_of_gang(self, key: str, pod: Pod, owners: Owners) -> bool:
        if not labelled_keys(pod):
            return False
        if named := group_named_by(pod):
            return named != own_group_name(pod)
        if is_taken := is_live(pod) and owners.workload_of(pod) is not None:
            self.work.add(key, LOOK_AGAIN_S)
        return is_taken

    def _belongs(self, pod: Pod, name: str) -> bool:
        return own_group_name(pod) == name and (group_named_by(pod) in ("", name) or self._names_stale_group(pod))

    def _names_stale_group(self, pod: Pod) -> bool:
        """A pod that is made from a copy of another brings the name of the group that was made for that one."""
        meta = pod.metadata
        if not is_live(pod) or not _is_understood(pod):
            return False
        if group := self._groups.get(object_key(meta.namespace, group_named_by(pod))):
            theirs, ours = group.metadata.controller, owner_of_pod(pod)
            return theirs is not None and (theirs.kind, theirs.name) == (ours.kind, ours.name)
        try:
            self.cluster.get(POD_GROUP, meta.namespace, group_named_by(pod))
        except NotFound:
            return True
        return False

    def _create(self, key: str, model: Pod, *, again: bool) -> None:
        """With `again`, every pod names the group already. That of an unknown owner is then its operator's to make."""
        if again and not _is_understood(model):
            return
        reference = owner_of_pod(model)
        owner = self._live(model, reference) if again or _kind(reference) in POD_OWNERS else None
        if again and (owner is None or owner.metadata.deletion_timestamp):
            return
        self.writer.create(key, POD_GROUP, to_json(self._wanted(model, owner if isinstance(owner, PodOwner) else None)))
        self._check_minimum(key, owner)

    def _update(self, group: PodGroup, model: Pod) -> None:
        cached = self._cached_owner(group)
        self._check_minimum(group.key, cached)
        if cached and self._changes(group, model, cached):
            # The group may have been made from a later version of the owner than the cache has.
            owner = self._live(model, owner_of_pod(model))
            if isinstance(owner, PodOwner) and (changes := self._changes(group, model, owner)):
                self.writer.patch(group.key, group, changes)

    def _changes(self, group: PodGroup, model: Pod, owner: PodOwner) -> Json:
        """A label can be edited while the work runs, so only a pod's own annotation moves it to another queue."""
        wanted, queue = self._wanted(model, owner), model.metadata.annotations.get(POD_QUEUE_NAME) or group.spec.queue
        return group_changes(group, replace(wanted, spec=replace(wanted.spec, queue=queue)))

    def _wanted(self, model: Pod, owner: PodOwner | None) -> PodGroup:
        others = self._other_revisions(owner) if owner and GROUP_MIN_MEMBER in owner.metadata.annotations else []
        running = sum(_runs(pod) for other in others for pod in self._pods.lookup(_BY_GROUP, _group_key(other)))
        return group_of_pod(model, owner, running)

    def _other_revisions(self, owner: PodOwner | None) -> list[PodOwner]:
        """The other ReplicaSets of a ReplicaSet's Deployment."""
        if not isinstance(owner, ReplicaSet):
            return []
        sets = (each for key in _deployment_keys(owner) for each in self._sets.lookup(_BY_DEPLOYMENT, key))
        return [each for each in sets if each.metadata.uid != owner.metadata.uid]

    def _check_minimum(self, key: str, owner: Manifest | None) -> None:
        if isinstance(owner, PodOwner) and (problem := min_member_problem(owner)):
            self._complaints.make(key, owner, "InvalidMinMember", problem)

    def _cached_owner(self, group: PodGroup) -> PodOwner | None:
        """None for a group that someone else wrote, which is therefore never changed."""
        reference = group.metadata.controller
        if reference is None or group.metadata.name != GROUP_PREFIX + reference.uid:
            return None
        store = self._owners.get(kind) if (kind := _kind(reference)) else None
        owner = store.get(object_key(group.metadata.namespace, reference.name)) if store else None
        return owner if owner and owner.metadata.uid == reference.uid else None

    def _live(self, pod: Pod, reference: OwnerReference) -> Manifest | None:
        if (kind := _kind(reference)) is None:
            return None
        try:
            owner = read(kind, self.cluster.get(kind, pod.metadata.namespace, reference.name))
        except NotFound:
            return None
        return owner if owner.metadata.uid == reference.uid else None

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        # The last state of a pod that is gone may be the first to show that it no longer runs.
        if (pod := new or old) and (new is None or _runs(old) != _runs(new)) and (owner := pod.metadata.controller):
            for other in self._other_revisions(self._sets.get(object_key(pod.metadata.namespace, owner.name))):
                if GROUP_MIN_MEMBER in other.metadata.annotations:
                    self.work.add(_group_key(other), COALESCE_S)
        before, after = (_group_keys(pod) if isinstance(pod, Pod) else set() for pod in (old, new))
        # Most changes, binds among them, alter nothing that a group depends on.
        if before == after and (not after or _standing(old) == _standing(new)):
            return
        for key in before | after:
            self.work.add(key)

    def _group_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if (group := new or old) and not (old and new) and group.metadata.name.startswith(GROUP_PREFIX):
            self.work.add(group.key)

    def _owner_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(new, PodOwner) and not (isinstance(old, PodOwner) and _wishes(old) == _wishes(new)):
            self.work.add(_group_key(new))


def _group_key(owner: PodOwner) -> str:
    return object_key(owner.metadata.namespace, GROUP_PREFIX + owner.metadata.uid)


def _deployment_keys(replica_set: PodOwner) -> list[str]:
    owner = replica_set.metadata.controller
    return [object_key(replica_set.metadata.namespace, owner.uid)] if owner else []


def _runs(pod: Manifest | None) -> bool:
    return isinstance(pod, Pod) and is_live(pod) and pod.status.phase == "Running"


def _group_keys(pod: Pod) -> set[str]:
    """The group that would be made for the pod and the one that it names, unless that is clearly someone else's."""
    named = group_named_by(pod)
    if pod.spec.scheduler_name not in current_scope().scheduler_names or (named and not named.startswith(GROUP_PREFIX)):
        return set()
    own = own_group_name(pod)
    if named and named != own and not _MADE_NAME.fullmatch(named):
        return set()
    return {object_key(pod.metadata.namespace, name) for name in (own, named or own)}


def _kind(reference: OwnerReference) -> Kind | None:
    return find_kind(reference.api_version, reference.kind)


def _is_understood(pod: Pod) -> bool:
    """Whether no operator stands between the pod and its group."""
    owner = pod.metadata.controller
    return owner is None or _kind(owner) in POD_OWNERS


def _standing(pod: Manifest | None) -> object:
    return (is_live(pod), group_named_by(pod)) if isinstance(pod, Pod) else None


def _wishes(owner: PodOwner) -> object:
    return owner.metadata.annotations, owner.scaled_to_zero, owner.suspended, owner.finished
