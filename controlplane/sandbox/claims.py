"""Does for the sandbox what Kubernetes' claim controller does: makes claims from templates, and frees them."""

import logging
import threading
from contextlib import suppress

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import ClusterError, Conflict, NotFound
from controlplane.sandbox.server import Sandbox
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kinds import POD, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE
from scheduler.manifests.kubernetes.pod import Pod, PodClaim
from scheduler.manifests.kubernetes.resource import FINALIZER, ResourceClaim
from scheduler.manifests.meta import Json, Manifest, ManifestError

log = logging.getLogger(__name__)

POD_CLAIM_NAME = "resource.kubernetes.io/pod-claim-name"
_REST_S = 0.05


class SandboxClaims:
    """Level-triggered: any event that concerns claims has it look at all of them."""

    def __init__(self, sandbox: Sandbox, cache: Cache) -> None:
        self._sandbox, self._cache = sandbox, cache
        self._due, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="sandbox-claims", daemon=True)

    def start(self) -> None:
        self._cache.store(POD).add_index("claims", lambda pod: ["unmade"] * bool(_unmade(pod)))
        for kind in (POD, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE):
            self._cache.store(kind).subscribe(self._notice)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._due.set()
        if self._thread.is_alive():
            self._thread.join()

    def _notice(self, old: Manifest | None, new: Manifest | None) -> None:
        if not isinstance(obj := new or old, Pod) or obj.spec.resource_claims:
            self._due.set()

    def _run(self) -> None:
        pods: Store[Pod] = self._cache.store(POD)
        claims: Store[ResourceClaim] = self._cache.store(RESOURCE_CLAIM)
        while self._due.wait() and not self._stopping.wait(_REST_S):
            self._due.clear()
            due: list[Pod | ResourceClaim] = [*pods.lookup("claims", "unmade"), *claims.all()]
            for obj in due:
                try:
                    self._make_claims(obj) if isinstance(obj, Pod) else self._free(obj, pods)
                except (NotFound, Conflict):
                    continue  # The watch brings the newer state.
                except (ClusterError, ManifestError) as error:
                    log.warning("Cannot tend the claims of %s: %s", obj.key, error)

    def _make_claims(self, pod: Pod) -> None:
        meta, made = pod.metadata, []
        for wanted in _unmade(pod):
            source = self._sandbox.get(RESOURCE_CLAIM_TEMPLATE, meta.namespace, wanted.resource_claim_template_name)
            template, name = source.get("spec", {}), f"{meta.name[:180]}-{wanted.name}-{meta.uid[:5]}"
            given = template.get("metadata", {})
            owner = {"apiVersion": "v1", "kind": POD.name, "name": meta.name, "uid": meta.uid, "controller": True}
            metadata: Json = {"name": name, "namespace": meta.namespace, "ownerReferences": [owner]}
            metadata["labels"] = given.get("labels", {})
            metadata["annotations"] = given.get("annotations", {}) | {POD_CLAIM_NAME: wanted.name}
            with suppress(Conflict):
                self._sandbox.create(RESOURCE_CLAIM, {"metadata": metadata, "spec": template.get("spec", {})})
            made.append({"name": wanted.name, "resourceClaimName": name})
        status = {"resourceClaimStatuses": [*plain(pod.status.resource_claim_statuses), *made]}
        self._sandbox.patch(
            POD, meta.namespace, meta.name, {"metadata": {"uid": meta.uid}, "status": status}, status=True
        )

    def _free(self, claim: ResourceClaim, pods: Store[Pod]) -> None:
        meta, reserved = claim.metadata, claim.status.reserved_for
        unchanged = {"resourceVersion": meta.resource_version}
        staying = [e for e in reserved if e.resource != "pods" or self._lives(pods, meta.namespace, e.name, e.uid)]
        is_ours = FINALIZER in meta.finalizers
        is_unused = is_ours and not staying and bool(reserved or meta.deletion_timestamp)
        if len(staying) < len(reserved) or (is_unused and claim.status.allocation):
            status = {"reservedFor": plain(staying) or None} | ({"allocation": None} if is_unused else {})
            merge = {"metadata": unchanged, "status": status}
            self._sandbox.patch(RESOURCE_CLAIM, meta.namespace, meta.name, merge, status=True)
        elif is_unused:
            finalizers = [each for each in meta.finalizers if each != FINALIZER]
            merge = {"metadata": unchanged | {"finalizers": finalizers}}
            self._sandbox.patch(RESOURCE_CLAIM, meta.namespace, meta.name, merge)

    def _lives(self, pods: Store[Pod], namespace: str, name: str, uid: str) -> bool:
        pod = pods.get(f"{namespace}/{name}")
        if not (pod and pod.metadata.uid == uid):
            try:
                pod = convert(self._sandbox.get(POD, namespace, name), Pod)
            except NotFound:
                return False
        return pod.metadata.uid == uid and not pod.ended


def _unmade(pod: Pod) -> list[PodClaim]:
    if not pod.spec.resource_claims or pod.ended or pod.metadata.deletion_timestamp:
        return []
    made = {each.name for each in pod.status.resource_claim_statuses}
    return [each for each in pod.spec.resource_claims if each.resource_claim_template_name and each.name not in made]
