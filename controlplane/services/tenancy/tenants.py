"""Creates, changes and deletes tenants, for admins: in the cluster first, then in the database.

Each service raises PermissionDenied, ValidationError (by field) or ClusterDown, and is safe to repeat after that.
Those for an existing tenant also raise Tenant.DoesNotExist and StaleEdit.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from controlplane.cluster.port import Cluster, ClusterError
from controlplane.db.accounts.models import User
from controlplane.db.drains.models import Drain
from controlplane.db.tenants.models import Tenant
from controlplane.db.usage.models import Coverage, DayUsage, JobRecord, JobWait, PodRun
from controlplane.selectors.tenants import get_tenant
from controlplane.services.checks import Problems
from controlplane.services.errors import ClusterDown, StaleEdit
from controlplane.services.permissions import require_admin
from controlplane.services.sharing.queue_writes import blamed_field
from controlplane.services.sharing.queues import QueueSettings
from controlplane.services.tenancy import provisioning
from controlplane.services.tenancy.quotas import check_quota_name, checked_quota, quota_values, store_quota
from controlplane.services.tenancy.tenant_manifests import Terms, bound_queue
from controlplane.services.tenancy.tenant_settings import (
    TenantSettings,
    blank_settings,
    check_tenant_name,
    checked_settings,
    record_tenant,
    settings_of,
    store_settings,
    store_tenant,
    storing,
    terms_of,
)
from controlplane.services.writing import reaching_cluster

log = logging.getLogger(__name__)


def create_tenant(*, actor: User, name: str, settings: TenantSettings, quota: QueueSettings | None = None) -> Tenant:
    """Its namespace has its name, unless `settings` lists some. So has the Queue of its `quota`."""
    require_admin(actor, "change tenants")
    # Namespaces that are left empty follow the name, and so are not to blame for a bad one.
    named, settings = settings.get("namespaces"), settings.copy()
    if not named:
        settings.pop("namespaces", None)
    with Problems() as problems:
        with problems.field("name"):
            check_tenant_name(name)
            if quota is not None:
                check_quota_name(name)
            settings = settings | {"namespaces": named or [name]}
        values = blank_settings() | {"queue_suspended": True} | checked_settings(problems, name, settings)
        if quota is not None:
            quota = checked_quota(problems, name, quota)
    terms = terms_of(name, values)
    with reaching_cluster(blamed_field) as cluster:
        provisioning.check_namespaces(cluster, name, terms.namespaces)
        provisioning.check_priority_classes(cluster, terms.priority_classes)
        if quota is not None:
            provisioning.put_queue(cluster, terms, name, quota, is_default=True, check_only=True)
    with undone_on_failure(terms):
        with reaching_cluster(blamed_field) as cluster:
            provisioning.apply_access(cluster, terms)
            if quota is not None:
                provisioning.put_queue(cluster, terms, name, quota, is_default=True)
            else:
                provisioning.put_stand_in(cluster, terms)
        with storing(name):
            tenant = store_tenant(actor, name, values)
            if quota is not None:
                store_quota(actor, tenant, name, is_default=True)
    return get_tenant(actor=actor, name=name)


def update_tenant(*, actor: User, name: str, settings: TenantSettings, seen_version: str) -> Tenant:
    """It also puts back the namespaces, RBAC and labels that have been deleted in the cluster."""
    tenant = _as_seen(actor, name, seen_version)
    before = settings_of(tenant)
    with Problems() as problems:
        after = before | checked_settings(problems, name, settings)
    was, terms = Terms.of(tenant), terms_of(name, after)
    with reaching_cluster() as cluster:
        provisioning.check_namespaces(cluster, name, terms.namespaces - was.namespaces)
        provisioning.check_vacated(cluster, was.namespaces - terms.namespaces)
        provisioning.check_priority_classes(cluster, terms.priority_classes - was.priority_classes)
        _bind_queues(cluster, tenant, terms, was, check_only=True)
    with undone_on_failure(terms):
        with reaching_cluster() as cluster:
            if was.kubectl:
                # Admission confines kubectl's Jobs by the Queues' marks, so a right must go before its mark does.
                kept = was.namespaces & terms.namespaces
                provisioning.apply_access(cluster, replace(terms, namespaces=kept))
            _bind_queues(cluster, tenant, terms, was)
            provisioning.apply_access(cluster, terms)
        with storing(name):
            version = F("version") + int(after != before)
            if not Tenant.objects.filter(pk=tenant.pk, version=tenant.version).update(version=version):
                raise _stale(name)
            store_settings(tenant, after)
            record_tenant(actor, "update", tenant, before, after)
    return get_tenant(actor=actor, name=name)


def delete_tenant(*, actor: User, name: str, seen_version: str | None = None, keep_queues: bool = False) -> None:
    """Its Queues and RBAC go; its namespaces and users stay. It is refused while a Queue has work or children.

    With `keep_queues`, the Queues stay with their work, and belong to no tenant.
    """
    tenant = _as_seen(actor, name, seen_version)
    quotas = {quota.name: quota_values(quota) for quota in tenant.quotas.all()}
    members = dict(tenant.memberships.values_list("user__username", "role"))
    with reaching_cluster() as cluster:
        provisioning.drop_stand_in(cluster, name)
        if keep_queues:
            provisioning.disown_queues(cluster, name)
        else:
            provisioning.delete_queues(cluster, name, quotas)
        provisioning.apply_access(cluster, Terms(name))
    with transaction.atomic():
        if Tenant.objects.select_for_update().filter(pk=tenant.pk).first():
            before = settings_of(tenant) | {"quotas": quotas, "members": members}
            record_tenant(actor, "delete", tenant, before, {"kept_queues": sorted(quotas)} if keep_queues else None)
            # Usage, drains and past jobs are a tenant's by name. A later one of this name must not see or pay for them.
            Coverage.objects.select_for_update().first()  # or a day that is being summed could bring the name back
            for model in (PodRun, JobWait, DayUsage, Drain, JobRecord):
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


def _bind_queues(cluster: Cluster, tenant: Tenant, terms: Terms, was: Terms, *, check_only: bool = False) -> None:
    for quota in tenant.quotas.all():
        provisioning.edit_queue(cluster, quota.name, partial(bound_queue, terms=terms, was=was), check_only=check_only)
    if not (check_only or tenant.quotas.exists()):
        provisioning.put_stand_in(cluster, terms)


@contextmanager
def undone_on_failure(tried: Terms) -> Iterator[None]:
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
                provisioning.drop_stand_in(cluster, tried.tenant)
            provisioning.apply_access(cluster, stored)
        except (ClusterError, StaleEdit, ValidationError) as error:
            log.warning("The cluster may keep part of a failed change to the tenant %s: %s", tried.tenant, error)
        raise
