"""Whose word counts for who made a workload, and the same in CEL for the API server."""

import json
from collections.abc import Iterable
from functools import cached_property

from controlplane.cluster.lease import DEFAULT_NAMESPACE
from controlplane.cluster.port import Cluster
from controlplane.cluster.scope import current_scope
from scheduler.manifests.kinds import Kind
from scheduler.manifests.names import GROUP_NAME, USER

_WHO_AM_I = Kind("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False)
SERVICE_ACCOUNT = "system:serviceaccount:"
_NAME = "request.userInfo.username"


def _has(of: str, key: str) -> str:
    return f"has({of}.metadata.annotations) && '{key}' in {of}.metadata.annotations"


def _annotation(of: str, key: str = USER) -> str:
    return f"({_has(of, key)} ? {of}.metadata.annotations['{key}'] : '')"


def _is_ours() -> str:
    return f"object.spec.schedulerName in {json.dumps(current_scope().scheduler_names)}"


_NEW, _OLD = _annotation("object"), _annotation("oldObject")
#: Anyone can write an owner reference. It is believed from a program that may make such objects in every namespace.
BY_A_CONTROLLER = (
    "(has(object.metadata.ownerReferences) && "
    "object.metadata.ownerReferences.exists(each, has(each.controller) && each.controller) && "
    f"({_NAME}.startsWith('{SERVICE_ACCOUNT}') || {_NAME} == 'system:kube-controller-manager') && "
    "authorizer.group(request.resource.group).resource(request.resource.resource).check('create').allowed())"
)
#: They could have made the write under that name. A restore from a backup is theirs, and must not wait for admission.
_MAY_BE_ANYONE = "authorizer.group('').resource('users').check('impersonate').allowed()"
#: True only of writes that admission has not seen. To replace a whole object drops its stamp, which is let pass, except
#: on a PodGroup: that would move the charge for what runs.
FORGED = (
    f"(oldObject == null ? {_NEW} != '' && {_NEW} != {_NAME} : "
    f"{_NEW} != {_OLD} && ({_NEW} != '' || request.kind.kind == 'PodGroup')) && !{BY_A_CONTROLLER} && "
    f"!{_MAY_BE_ANYONE}"
)
#: A controller may have taken the name from a template, where anybody can write any. A ReplicaSet has its Deployment's.
COPIED = (
    f"{_NEW} != '' && (oldObject == null || {_NEW} != {_OLD}) && !(request.kind.kind == 'ReplicaSet' && {_NAME} in "
    f"['{SERVICE_ACCOUNT}kube-system:deployment-controller', 'system:kube-controller-manager']) && {BY_A_CONTROLLER}"
)


class Trust:
    def __init__(self, cluster: Cluster, listed: Iterable[str] = (), namespace: str = DEFAULT_NAMESPACE) -> None:
        """`listed` are Kubernetes user names, and `namespace` is Pumice's own."""
        self._cluster, self._listed = cluster, frozenset(listed)
        #: Nothing in these is stamped or refused, so that the cluster and Pumice can always start.
        self.skipped_namespaces = sorted({"kube-system", namespace})

    @cached_property
    def accounts(self) -> frozenset[str]:
        """Those that may name any user: the listed ones, and this process's own. Raises ClusterError."""
        if self._cluster.is_sandbox:
            return self._listed
        return self._listed | {self._cluster.create(_WHO_AM_I, {})["status"]["userInfo"]["username"]}

    @property
    def is_guarded(self) -> str:
        """In CEL, whether a write must not name another user. Nothing reads the user of another scheduler's pod."""
        return (
            f"!{self.is_trusted} && !(request.namespace in {json.dumps(self.skipped_namespaces)}) && "
            f"(request.kind.kind != 'Pod' || {_is_ours()})"
        )

    @property
    def needs_stamp(self) -> str:
        """In CEL, whether admission must see a write. Pumice's own pods and most updates never wait for it."""
        regrouped = f"{_annotation('object', GROUP_NAME)} != {_annotation('oldObject', GROUP_NAME)}"
        return (
            f"!({self.is_trusted} && {_has('object', USER)}) && (oldObject == null ? "
            f"request.kind.kind != 'Pod' || {_NEW} != '' || {_is_ours()} : "
            f"{_NEW} != {_OLD} || request.kind.kind == 'Pod' && !{self.is_trusted} && {regrouped})"
        )

    @property
    def is_trusted(self) -> str:
        return f"({_NAME} in {json.dumps(sorted(self.accounts), ensure_ascii=False)})"
