"""Queues and NamespaceQueues as rows of the mirror."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from controlplane.cluster.scope import current_scope
from controlplane.db.mirror import models
from controlplane.db.mirror.models.queues import times_of
from controlplane.db.mirror.rows import readable_amounts
from controlplane.db.mirror.tables import Row, identity_columns, storable_name
from scheduler.manifests.amounts import Amounts
from scheduler.manifests.codec import plain
from scheduler.manifests.kinds import NAMESPACE_QUEUE, QUEUE, Kind
from scheduler.manifests.meta import Json, Manifest, ManifestError, Unreadable
from scheduler.manifests.names import TENANT, USER_CAPABILITY
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue
from scheduler.plan.reports import QueueReport
from scheduler.queues.amounts import user_capability
from scheduler.queues.tenancy import Tenancy
from scheduler.queues.warnings import warnings_of

#: The columns of a queue that only the scheduler knows, and the field of its report that each comes from.
REPORT_COLUMNS = {name: name for name in ("allocated", "inqueue", "pending", "limit", "exactly")} | {
    "effective_deserved": "deserved",
    "by_model": "gpus",
}
_TRUTH = {"True": True, "False": False}


class Setting(NamedTuple):
    """What a queue's warnings are found against. None is for what is not known."""

    offered: Collection[str] | None = None
    plugins: Collection[str] | None = None


_UNKNOWN = Setting()


class Owners(Tenancy):
    """Whose each queue is."""

    def __init__(self, queues: Iterable[Queue]) -> None:
        self._all = {queue.key: queue for queue in queues}
        super().__init__(self._all.values(), current_scope().default_queue)

    def of_queue(self, queue: Manifest) -> str:
        """A cluster Queue below a tenant's is that tenant's too."""
        if namespace := queue.metadata.namespace:
            return self.tenant_of(namespace)
        seen: set[str] = set()
        at: Manifest | None = queue
        while at and at.key not in seen:
            if tenant := at.metadata.labels.get(TENANT):
                return tenant
            seen.add(at.key)
            at = self._all.get(at.spec.parent) if isinstance(at, Queue) else None
        return ""

    def by_namespace(self) -> dict[str, tuple[str, str]]:
        """The tenant and the default queue of each namespace that has them."""
        return {namespace: (self.tenant_of(namespace), queue) for namespace, queue in self.default_queues.items()}


def queue_kind(namespace: str) -> Kind:
    return NAMESPACE_QUEUE if namespace else QUEUE


def new_queue(namespace: str, name: str) -> Json:
    """A manifest without a spec: of a Queue if `namespace` is "", else of a NamespaceQueue."""
    kind, metadata = queue_kind(namespace), {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata}


def with_fields(spec: Json, fields: Json) -> Json:
    """Each field replaces the spec's own whole. Those that are then empty are left out."""
    return {name: value for name, value in (spec | fields).items() if value not in ("", [], {}, {"resource": {}})}


def with_changes(queue: Json, changes: Json) -> Json:
    """Each field of their `spec`, and each of their `annotations`, replaces the queue's own. None removes one."""
    changed = queue | {"spec": with_fields(queue.get("spec") or {}, changes["spec"])}
    if changes["annotations"]:
        meta = queue["metadata"]
        given = (meta.get("annotations") or {}) | changes["annotations"]
        changed["metadata"] = meta | {"annotations": {key: each for key, each in given.items() if each is not None}}
    return changed


def stored_queues(keys: Collection[str]) -> dict[str, Row]:
    """What `queue_row` needs of the rows that are there."""
    rows = models.Queue.objects.filter(key__in=keys).values("key", "uid", "spec", "marks", "spec_version")
    return {row["key"]: dict(row) for row in rows}


def queue_row(
    obj: Queue | NamespaceQueue | Unreadable,
    owners: Owners,
    report: QueueReport | None,
    stored: Row | None,
    setting: Setting = _UNKNOWN,
) -> Row:
    problems = [obj.error] if isinstance(obj, Unreadable) else []
    namespace = obj.metadata.namespace
    queue = (NamespaceQueue() if namespace else Queue()) if isinstance(obj, Unreadable) else obj
    spec, row = queue.spec, identity_columns(obj)
    row |= _condition_columns(queue) | {
        "namespace": namespace,
        "tenant": owners.of_queue(obj),
        "parent": storable_name(owners.parent_for(namespace, spec.parent)) if namespace else spec.parent,
        "state": queue.status.state or ("Unknown" if problems else "Open"),
        "weight": queue.spec.weight if isinstance(queue, Queue) else 1,
        "allowed_namespaces": list(queue.spec.allowed_namespaces) if isinstance(queue, Queue) else [],
        "priority": spec.priority,
        "reclaimable": spec.reclaimable is not False,
        "capability": readable_amounts(spec.capability, "spec.capability", problems),
        "deserved": readable_amounts(spec.deserved, "spec.deserved", problems),
        "guarantee": readable_amounts(spec.guarantee.resource, "spec.guarantee.resource", problems),
        "user_capability": _user_limit(obj),
        "warnings": warnings_of(queue, *setting),
        "problem": "; ".join(problems),
        "spec": plain(spec),
        "marks": {"labels": obj.metadata.labels, "annotations": obj.metadata.annotations},
        "spec_version": row["version"],
    }
    if stored and edited_part(stored) == edited_part(row):
        row["spec_version"] = stored["spec_version"]
    return row | {column: getattr(report, field, {}) for column, field in REPORT_COLUMNS.items()}


def _user_limit(queue: Manifest) -> Amounts:
    try:
        return user_capability(queue.metadata)
    except ManifestError:
        return {}  # The queue's warnings name it.


def edited_part(row: Row) -> object:
    """What a form's edit is based on."""
    return row["uid"], row["spec"], (row["marks"].get("annotations") or {}).get(USER_CAPABILITY), times_of(row["marks"])


def _condition_columns(queue: Queue | NamespaceQueue) -> Row:
    conditions = {each.type: each for each in queue.status.conditions} if isinstance(queue, NamespaceQueue) else {}
    ready, authorized = conditions.get("Ready"), conditions.get("Authorized")
    return {
        "ready": _TRUTH.get(ready.status) if ready else None,
        "ready_reason": ready.reason if ready else "",
        "ready_message": ready.message if ready else "",
        "authorized": _TRUTH.get(authorized.status) if authorized else None,
        "authorized_message": authorized.message if authorized else "",
    }
