"""Creates, changes and deletes tenants, for admins: in the cluster first, then in the database.

Each service raises PermissionDenied, ValidationError (by field) or ClusterDown, and is safe to repeat after that.
Those for an existing tenant also raise Tenant.DoesNotExist and StaleEdit.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import F
from django.utils import timezone

from controlplane.accounts.models import User
from controlplane.audit.services import Values, record_change
from controlplane.cluster.port import Cluster, ClusterError
from controlplane.selectors.tenants import get_tenant
from controlplane.services import provisioning
from controlplane.services.checks import Problems, checked_names, checked_text
from controlplane.services.errors import ClusterDown, StaleEdit
from controlplane.services.queue_writes import blamed_field
from controlplane.services.queues import QueueSettings
from controlplane.services.quotas import check_quota_name, checked_quota, quota_values, store_quota
from controlplane.services.writing import (
    LABEL_NAME,
    LABEL_RULE,
    NAME_RULE,
    OBJECT_NAME,
    reaching_cluster,
    require_admin,
)
from controlplane.tenants.manifests import Terms, bound_queue
from controlplane.tenants.models import Tenant, TenantNamespace
from controlplane.usage.models import Coverage, DayUsage, JobWait, PodRun

log = logging.getLogger(__name__)

_EVERYBODY = ("system:authenticated", "system:unauthenticated", "system:serviceaccounts")


class TenantSettings(TypedDict, total=False):
    """A setting that is given replaces the tenant's own whole; the others stay as they are."""

    display_name: str
    namespaces: Sequence[str]
    groups: Sequence[str]
    priority_classes: Sequence[str]
    #: Beside `default`, which is always allowed.
    service_accounts: Sequence[str]


_NAME_LISTS: dict[str, tuple[Callable[[str], object], str]] = {
    "namespaces": (LABEL_NAME.fullmatch, LABEL_RULE),
    "groups": (
        lambda name: len(name) <= 253 and name.isprintable() and name not in _EVERYBODY,
        "Use at most 253 printable characters, and no group that holds everybody.",
    ),
    "priority_classes": (OBJECT_NAME.fullmatch, NAME_RULE),
    "service_accounts": (OBJECT_NAME.fullmatch, NAME_RULE),
}


def create_tenant(*, actor: User, name: str, settings: TenantSettings, quota: QueueSettings | None = None) -> Tenant:
    """Its namespace has its name, unless `settings` lists some. So has the Queue of its `quota`."""
    require_admin(actor, "change tenants")
    values: dict[str, Any] = {"display_name": ""} | {field: [] for field in _NAME_LISTS}
    with Problems() as problems:
        with problems.field("name"):
            if not LABEL_NAME.fullmatch(name):
                raise ValidationError(LABEL_RULE)
            if Tenant.objects.filter(name=name).exists():
                raise ValidationError(f"A tenant named {name} exists already.")
            if quota is not None:
                check_quota_name(name)
            settings = settings | {"namespaces": settings.get("namespaces") or [name]}
        values |= _checked(problems, name, settings)
        if quota is not None:
            quota = checked_quota(problems, name, quota)
    terms = _terms(name, values)
    with reaching_cluster(blamed_field) as cluster:
        provisioning.check_namespaces(cluster, name, terms.namespaces)
        if quota is not None:
            provisioning.put_queue(cluster, terms, name, quota, is_default=True, check_only=True)
    with _undone_on_failure(terms):
        with reaching_cluster(blamed_field) as cluster:
            provisioning.apply_access(cluster, terms)
            if quota is not None:
                provisioning.put_queue(cluster, terms, name, quota, is_default=True)
        with _storing(name):
            tenant = Tenant.objects.create(name=name)
            _store(tenant, values)
            _record(actor, "create", tenant, None, values)
            if quota is not None:
                store_quota(actor, tenant, name, is_default=True)
    return get_tenant(actor=actor, name=name)


def update_tenant(*, actor: User, name: str, settings: TenantSettings, seen_version: str) -> Tenant:
    """It also puts back the namespaces, RBAC and labels that have been deleted in the cluster."""
    tenant = _as_seen(actor, name, seen_version)
    before = _values(tenant)
    with Problems() as problems:
        after = before | _checked(problems, name, settings)
    was, terms = Terms.of(tenant), _terms(name, after)
    with reaching_cluster() as cluster:
        provisioning.check_namespaces(cluster, name, terms.namespaces - was.namespaces)
        _bind_queues(cluster, tenant, terms, was, check_only=True)
    with _undone_on_failure(terms):
        with reaching_cluster() as cluster:
            _bind_queues(cluster, tenant, terms, was)
            provisioning.apply_access(cluster, terms)
        with _storing(name):
            version = F("version") + int(after != before)
            if not Tenant.objects.filter(pk=tenant.pk, version=tenant.version).update(version=version):
                raise _stale(name)
            _store(tenant, after)
            _record(actor, "update", tenant, before, after)
    return get_tenant(actor=actor, name=name)


