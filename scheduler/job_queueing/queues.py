"""The Queues that should exist: one for each quota that takes namespaces, with a status that pages can show."""

from collections.abc import Iterator, Mapping

from scheduler.job_queueing.ledger import Ledger
from scheduler.job_queueing.names import MANAGED_BY, PUMICE, ROUND
from scheduler.job_queueing.quotas import Quotas, UnitQuota
from scheduler.job_queueing.writes import Write, at_version, owned_by
from scheduler.manifests.amounts import format_amounts
from scheduler.manifests.codec import plain
from scheduler.manifests.kinds import kind_of
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Json, Manifest, ObjectMeta
from scheduler.manifests.queueing import UnitQueue, UnitQueueStatus


def queue_writes(quotas: Quotas, ledger: Ledger, queues: Mapping[str, UnitQueue]) -> Iterator[Write]:
    """At most one for each Queue."""
    leaves = {key: quota for key, quota in quotas.by_key.items() if quota.leaf}
    for key, quota in leaves.items():
        if write := _write(quota, quotas.owners[key], ledger, queues.get(key)):
            yield write
    # A mistake in a quota does not cost its Queues what was set on them.
    faulty = {obj.metadata.uid for obj, _ in quotas.faults}
    for key, queue in queues.items():
        meta = queue.metadata
        if key in leaves or meta.labels.get(MANAGED_BY) != PUMICE or meta.deletion_timestamp:
            continue
        if not (meta.controller and meta.controller.uid in faulty):
            yield Write(key, "queue", "delete", meta)
        elif queue.status.quotas:
            yield Write(key, "queue", "status", meta, at_version(meta, {"status": {"quotas": None}}))


def _write(quota: UnitQuota, owner: Manifest, ledger: Ledger, queue: UnitQueue | None) -> Write | None:
    key, kind = quota.key, kind_of(owner)
    owners = owned_by(kind.api_version, kind.name, owner.metadata)
    ours: Json = {"labels": {MANAGED_BY: PUMICE}, "ownerReferences": owners}
    if not queue:
        metadata = {"namespace": quota.namespace, "name": quota.name} | ours
        body = {"metadata": metadata, "spec": {"queuePolicy": quota.policy or ROUND, "priority": 0}}
        return Write(key, "queue", "create", ObjectMeta(name=quota.name, namespace=quota.namespace), body)
    meta, said = queue.metadata, queue.spec.queue_policy
    if not meta.controller or meta.controller.uid != owner.metadata.uid:
        return Write(key, "queue", "patch", meta, at_version(meta, {"metadata": ours}))
    inherited = queue.status.quotas[0].get("policy") if queue.status.quotas else ""
    if (policy := quota.policy or (ROUND if inherited == said != "" else said)) != said:
        return Write(key, "queue", "patch", meta, at_version(meta, {"spec": {"queuePolicy": policy}}))
    usage = ledger.usage(key)
    status = UnitQueueStatus(
        tuple(plain(ledger.path(key))),
        dict(format_amounts(usage.allocated)),
        dict(format_amounts(ledger.others.get(key, {}))),
        dict(format_amounts(usage.pending)),
        len(ledger.waiting.get(key, ())),
    )
    if status == queue.status:
        return None
    return Write(
        key, "queue", "status", meta, at_version(meta, {"status": difference(plain(queue.status), plain(status))})
    )
