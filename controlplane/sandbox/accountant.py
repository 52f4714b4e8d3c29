"""Keeps the status of the sandbox's ResourceQuotas and PodDisruptionBudgets, as kube-controller-manager would."""

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.controllers.controller import Controller
from controlplane.sandbox.policies import budget_status, quota_status
from scheduler.manifests.kinds import DISRUPTION_BUDGET, POD, RESOURCE_QUOTA
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Manifest

_STATUS_OF = {RESOURCE_QUOTA: quota_status, DISRUPTION_BUDGET: budget_status}
_BY_NAMESPACE = "sandbox/namespace"


class SandboxAccountant(Controller):
    """Its keys are namespaces."""

    name = "sandbox-accountant"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._pods: Store[Pod] = self.watch(POD, self._notice)
        self._policies: list[Store[Manifest]] = [self.watch(kind, self._notice) for kind in _STATUS_OF]
        self._pods.add_index(_BY_NAMESPACE, _namespace_of)
        for store in self._policies:
            store.add_index(_BY_NAMESPACE, _namespace_of)

    def reconcile(self, key: str) -> None:
        for store in self._policies:
            for policy in store.lookup(_BY_NAMESPACE, key):
                live = self.cluster.get(store.kind, key, policy.metadata.name)
                status = _STATUS_OF[store.kind](live, self._pods.lookup(_BY_NAMESPACE, key))
                if changes := difference(live.get("status", {}), status):
                    self.writer.patch(key, policy, {"status": changes}, status=True)

    def _notice(self, old: Manifest | None, new: Manifest | None) -> None:
        if obj := new or old:
            self.work.add(obj.metadata.namespace)


def _namespace_of(obj: Manifest) -> tuple[str]:
    return (obj.metadata.namespace,)
