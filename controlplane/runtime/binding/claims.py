"""Getting a gang's claims bound, which must come before its pods are."""

from controlplane.cluster.port import Cluster, Refused
from scheduler.manifests import names
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import PERSISTENT_VOLUME, PERSISTENT_VOLUME_CLAIM
from scheduler.manifests.kubernetes.storage import PersistentVolume, PersistentVolumeClaim
from scheduler.manifests.meta import Json, Manifest
from scheduler.plan.plan import ClaimBinding
from scheduler.plugins.predicates.volumes import is_bound


class ClaimBinder:
    """Asks for one claim's volume, once, and then tells whether Kubernetes' volume controller has bound the two."""

    def __init__(self, cluster: Cluster, binding: ClaimBinding) -> None:
        self.subject, self.timeout = f"claim {binding.claim}", binding.timeout
        self._cluster, self.binding = cluster, binding
        self._asked = False

    def advance(self) -> bool:
        """Whether the claim is bound as planned. Raises ClusterError, which is Refused if it never will be."""
        wanted = self.binding
        namespace, _, name = wanted.claim.partition("/")
        claim = convert(self._cluster.get(PERSISTENT_VOLUME_CLAIM, namespace, name), PersistentVolumeClaim)
        selected = claim.metadata.annotations.get(names.SELECTED_NODE)
        if is_bound(claim):
            if claim.spec.volume_name == wanted.volume or (not wanted.volume and selected == wanted.node):
                return True
            raise Refused(409, f"claim {name} was bound to volume {claim.spec.volume_name} meanwhile")
        if wanted.volume:
            self._reserve_volume(claim)
        elif selected is None and not self._asked:
            merge = {"metadata": _unchanged(claim) | {"annotations": {names.SELECTED_NODE: wanted.node}}}
            self._cluster.patch(PERSISTENT_VOLUME_CLAIM, namespace, name, merge)
        elif selected != wanted.node:
            # A provisioner removes the annotation to ask for another node.
            raise Refused(409, f"no volume could be provisioned for claim {name} on {wanted.node}")
        self._asked = True
        return False

    def _reserve_volume(self, claim: PersistentVolumeClaim) -> None:
        meta, name = claim.metadata, self.binding.volume
        volume = convert(self._cluster.get(PERSISTENT_VOLUME, "", name), PersistentVolume)
        owner = volume.spec.claim_ref
        if owner and ((owner.namespace, owner.name) != (meta.namespace, meta.name) or owner.uid not in ("", meta.uid)):
            raise Refused(409, f"volume {name} went to another claim meanwhile")
        if not (owner and owner.uid):
            reference = {"namespace": meta.namespace, "name": meta.name, "uid": meta.uid}
            merge = {
                "metadata": _unchanged(volume) | ({} if owner else {"annotations": {names.BOUND_BY_CONTROLLER: "yes"}}),
                "spec": {"claimRef": {"apiVersion": "v1", "kind": PERSISTENT_VOLUME_CLAIM.name, **reference}},
            }
            self._cluster.patch(PERSISTENT_VOLUME, "", name, merge)


def _unchanged(obj: Manifest) -> Json:
    return {"resourceVersion": obj.metadata.resource_version}
