"""Takes out of a cluster whatever of Pumice's would hinder Volcano. It reads and writes no pod."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from controlplane.admission.guards.pods import LEASE_NAME
from controlplane.admission.guards.policies import GUARDS, policy_objects
from controlplane.admission.guards.unplaced import stand_ins
from controlplane.admission.registration import CONFIGURATION_NAME
from controlplane.cluster.listing import key_of, leases_named, objects
from controlplane.cluster.port import Cluster, NotFound, Refused, retry_on_conflict
from controlplane.cluster.quarantine import releasing
from controlplane.controllers.namespace_queues import FINALIZER
from controlplane.runtime.drains.marks import KUEUE_MARKS, mark_patch
from controlplane.runtime.drains.reminders import reminder_patch
from controlplane.runtime.drains.workload_status import with_conditions
from controlplane.runtime.roles import ALL_ROLES
from controlplane.runtime.volcano import is_held
from scheduler.job_queueing.names import ENQUEUED
from scheduler.kueue.manifests import NOTE, REMINDER, WORKLOAD
from scheduler.manifests import kinds
from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Json
from scheduler.manifests.names import DRAIN_PREFIX, NODE_HISTORY, QUARANTINE, TENANT
from scheduler.plan.plan import Mark
from scheduler.reasons.base import counted
from scheduler.workloads import ledger

MOST_NAMED = 5
_LEASES = tuple(f"pumice-{role}" for role in ALL_ROLES)

#: An object's merge patch, or None if it needs none.
_Cleaning = Callable[[Json], Json | None]


class Removal(NamedTuple):
    #: Finishes the sentence "Remove ...".
    what: str
    #: Raises ClusterError.
    take: Callable[[], None]


def leaders(cluster: Cluster) -> list[str]:
    """Pumice's workers that hold a Lease now, in any namespace."""
    held = (lease for lease in leases_named(cluster, *_LEASES) if is_held(lease.get("spec", {})))
    return [f"{lease['spec']['holderIdentity']} holds Lease {key_of(lease)}" for lease in held]


def steps(cluster: Cluster) -> Iterator[Removal]:
    """The webhooks go first, so that no later write waits for them."""
    for kind in (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS):
        for found in objects(cluster, kind, {"metadata.name": CONFIGURATION_NAME}):
            yield Removal(f"{kind.name} {key_of(found)}", partial(_delete, cluster, kind, found))
    for kind, policy in policy_objects(None, guards=(*GUARDS, *stand_ins())):
        for found in objects(cluster, kind, {"metadata.name": policy["metadata"]["name"]}):
            yield Removal(f"{kind.name} {key_of(found)}", partial(_delete, cluster, kind, found))
    cleanings: tuple[tuple[str, Kind, _Cleaning], ...] = (
        ("the drain taint and its annotation", kinds.NODE, lambda node: mark_patch(node, Mark("", "", ""))),
        ("the taint of a drain for Kueue", kinds.NODE, lambda node: mark_patch(node, Mark("", "", ""), KUEUE_MARKS)),
        ("the reminder to Kueue", kinds.NODE, _without_reminder),
        ("the quarantine and its history", kinds.NODE, _without_quarantine),
        ("the drain record", kinds.POD_GROUP, _without_drain),
        ("the drain record", WORKLOAD, _without_drain_conditions),
        ("the finalizer", kinds.NAMESPACE_QUEUE, _without_finalizer),
        ("the controller's ledger", kinds.JOB, _without_ledger),
    )
    for what, kind, clean in cleanings:
        for found in filter(clean, _workloads(cluster) if kind is WORKLOAD else objects(cluster, kind)):
            yield Removal(f"{what} from {kind.name} {key_of(found)}", partial(_clean, cluster, kind, found, clean))
    for found in leases_named(cluster, *_LEASES, LEASE_NAME):
        yield Removal(f"Lease {key_of(found)}", partial(_delete, cluster, kinds.LEASE, found))