def delete_tenant(*, actor: User, name: str, seen_version: str | None = None) -> None:
    """Its Queues and RBAC go; its namespaces and users stay. It is refused while a Queue has work or children."""
    tenant = _as_seen(actor, name, seen_version)
    quotas = {quota.name: quota_values(quota) for quota in tenant.quotas.all()}
    members = dict(tenant.memberships.values_list("user__username", "role"))
    with reaching_cluster() as cluster:
        provisioning.delete_queues(cluster, name, quotas)
        provisioning.apply_access(cluster, Terms(name))
    with transaction.atomic():
        if Tenant.objects.select_for_update().filter(pk=tenant.pk).first():
            _record(actor, "delete", tenant, _values(tenant) | {"quotas": quotas, "members": members}, None)
            # Usage is a tenant's by name, and a later tenant of this name must neither see it nor pay for it.
            Coverage.objects.select_for_update().first()  # or a day that is being summed could bring the name back
            for model in (PodRun, JobWait, DayUsage):
                model.objects.filter(tenant=name).update(tenant=f"{name} (deleted {timezone.now():%Y-%m-%d})")
            tenant.delete()


def _as_seen(actor: User, name: str, seen_version: str | None) -> Tenant:
    tenant = get_tenant(actor=actor, name=name)
    require_admin(actor, "change tenants")
    if seen_version not in (None, tenant.resource_version):
        raise _stale(name)
    return tenant


def _stale(name: str) -> StaleEdit:
    return StaleEdit(f"Tenant {name} has changed since you read it. Read it again, then repeat your change.")


def _checked(problems: Problems, tenant: str, settings: TenantSettings) -> dict[str, Any]:
    given: dict[str, Any] = dict(settings)
    checked: dict[str, Any] = {}
    if "display_name" in given:
        with problems.field("display_name"):
            checked["display_name"] = checked_text(given["display_name"], 100)
    for field in _NAME_LISTS.keys() & given.keys():
        with problems.field(field):
            checked[field] = checked_names(given[field], *_NAME_LISTS[field])
    if "namespaces" in checked:
        with problems.field("namespaces"):
            _check_free(tenant, checked["namespaces"])
    return checked


def _check_free(tenant: str, namespaces: list[str]) -> None:
    if not namespaces:
        raise ValidationError("A tenant needs at least one namespace.")
    taken = TenantNamespace.objects.filter(name__in=namespaces).values_list("name", "tenant__name")
    refusals = [f"{name} belongs to the tenant {owner}." for name, owner in taken if owner != tenant]
    refusals += [f"{name} is reserved for Kubernetes." for name in namespaces if name.startswith("kube-")]
    if refusals:
        raise ValidationError(refusals)


def _bind_queues(cluster: Cluster, tenant: Tenant, terms: Terms, was: Terms, *, check_only: bool = False) -> None:
    for quota in tenant.quotas.all():
        provisioning.edit_queue(cluster, quota.name, partial(bound_queue, terms=terms, was=was), check_only=check_only)


@contextmanager
def _undone_on_failure(tried: Terms) -> Iterator[None]:
    """Takes back rights that the database does not record, as far as the cluster lets it."""
    with reaching_cluster() as cluster:
        listed = provisioning.listed_namespaces(cluster, tried.tenant)
    # What the Queues allowed before is not this attempt's to take back.
    tried = replace(tried, namespaces=tried.namespaces - listed)
    try:
        yield
    except (ValidationError, StaleEdit, ClusterDown):
        tenant = Tenant.objects.filter(name=tried.tenant).first()
        stored = Terms.of(tenant) if tenant else Terms(tried.tenant)
        try:
            if tenant:
                _bind_queues(cluster, tenant, stored, tried)
            elif not listed:
                edit = partial(bound_queue, terms=stored, was=tried)
                provisioning.edit_queue(cluster, tried.tenant, edit, only_of=tried.tenant)
            provisioning.apply_access(cluster, stored)
        except (ClusterError, StaleEdit) as error:
            log.warning("The cluster may keep part of a failed change to the tenant %s: %s", tried.tenant, error)
        raise


@contextmanager
def _storing(name: str) -> Iterator[None]:
    try:
        with transaction.atomic():
            yield
    except IntegrityError:
        raise StaleEdit(f"Someone has just taken the name or a namespace of {name}. Try again.") from None


def _store(tenant: Tenant, values: dict[str, Any]) -> None:
    columns, wanted = {field: value for field, value in values.items() if field != "namespaces"}, values["namespaces"]
    Tenant.objects.filter(pk=tenant.pk).update(**columns)
    rows = TenantNamespace.objects.filter(tenant=tenant)
    rows.exclude(name__in=wanted).delete()
    for name in sorted({*wanted} - {*rows.values_list("name", flat=True)}):
        rows.create(tenant=tenant, name=name)


def _values(tenant: Tenant) -> dict[str, Any]:
    fields = TenantSettings.__annotations__
    return {field: getattr(tenant, field) for field in fields} | {"namespaces": sorted(tenant.namespace_names)}


def _terms(name: str, values: dict[str, Any]) -> Terms:
    return Terms(name, *(frozenset(values[field]) for field in ("namespaces", "groups", "priority_classes")))


def _record(actor: User, action: str, tenant: Tenant, before: Values | None, after: Values | None) -> None:
    record_change(
        actor=actor, action=action, kind="Tenant", name=tenant.name, tenant=tenant, before=before, after=after
    )
