"""What a tenant is in the cluster: marks on its Queues, and RBAC in its namespaces. Pure."""

from dataclasses import dataclass

from controlplane.cluster.rights import KUBECTL_RULES
from controlplane.db.tenants.models import Tenant
from scheduler.manifests import names
from scheduler.manifests.kinds import NAMESPACE_QUEUE, ROLE, ROLE_BINDING, Kind
from scheduler.manifests.meta import Json
from scheduler.queues.tenancy import ANY_NAMESPACE

_QUEUE_RULE = {
    "apiGroups": [NAMESPACE_QUEUE.group],
    "resources": [NAMESPACE_QUEUE.plural],
    "verbs": ["get", "list", "watch", "create", "update", "patch", "delete"],
}
# No edits of Jobs, and no writes to pods or PodGroups: what admission saw of a Job is what runs.
_KUBECTL_RULES = [
    {"apiGroups": [each.group], "resources": list(each.resources), "verbs": list(each.verbs)} for each in KUBECTL_RULES
]


@dataclass(frozen=True, slots=True)
class Terms:
    """The settings of a tenant that the cluster must know."""

    tenant: str
    namespaces: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    priority_classes: frozenset[str] = frozenset()
    service_accounts: frozenset[str] = frozenset()
    kubectl: bool = False
    ipc_lock: bool = False
    queue_suspended: bool = False

    @classmethod
    def of(cls, tenant: Tenant) -> "Terms":
        lists = tenant.namespace_names, tenant.groups, tenant.priority_classes, tenant.service_accounts
        namespaces, groups, classes, accounts = map(frozenset, lists)
        switches = tenant.kubectl, tenant.ipc_lock, tenant.queue_suspended
        return cls(tenant.name, namespaces, groups, classes, accounts, *switches)


def owner_of(document: Json) -> str:
    """The tenant that an object is labelled with, or ""."""
    return str((document["metadata"].get("labels") or {}).get(names.TENANT, ""))


def bound_queue(queue: Json, terms: Terms, *, was: Terms | None = None) -> Json:
    """With `was`, namespaces and priority classes are written only where they differ from it, so kubectl's stay."""
    meta, spec = queue["metadata"], queue.get("spec") or {}
    dropped = was.namespaces - terms.namespaces if was else frozenset()
    # A wildcard would let every namespace spend this tenant's quota.
    allowed = {*(spec.get("allowedNamespaces") or ()), *terms.namespaces} - dropped - {ANY_NAMESPACE}
    labels = (meta.get("labels") or {}) | {names.TENANT: terms.tenant}
    queue = queue | {"metadata": meta | {"labels": labels}, "spec": spec | {"allowedNamespaces": sorted(allowed)}}
    queue = _with_privileges(queue, terms)
    if was and was.priority_classes == terms.priority_classes:
        return queue
    return _annotated(queue, names.TENANT_PRIORITY_CLASSES, ",".join(sorted(terms.priority_classes)))


def adopted_queue(queue: Json, terms: Terms) -> Json:
    """As the tenant's only Queue. Every namespace that it lists is the tenant's, so it lists no others."""
    return marked_default(bound_queue(allowing(queue, []), terms), True)


def unbound_queue(queue: Json) -> Json:
    """Its `allowedNamespaces` stay, since its NamespaceQueues need them."""
    labels = {key: each for key, each in (queue["metadata"].get("labels") or {}).items() if key != names.TENANT}
    queue = _with_privileges(queue | {"metadata": queue["metadata"] | {"labels": labels}}, Terms(""))
    return marked_default(_annotated(queue, names.TENANT_PRIORITY_CLASSES, ""), False)


def allowing(queue: Json, namespaces: list[str]) -> Json:
    spec = {key: each for key, each in (queue.get("spec") or {}).items() if key != "allowedNamespaces"}
    return queue | {"spec": spec | ({"allowedNamespaces": namespaces} if namespaces else {})}


def marked_default(queue: Json, is_default: bool) -> Json:
    return _annotated(queue, names.TENANT_DEFAULT_QUEUE, "true" if is_default else "")


def stand_in_name(tenant: str) -> str:
    """Of the Queue that confines a tenant while it has no quota. No tenant's name has a dot."""
    return f"no-quota.{tenant}"


def grant_name(tenant: str) -> str:
    """Of its Role and its RoleBinding, in each namespace."""
    return f"pumice-tenant-{tenant}"


def grant(terms: Terms, namespace: str) -> dict[Kind, Json]:
    """Lets the groups manage NamespaceQueues, but not their status, and with `kubectl` their own jobs."""
    name = grant_name(terms.tenant)
    metadata = {"name": name, "namespace": namespace, "labels": {names.TENANT: terms.tenant}}
    return {
        ROLE: {"metadata": metadata, "rules": [_QUEUE_RULE, *(_KUBECTL_RULES if terms.kubectl else ())]},
        ROLE_BINDING: {
            "metadata": metadata,
            "roleRef": {"apiGroup": ROLE.group, "kind": ROLE.name, "name": name},
            "subjects": [{"apiGroup": ROLE.group, "kind": "Group", "name": each} for each in sorted(terms.groups)],
        },
    }


def _with_privileges(queue: Json, terms: Terms) -> Json:
    queue = _annotated(queue, names.TENANT_SERVICE_ACCOUNTS, ",".join(sorted(terms.service_accounts)))
    queue = _annotated(queue, names.TENANT_KUBECTL, "true" if terms.kubectl else "")
    queue = _annotated(queue, names.TENANT_QUEUE_SUSPENDED, "true" if terms.queue_suspended else "")
    return _annotated(queue, names.TENANT_IPC_LOCK, "true" if terms.ipc_lock else "")


def _annotated(document: Json, key: str, value: str) -> Json:
    others = {name: each for name, each in (document["metadata"].get("annotations") or {}).items() if name != key}
    return document | {"metadata": document["metadata"] | {"annotations": others | ({key: value} if value else {})}}
