"""Writing a ResourceClaim's allocation before its pod is bound, and taking it back if the pod is not."""

import logging
import threading

import msgspec

from controlplane.cluster.agenda import Agenda, backoff
from controlplane.cluster.guard import Fenced
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Refused
from controlplane.cluster.timestamps import timestamp
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kinds import RESOURCE_CLAIM
from scheduler.manifests.kubernetes.resource import FINALIZER, Consumer, DeviceResult, ResourceClaim
from scheduler.manifests.meta import Json
from scheduler.plan.plan import CLAIMS_TIMEOUT_S
from scheduler.plugins.dra.allocations import Allocation, ClaimGrant

log = logging.getLogger(__name__)


class ClaimReserver:
    """Allocates one claim, unless that is done, and reserves it for one pod."""

    def __init__(self, cluster: Cluster, grant: ClaimGrant) -> None:
        self._cluster, self._grant = cluster, grant
        self._namespace, _, self._name = grant.claim.partition("/")
        self.timeout = CLAIMS_TIMEOUT_S
        self.subject = f"device claim {grant.claim} of pod {grant.pod}"

    def advance(self) -> bool:
        """Whether the devices are ready for the pod. Raises ClusterError, which is Refused if they never will be."""
        grant, claim = self._grant, self._read()
        status: Json = {}
        if not (allocation := claim.status.allocation):
            if not grant.document:
                raise Refused(409, f"device claim {self._name} was freed meanwhile")
            if FINALIZER not in (finalizers := claim.metadata.finalizers):
                claim = self._patch(claim, {"finalizers": [*finalizers, FINALIZER]})
            status["allocation"] = document = msgspec.json.decode(grant.document)
            if any(each.get("bindingConditions") for each in document.get("devices", {}).get("results", ())):
                document["allocationTimestamp"] = timestamp()
        elif _devices(Allocation.read(allocation)) != _devices(grant.allocation):
            raise Refused(409, f"device claim {self._name} was given other devices meanwhile")
        if all(each.uid != grant.pod_uid for each in claim.status.reserved_for):
            status["reservedFor"] = plain([*claim.status.reserved_for, Consumer("", "pods", grant.pod, grant.pod_uid)])
        if status:
            claim = self._patch(claim, {}, status)
        results = claim.status.allocation.devices.results if claim.status.allocation else ()
        unready = [each for each in results if each.binding_conditions and not self._is_ready(claim, each)]
        return not unready

    def _read(self) -> ResourceClaim:
        try:
            claim = convert(self._cluster.get(RESOURCE_CLAIM, self._namespace, self._name), ResourceClaim)
        except NotFound:
            claim = None
        if not claim or claim.metadata.deletion_timestamp or claim.metadata.uid != self._grant.claim_uid:
            raise Refused(409, f"device claim {self._name} was deleted meanwhile")
        return claim

    def _patch(self, claim: ResourceClaim, metadata: Json, status: Json | None = None) -> ResourceClaim:
        merge = {"metadata": metadata | {"resourceVersion": claim.metadata.resource_version}}
        merge |= {"status": status} if status else {}
        stored = self._cluster.patch(RESOURCE_CLAIM, self._namespace, self._name, merge, status=bool(status))
        return convert(stored, ResourceClaim)

    def _is_ready(self, claim: ResourceClaim, result: DeviceResult) -> bool:
        """Some devices have to be attached first, which their driver reports in conditions."""
        device = result.driver, result.pool, result.device
        reports = (each for each in claim.status.devices if (each.driver, each.pool, each.device) == device)
        true = {each.type for report in reports for each in report.conditions or () if each.status == "True"}
        if failed := true.intersection(result.binding_failure_conditions):
            raise Refused(409, f"device {result.device} of claim {self._name} reports {min(failed)}")
        return true.issuperset(result.binding_conditions)


class ClaimReleaser:
    """Frees claims, each only as it was last seen. The engine keeps their pods waiting until the watch shows that."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._agenda: Agenda[tuple[str, str, int]] = Agenda()

    def start(self) -> None:
        threading.Thread(target=self._work, name="claim-releaser", daemon=True).start()

    def stop(self) -> None:
        self._agenda.close()

    def submit(self, claims: list[ResourceClaim]) -> None:
        for claim in claims:
            self._agenda.add((claim.key, claim.metadata.resource_version, 1))

    def _work(self) -> None:
        while item := self._agenda.take():
            key, version, attempt = item
            try:
                free_claim(self._cluster, key, version)
            except (Conflict, NotFound, Fenced):
                continue
            except ClusterError as error:
                log.warning("Cannot free the device claim %s: %s", key, error)
                self._agenda.add((key, version, attempt + 1), backoff(attempt, first=0.5, longest=30.0))


def free_claim(cluster: Cluster, key: str, version: str) -> None:
    """Kubernetes' claim controller removes the finalizer when the claim is deleted."""
    namespace, _, name = key.partition("/")
    merge = {
        "metadata": {"resourceVersion": version},
        "status": dict.fromkeys(("allocation", "reservedFor", "devices")),
    }
    cluster.patch(RESOURCE_CLAIM, namespace, name, merge, status=True)


def _devices(allocation: Allocation) -> set[object]:
    return {(each.request, each.device) for each in allocation.shares}