def cautions(cluster: Cluster) -> Iterator[str]:
    """What stays, and will behave otherwise under Volcano."""
    if units := [each for each in objects(cluster, kinds.QUEUE_UNIT) if _is_waiting(each)]:
        yield (
            f"Job queueing holds {counted(len(units), 'job')} suspended, and Volcano will not resume them. "
            f"Resume each yourself. Their QueueUnits: {_some(units)}."
        )
    if queues := objects(cluster, kinds.NAMESPACE_QUEUE):
        yield f"Volcano needs --feature-gates=NamespaceQueue=true for the NamespaceQueues {_some(queues)}."
    if queues := [each for each in objects(cluster, kinds.QUEUE) if TENANT in each["metadata"].get("labels", {})]:
        yield (
            f"Tenants' Queues keep their amounts ({_some(queues)}), but Volcano does not keep a tenant's work "
            "to its own queues and priority classes."
        )


def _without_quarantine(node: Json) -> Json | None:
    annotations, taints = node["metadata"].get("annotations", {}), node.get("spec", {}).get("taints") or ()
    if NODE_HISTORY not in annotations and all(each.get("key") != QUARANTINE for each in taints):
        return None
    merge = releasing(node)
    merge["metadata"]["annotations"][NODE_HISTORY] = None
    return merge


def _without_reminder(node: Json) -> Json | None:
    return reminder_patch(None) if REMINDER in node["metadata"].get("annotations", {}) else None


def _without_drain(group: Json) -> Json | None:
    ours = [key for key in group["metadata"].get("annotations", {}) if key.startswith(DRAIN_PREFIX)]
    return {"metadata": {"annotations": dict.fromkeys(ours)}} if ours else None


def _workloads(cluster: Cluster) -> list[Json]:
    """Kueue is optional, and so is the right to its objects. What stays on them hinders nothing."""
    try:
        return objects(cluster, WORKLOAD)
    except Refused:
        return []


def _without_drain_conditions(workload: Json) -> Json | None:
    types = [each["type"] for each in workload.get("status", {}).get("conditions") or ()]
    ours = [each for each in types if each == NOTE or each.startswith(DRAIN_PREFIX)]
    return with_conditions(workload, dict.fromkeys(ours)) if ours else None


def _without_finalizer(queue: Json) -> Json | None:
    """Volcano adds its own again, but only with its feature gate on. Without, the queue could never be deleted."""
    finalizers, version = queue["metadata"].get("finalizers", []), queue["metadata"]["resourceVersion"]
    others = [each for each in finalizers if each != FINALIZER]
    return {"metadata": {"resourceVersion": version, "finalizers": others}} if others != finalizers else None


def _without_ledger(job: Json) -> Json | None:
    """Volcano would keep it unchanged, and a Pumice that came back would act on what is no longer true."""
    kept = job.get("status", {}).get("controlledResources", {})
    ours = [key for key in kept if key.startswith(ledger.KEY)]
    return {"status": {"controlledResources": dict.fromkeys(ours)}} if ours else None


def _clean(cluster: Cluster, kind: Kind, found: Json, clean: _Cleaning) -> None:
    namespace, name = found["metadata"].get("namespace", ""), found["metadata"]["name"]

    def attempt() -> None:
        if merge := clean(cluster.get(kind, namespace, name)):
            cluster.patch(kind, namespace, name, merge, status="status" in merge)

    with suppress(NotFound):
        retry_on_conflict(attempt)


def _delete(cluster: Cluster, kind: Kind, found: Json) -> None:
    with suppress(NotFound):
        cluster.delete(kind, found["metadata"].get("namespace", ""), found["metadata"]["name"])


def _is_waiting(unit: Json) -> bool:
    return bool(unit.get("status", {}).get("phase", ENQUEUED) == ENQUEUED)


def _some(found: list[Json]) -> str:
    more = f" and {len(found) - MOST_NAMED} more" if len(found) > MOST_NAMED else ""
    return ", ".join(map(key_of, found[:MOST_NAMED])) + more
