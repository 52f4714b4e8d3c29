"""Decides the value of `pumice.dev/user` for one write."""

import logging
import time
from functools import lru_cache

from controlplane.admission.users.trust import SERVICE_ACCOUNT, Trust
from controlplane.cluster.port import Cluster, ClusterError, NotFound, Refused
from controlplane.cluster.workloads import POD_OWNERS, workload_kind
from scheduler.manifests.codec import convert
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kinds import JOB, POD_GROUP, Kind, find_kind
from scheduler.manifests.meta import Json, ObjectMeta, OwnerReference
from scheduler.manifests.names import GROUP_NAME, USER

log = logging.getLogger(__name__)

#: An owner's pods come in bursts, and one look serves them all for this long.
REMEMBER_S = 10


class Stamps:
    def __init__(self, cluster: Cluster, trust: Trust) -> None:
        self._cluster, self.trust = cluster, trust
        self._remembered = lru_cache(maxsize=1024)(self._read_user)

    def user_of(self, new: ObjectMeta, old: ObjectMeta | None, writer: str, *, is_controller: bool) -> str:
        """The value to store, or "" for the shared user. Raises ClusterError."""
        is_trusted = writer in self.trust.accounts
        if is_trusted and USER in new.annotations:
            return new.annotations[USER]
        if old and (USER in old.annotations or not is_controller):
            return old.annotations.get(USER, "")
        if new.controller and (is_trusted or is_controller):
            return self._owners_user(new.namespace, new.controller)
        return writer

    def require_own_group(self, pod: ObjectMeta, writer: str, user: str, *, is_controller: bool) -> None:
        """A pod is charged to the user of its group, which its owner or its annotation picks. Raises Refused."""
        if writer in self.trust.accounts:
            return
        group = self._meta(POD_GROUP, pod.namespace, pod.annotations.get(GROUP_NAME, ""))
        for owner in () if is_controller else filter(None, (pod.controller, group.controller if group else None)):
            # Only their controllers make these kinds' pods. Others, such as Spark's, have pods that make pods.
            kind = find_kind(owner.api_version, owner.kind)
            if kind and kind in (JOB, *POD_OWNERS) and self._owners_user(pod.namespace, owner) not in ("", writer):
                raise Refused(
                    403,
                    f"Pod {pod.name or pod.generate_name}: it would count as part of {owner.kind} {owner.name}, which "
                    f"is another user's; remove its ownerReferences and its annotation {GROUP_NAME}",
                )
        # A service account works for others, as Spark's does for executors, or GitOps' for a PodGroup.
        users = {user, group.annotations.get(USER, "") if group else ""}
        if group and sum(bool(each) and not each.startswith(SERVICE_ACCOUNT) for each in users) > 1:
            raise Refused(
                403,
                f"Pod {pod.name or pod.generate_name}: it would count as part of PodGroup {group.name}, which is "
                f"another user's; name a PodGroup of your own in its annotation {GROUP_NAME}",
            )

    def _owners_user(self, namespace: str, owner: OwnerReference) -> str:
        try:
            return self._remembered(namespace, owner, int(time.monotonic() / REMEMBER_S))
        except ClusterError as error:
            log.warning("Work of %s %s/%s counts as the shared user's: %s", owner.kind, namespace, owner.name, error)
            return ""

    def _read_user(self, namespace: str, owner: OwnerReference, period: int) -> str:
        meta = self._meta(kind, namespace, owner.name) if (kind := workload_kind(owner)) else None
        return meta.annotations.get(USER, "") if meta and meta.uid == owner.uid else ""

    def _meta(self, kind: Kind, namespace: str, name: str) -> ObjectMeta | None:
        try:
            return meta_of(self._cluster.get(kind, namespace, name)) if is_dns_subdomain(name) else None
        except NotFound:
            return None


def meta_of(document: Json) -> ObjectMeta:
    """Raises ManifestError."""
    return convert(document.get("metadata") or {}, ObjectMeta, "metadata")


def stamped(document: Json, user: str) -> Json:
    """For a document whose metadata can be read."""
    meta = document.get("metadata") or {}
    return document | {"metadata": meta | {"annotations": (meta.get("annotations") or {}) | {USER: user}}}
